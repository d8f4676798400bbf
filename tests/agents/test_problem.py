"""Opening a target with its own environment, and what is said about a log."""

import json

import gymnasium as gym
import numpy as np
import pytest
import yaml
from gymnasium import spaces
from sb3_contrib.common.wrappers import TimeFeatureWrapper
from scipy.stats import norm
from stable_baselines3 import PPO

import wislstd
from wislstd import PolicyEvaluationAgent, WislstdError
from wislstd.agents.loop import Loop
from wislstd.agents.problem import Problem, saved_origin
from wislstd.experience import EnvSource, collect
from wislstd.policies import Gaussian

TEN_STEPS = (1 - 0.99**10) / 0.01


class Rent(gym.Env):
    """Pays `rent` at every step, or else the action itself."""

    observation_space = spaces.Box(0, 1, (1,))

    def __init__(self, rent=0.0, actions=None, legacy=None):
        self.rent, self.action_space, self.legacy = rent, actions or spaces.Discrete(2), legacy

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        if self.legacy and seed is not None:
            self.legacy(seed)
        return np.zeros(1, np.float32), {}

    def step(self, action):
        noise = self.np_random.random(1, np.float32) * (self.rent > 0)
        return noise, self.rent or float(np.sum(action)), False, False, {}


@pytest.fixture(scope="module", autouse=True)
def _registered():
    gym.register("Rent-v0", Rent, max_episode_steps=10)
    yield
    del gym.registry["Rent-v0"]


@pytest.fixture(scope="module")
def zoo(tmp_path_factory, _registered):
    """Two agents that were trained with a clock, and a rent of 1."""
    folders = [tmp_path_factory.mktemp("zoo") / f"Rent-v0_{number}" for number in (1, 2)]
    for folder in folders:
        (folder / "Rent-v0").mkdir(parents=True)
        PPO("MlpPolicy", TimeFeatureWrapper(gym.make("Rent-v0"))).save(folder / "Rent-v0.zip")
        config = {"env_wrapper": ["sb3_contrib.common.wrappers.TimeFeatureWrapper"]}
        (folder / "Rent-v0/config.yml").write_text(yaml.dump(config | {"env_kwargs": {"rent": 1}}))
        (folder / "Rent-v0/args.yml").write_text(yaml.dump({"env": "Rent-v0", "env_kwargs": None}))
    return folders


def test_every_command_rebuilds_a_zoo_agents_clock_and_arguments(command, zoo, tmp_path):
    fit = "--steps", 500, "--features", "fourier:order=5", "--ridge", 1e-3, "--trace-decay", 0
    result = command("train", "--target", zoo[0], *fit, out=tmp_path / "run")
    assert result["start_value"] == pytest.approx(TEN_STEPS, rel=0.01)
    command("evaluate", tmp_path / "run")
    again = json.loads((tmp_path / "run/evaluation/result.json").read_text())
    assert again["truth"]["start_value"] == pytest.approx(TEN_STEPS)
    (tmp_path / "run/result.json").unlink()
    assert command("train", "--resume", out=tmp_path / "run") == result
    command("compare", "--targets", *zoo, *fit, "--no-truth", out=tmp_path / "both")
    both = json.loads((tmp_path / "both/comparison.json").read_text())["results"].values()
    assert [one["start_value"] for one in both] == pytest.approx([TEN_STEPS] * 2, rel=0.01)
    command("sweep", "--target", zoo[0], *fit, "--no-curves", "--no-truth", out=tmp_path / "sweep")


def test_arguments_that_are_given_win_and_objects_are_never_rebuilt(zoo, tmp_path):
    assert Problem.load("Rent-v0", zoo[0], env_kwargs={"rent": 3}).origin["env_kwargs"]["rent"] == 3
    (tmp_path / "model").mkdir()
    PPO("MlpPolicy", "Rent-v0").save(tmp_path / "model.zip")
    code = f"!!python/object/apply:os.mkdir ['{tmp_path / 'marker'}']"
    (tmp_path / "model/config.yml").write_text("env_kwargs: {rent: 2}")
    (tmp_path / "model/args.yml").write_text(f"env: Rent-v0\nenv_kwargs:\n  rent: {code}")
    with pytest.raises(WislstdError, match="Python object as its environment's rent"):
        Problem.load("Rent-v0", tmp_path)
    assert not (tmp_path / "marker").exists()


@pytest.mark.parametrize("clock", [TimeFeatureWrapper, gym.wrappers.TimeAwareObservation])
def test_an_environment_with_a_clock_terminates_at_its_limit(clock):
    env = clock(gym.make("Rent-v0"))
    expected = [env.reset()[0], *(env.step(0)[0] for _ in range(9))]
    for source in (EnvSource(env), EnvSource("Rent-v0", None, (clock.__name__, {}))):
        problem = Problem.load(source, lambda _: 0)
        (data,) = collect(source, problem.behavior, [problem.target], 25, 0, 0)
        assert (source.time_limit, source.observation_space) == (10, env.observation_space)
        np.testing.assert_array_equal(data.observation[:10], expected)
        assert np.flatnonzero(data.terminated).tolist() == [9, 22]


def test_a_clocks_horizon_also_ends_your_own_loop_and_a_log(zoo):
    env = TimeFeatureWrapper(gym.make("Rent-v0"))
    loop, (seen, _) = Loop(Problem.load(env, zoo[0]), env, np.random.default_rng(0)), env.reset()
    for _ in range(13):
        following, reward, *flags, _ = env.step(action := loop.act(seen, None))
        loop.observe((seen, action, reward, following, *flags), None, None, None)
        seen = env.reset()[0] if any(flags) else following
    batch = loop.take(finished_only=True)
    assert batch.terminated.tolist() == [False] * 9 + [True]
    assert (loop.take(finished_only=True), len(loop.take()), loop.take()) == (None, 3, None)
    (read,) = Problem.load(None, zoo[0]).read(
        batch.columns() | {"terminated": [0] * 10}, None, False
    )
    assert read.terminated.tolist() == batch.terminated.tolist()


def test_an_integer_box_gets_a_models_fractions_as_from_sb3():
    env = Rent(actions=spaces.Box(0, 5, (1,), np.int64))
    model = PPO("MlpPolicy", env)
    model.policy.action_net.bias.data[:] = 2.8
    for target, paid in (
        (model, model.predict(np.zeros(1), deterministic=True)[0]),
        (lambda _: 2.8, 2),
    ):
        problem = Problem.load(env, target, epsilon=0)
        (data,) = collect(*problem.live()[::2], [problem.target], 3, 0, 0)
        assert data.reward == pytest.approx(np.full(3, paid))


@pytest.mark.parametrize("legacy", [np.random.seed, np.random.RandomState])
def test_seeds_suit_numpys_legacy_generators(legacy):
    env = gym.wrappers.TimeLimit(Rent(1.0, legacy=legacy), 10)
    agent = PolicyEvaluationAgent(env, lambda _: 0, gamma=0.5).learn(200)
    assert agent.evaluate(n_starts=2, n_probes=2).truth["start_value"] == pytest.approx(2, abs=1e-3)


def test_exact_truth_needs_no_discount():
    problem = Problem.load("wislstd/RandomWalk-v0", lambda states: np.full((len(states), 2), 0.5))
    assert problem.truth(1.0, 0, None).start_value == pytest.approx(0.5)


def test_a_repair_is_said_once_and_kept(caplog, tmp_path):
    log = {"observation": [0, 0], "action": [0, 1], "reward": [0, 1], "target_prob": [0, 1]}
    log["behavior_prob"] = [0.5, 0.5]
    agent = PolicyEvaluationAgent()
    first, second = ([b.columns() for b in agent.problem.read(log, None, True)] for _ in range(2))
    np.testing.assert_equal(first, second)
    (note,) = agent.learn_from_log(log).result().settings["notes"]
    assert ("one step" in note, caplog.messages.count(note)) == (True, 1)
    agent.save(tmp_path)
    origin = dict(wislstd.load(tmp_path).problem.origin)
    assert (origin.pop("notes"), saved_origin(origin)["notes"]) == ([note], [])


class Shifted:
    action_space = spaces.Box(-1, 1, (1,))

    def __init__(self, size):
        self.observation_space = spaces.Box(-9, 9, (size,))

    def distribution(self, rows, masks=None):
        return Gaussian(rows[:, 0] + 0.3, 0.8, self.action_space)


@pytest.mark.parametrize(("size", "varies"), [(1, False), (2, True), (20, False)])
def test_densities_of_actions_before_clipping_are_refused(size, varies):
    rng = np.random.default_rng(0)
    seen = rng.normal(0, 0.5, (5000, size))
    mean, std = seen[:, 0], 0.8 + 0.3 * varies * np.tanh(seen[:, -1])
    drawn = rng.normal(mean, std)
    density = norm.pdf(drawn, mean, std)
    tails = np.where(drawn > 0, norm.sf(1, mean, std), norm.cdf(-1, mean, std))

    def ratios(probs):
        log = {"observation": seen, "action": drawn.clip(-1, 1), "reward": drawn}
        problem = Problem.load(None, Shifted(size))
        read = problem.read(log | {"behavior_log_prob": np.log(probs)}, None, False)
        return next(problem.prepared(read)).rho

    assert ratios(np.where(np.abs(drawn) > 1, tails, density)).mean() == pytest.approx(1, abs=0.05)
    with pytest.raises(WislstdError, match="before clipping"):
        ratios(density)


@pytest.mark.parametrize("agent", ["sac/Hopper-v3_1", "ppo/Swimmer-v3_1"])
def test_a_zoo_mujoco_folder_needs_no_other_option(command, shared, agent, tmp_path):
    command(
        "collect", "--target", shared / "zoo" / agent, "--steps", 1000, out=tmp_path / "log.npz"
    )
    log = np.load(tmp_path / "log.npz")
    assert log["reward"].sum() > 100
    assert log["terminated"].any()

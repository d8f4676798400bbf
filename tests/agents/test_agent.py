import json
import random
from dataclasses import asdict

import gymnasium as gym
import numpy as np
import pytest
import sb3_contrib
import stable_baselines3 as sb3
import torch
from gymnasium import spaces

from wislstd import PolicyEvaluationAgent, WislstdError, Workers
from wislstd.agents.learner import SAMPLE_ROWS, Learner
from wislstd.features import OneHot
from wislstd.scripts.demo import TARGET
from wislstd.wrappers import TileCodingObservation, VectorTileCodingObservation

LAKE, CAR, STATES = "FrozenLake-v1", "MountainCar-v0", np.arange(16)
CAR_STATES = [[-0.5, 0.0], [-0.9, 0.02], [0.3, 0.04]]


def holds_truth(result):
    slack = 4 * result.truth["standard_error"]
    return result.interval[0] - slack <= result.truth["start_value"] <= result.interval[1] + slack


@pytest.mark.parametrize("gamma", [0.9, 0.99, 1.0])
def test_values_approach_the_exact_ones(lake, gamma):
    agent = PolicyEvaluationAgent(LAKE, lake, gamma=gamma, epsilon=0.1).learn(100_000)
    result, exact = agent.evaluate(), lake.values(gamma)
    often = [0, 4, 8, 9, 10, 13, 14]
    assert agent.predict(STATES).shape == (16,)
    assert agent.predict(often) == pytest.approx(exact[often], abs=0.05)
    assert result.truth["start_value"] == pytest.approx(exact[0])
    assert result.verdict == "reliable"
    assert holds_truth(result)


def test_every_form_of_environment_and_target_gives_the_same_values(lake, lake_file):
    expected = PolicyEvaluationAgent(LAKE, lake).learn(3000).predict(STATES)
    for env, target in [
        (gym.make(LAKE), lake_file),
        (lambda: gym.make(LAKE), sb3.PPO.load(lake_file)),
        (f"gymnasium.envs:{LAKE}", str(lake_file)),
        (gym.make_vec(LAKE, 2), lake),
    ]:
        assert PolicyEvaluationAgent(env, target).learn(3e3).predict(STATES) == pytest.approx(
            expected
        )


def test_a_wrapper_gives_the_features_and_the_policy_still_sees_raw_observations():
    single = TileCodingObservation(gym.make(CAR), tiles=5, tilings=2)
    vector = VectorTileCodingObservation(gym.make_vec(CAR, 2), tiles=5, tilings=2)
    given = PolicyEvaluationAgent(CAR, TARGET, features=single.feature_map, ridge=1).learn(2000)
    for env in (single, vector):
        agent = PolicyEvaluationAgent(env, TARGET, ridge=1).learn(2000)
        assert np.array_equal(agent.predict(CAR_STATES), given.predict(CAR_STATES))
    assert agent.result().settings["feature_description"] == str(single.feature_map)
    with pytest.raises(WislstdError, match="Do not set both"):
        PolicyEvaluationAgent(single, TARGET, features="fourier")


def test_the_seed_fixes_the_result_and_global_generators_are_untouched():
    def states():
        numpy_state = np.random.get_state()  # noqa: NPY002
        return random.getstate(), numpy_state[1].tolist(), numpy_state[2], torch.get_rng_state()

    before = states()
    agents = [PolicyEvaluationAgent(CAR, TARGET, seed=seed).learn(2000) for seed in (1, 1, 2)]
    first, again, other = (agent.result() for agent in agents)
    assert first == again
    assert first.start_value != other.start_value
    assert before[:3] == states()[:3]
    assert torch.equal(before[3], states()[3])


@pytest.mark.slow
def test_workers_add_up_a_large_runs_episodes_to_the_same_values(lake_file, monkeypatch):
    steps, merged, add = SAMPLE_ROWS + 60_000, [], Learner.add
    serial = PolicyEvaluationAgent(LAKE, lake_file, ridge=1).learn(steps)
    monkeypatch.setattr(
        Learner, "add", lambda *given: merged.append(given[1].learned) or add(*given)
    )
    split = PolicyEvaluationAgent(LAKE, lake_file, workers=Workers(2), ridge=1).learn(steps)
    assert sum(part is not None for part in merged) == 3
    assert split.predict(STATES) == pytest.approx(serial.predict(STATES), abs=1e-9)
    assert split.result().interval == pytest.approx(serial.result().interval, abs=1e-9)


def test_tuple_observations_work():
    def stick_on_18(hands):
        return np.eye(2)[(hands[0] < 18).astype(int)]

    agent = PolicyEvaluationAgent("Blackjack-v1", stick_on_18, gamma=1.0).learn(10_000)
    assert agent.predict([(21, 6, 0)])[0] > 0.5 > -0.3 > agent.predict([(16, 10, 0)])[0]
    assert holds_truth(agent.evaluate(n_starts=1000, n_probes=10))


class MaskedLake(gym.Wrapper):
    def action_masks(self):
        return np.array([True, True, self.unwrapped.s % 2 == 0, False])


def dict_pole():
    env, box = gym.make("CartPole-v1"), spaces.Box(-np.inf, np.inf, (2,))
    space = spaces.Dict(cart=box, pole=box)
    return gym.wrappers.TransformObservation(env, lambda x: {"cart": x[:2], "pole": x[2:]}, space)


@pytest.mark.parametrize(
    ("algorithm", "make_env", "stochastic"),
    [
        (sb3.TD3, lambda: gym.make("Pendulum-v1"), False),
        (sb3.SAC, lambda: gym.make("Pendulum-v1"), True),
        (sb3_contrib.MaskablePPO, lambda: MaskedLake(gym.make(LAKE)), True),
        (sb3.A2C, dict_pole, True),
        (sb3.PPO, lambda: gym.make("InvertedPendulum-v5"), False),
    ],
    ids=["TD3", "SAC", "MaskablePPO", "Dict", "MuJoCo"],
)
def test_a_freshly_trained_models_interval_holds_its_truth(
    algorithm, make_env, stochastic, tmp_path
):
    kind = "MultiInputPolicy" if make_env is dict_pole else "MlpPolicy"
    small = {"buffer_size": 200} if algorithm in (sb3.TD3, sb3.SAC) else {"n_steps": 64}
    model = algorithm(kind, make_env(), policy_kwargs={"net_arch": [8]}, seed=0, **small)
    model.learn(110).save(tmp_path / "model.zip")
    agent = PolicyEvaluationAgent(
        make_env, tmp_path / "model.zip", stochastic=stochastic, gamma=0.9
    )
    result = agent.learn(5000).evaluate(n_starts=100, n_probes=10)
    assert holds_truth(result)
    assert result.diagnostics["mean_ratio"] == pytest.approx(1, abs=0.05)


@pytest.mark.slow
def test_every_zoo_agent_runs_from_its_folder(shared, command, tmp_path):
    for position, folder in enumerate(sorted(shared.glob("zoo/*/*_1"))):
        arguments = "train", "--target", folder, "--steps", 1000, "--no-truth"
        result = command(*arguments, out=tmp_path / str(position))
        assert result["settings"]["env"].split("-")[0] in folder.name
        assert result["diagnostics"]["mean_ratio"] == pytest.approx(1, abs=0.1)


def test_a_target_that_never_terminates_has_no_truth_without_a_discount():
    agent = PolicyEvaluationAgent("CliffWalking-v1", lambda s: np.eye(4)[0 * s], gamma=1)
    with pytest.raises(WislstdError, match="terminate"):
        agent.learn(500).evaluate()


def test_an_unreliable_result_warns_once_and_leads_its_summary(lake, caplog):
    agent = PolicyEvaluationAgent(LAKE, lake).learn(100)
    assert str(agent.result()).startswith("UNRELIABLE")
    assert caplog.text.count("The estimate is unreliable") == 1


def test_numpy_settings_give_a_json_result(lake):
    numbers = {"gamma": np.float32(0.5), "seed": np.int64(3), "epsilon": np.float32(0.25)}
    features = OneHot(spaces.Discrete(16))
    result = PolicyEvaluationAgent(LAKE, lake, features=features, **numbers).learn(500).result()
    assert json.loads(json.dumps(asdict(result)))["settings"].items() >= numbers.items()


@pytest.mark.parametrize(
    "features", ["tiles:tiles=1000000", "fourier:order=1000", "random-fourier:n_features=200000"]
)
def test_a_huge_feature_count_is_refused_before_any_step(features):
    with pytest.raises(WislstdError, match=r"would need .* GB"):
        PolicyEvaluationAgent(CAR, TARGET, features=features)


def test_misuse_is_refused_by_name(lake):
    agent = PolicyEvaluationAgent(LAKE, lake)
    for misuse, message in [
        (agent.result, "no data yet"),
        (lambda: agent.predict([0]), "no data yet"),
        (lambda: agent.learn(-1), "whole number"),
        (lambda: agent.learn(10.5), "whole number"),
        (lambda: agent.learn(500).predict([[0, 1]]), "batch of observations"),
        (lambda: agent.predict([np.nan]), "must be finite"),
        (lambda: PolicyEvaluationAgent().learn(10), "needs an environment"),
        (lambda: PolicyEvaluationAgent(LAKE), "Name the target"),
        (lambda: PolicyEvaluationAgent(epsilon=0.1), "need an environment"),
    ]:
        with pytest.raises(WislstdError, match=message):
            misuse()

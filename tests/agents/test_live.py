"""The running WIS-LSTD(λ) reaches the dashboard while the data comes in."""

import time
from urllib.parse import parse_qs, urlparse

import gymnasium as gym
import numpy as np
import pytest

from wislstd import PolicyEvaluationAgent, WislstdError
from wislstd.scripts.demo import TARGET
from wislstd.wrappers import FourierObservation

LAKE, CAR, ERROR = "FrozenLake-v1", "MountainCar-v0", "value_error/rmse"


@pytest.mark.parametrize("wrap", [lambda env: env, FourierObservation], ids=["plain", "Fourier"])
def test_the_error_falls_on_disk_while_the_behavior_acts(wrap, curves, tmp_path):
    agent, seen = PolicyEvaluationAgent(wrap(gym.make(CAR)), TARGET, tensorboard_log=tmp_path), {}

    def look(_):
        seen[agent.num_timesteps] = curves(tmp_path)
        if agent.num_timesteps == 100_000:
            raise InterruptedError  # The final fit is not needed.

    with pytest.raises(InterruptedError):
        agent.learn(100_000, look)
    assert min(seen) <= 3000
    assert {ERROR, "start_value/estimate", "start_value/truth"} <= seen[min(seen)].keys()
    assert len(seen[max(step for step in seen if step < 50_000)][ERROR]) >= 15
    errors = [value for _, value in seen[100_000][ERROR]]
    assert len(errors) >= 40
    assert errors[-1] < min(errors[0], agent.truth.constant_error) / 2


def test_each_point_is_the_papers_estimator_on_the_rows_so_far(curves, tmp_path):
    """One-step episodes in one state: θ = Σρr / (Σρ + ε)."""
    rng = np.random.default_rng(0)
    rho, reward = rng.choice([0.0, 2.0], 4000), rng.normal(3, 1, 4000)
    zeros, half = np.zeros(4000, int), np.full(4000, 0.5)
    log = {"observation": zeros, "next_observation": zeros, "action": (rho > 0) * 1}
    log |= {
        "reward": reward,
        "terminated": zeros + 1,
        "behavior_prob": half,
        "target_prob": rho / 2,
    }
    agent = PolicyEvaluationAgent(ridge=5.0, curve_every=250, tensorboard_log=tmp_path)
    agent.learn_from_log(log)
    steps, values = zip(*curves(tmp_path)["start_value/estimate"], strict=True)
    assert steps == tuple(range(250, 4001, 250))
    expected = np.cumsum(rho * reward) / (np.cumsum(rho) + 5)
    assert values == pytest.approx(expected[249::250], rel=1e-6)


def test_a_loop_has_points_before_any_value_is_asked_for(lake, curves, tmp_path):
    env = gym.make(LAKE)
    agent = PolicyEvaluationAgent(env, lake, tensorboard_log=tmp_path)
    state, _ = env.reset(seed=0)
    for _ in range(6000):
        following, reward, *ends, _ = env.step(action := agent.act(state))
        agent.observe(state, action, reward, following, *ends)
        state = env.reset()[0] if any(ends) else following
    assert len(curves(tmp_path)[ERROR]) >= 4


class Slow(gym.Env):
    """Five steps that pay 1 for action 1."""

    observation_space, action_space, steps = gym.spaces.Discrete(6), gym.spaces.Discrete(2), 0

    def reset(self, *, seed=None, options=None):
        self.state = 0
        return 0, {}

    def step(self, action):
        time.sleep(2.5e-4)
        Slow.steps, self.state = Slow.steps + 1, self.state + 1
        return self.state, float(action), self.state == 5, False, {}


@pytest.mark.slow
def test_a_slow_environments_curves_do_not_wait_for_the_whole_truth(curves, tmp_path):
    agent = PolicyEvaluationAgent(Slow, lambda s: np.eye(2)[0 * s + 1], tensorboard_log=tmp_path)
    first = []
    agent.learn(3000, lambda _: first.append((Slow.steps, curves(tmp_path)["start_value/truth"])))
    assert first[0][0] < 8000
    assert first[0][1][0][1] == pytest.approx(sum(0.99**k for k in range(5)))
    assert agent.result().truth["probes"] > 100


def test_baselines_leave_the_result_as_it_is():
    alone, beside = (
        PolicyEvaluationAgent(CAR, TARGET, estimator=names).learn(2000).result()
        for names in ((), ("td", "ois-lstd", "wdr"))
    )
    assert (alone.start_value, alone.interval) == (beside.start_value, beside.interval)
    assert list(beside.baselines) == ["td", "ois-lstd", "wdr"]


@pytest.mark.parametrize("ridge", [None, 1.0])
def test_a_run_on_one_map_gives_its_weights(ridge):
    env = FourierObservation(gym.make(CAR), order=3)
    agent = PolicyEvaluationAgent(env, TARGET, ridge=ridge).learn(2000)
    features, _ = env.reset(seed=0)
    value = agent.predict([np.float32(env.unwrapped.state)])[0]
    assert features @ agent.weights == pytest.approx(value, rel=1e-5)


def test_the_automatic_fit_has_no_one_vector_of_weights():
    with pytest.raises(WislstdError, match="several feature maps"):
        _ = PolicyEvaluationAgent(CAR, TARGET).learn(1000).weights


def test_the_summary_links_to_the_main_curves_unsmoothed(command, lake_file, tmp_path, capsys):
    command("train", "--env", LAKE, "--target", lake_file, "--steps", 500, out=tmp_path)
    query = parse_qs(urlparse(capsys.readouterr().out.split()[-1]).query)
    assert query["smoothing"] == ["0"]
    assert ERROR in query["pinnedCards"][0]

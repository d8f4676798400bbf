"""Columns that bear on nothing are left out of the automatic fit, and no others."""

import numpy as np
import pytest

import wislstd
from wislstd import PolicyEvaluationAgent

STEPS, WIDTH = 20, 40


def target(x):
    return 1 * (x[:, 0] + x[:, 30] > 0)


def run(episodes, epsilon):
    """Column 0 pays, 7 drives it, 19 drives 7, and only the target reads 30. All settle down."""
    rng = np.random.default_rng(0)
    x, action = rng.normal(size=(episodes, STEPS + 1, WIDTH)), np.zeros((episodes, STEPS), int)
    for t, now in enumerate(x.swapaxes(0, 1)[:-1]):
        explores = rng.random(episodes) < epsilon
        action[:, t] = np.where(explores, rng.integers(2, size=episodes), target(now))
        x[:, t + 1] = 0.8 * now + 0.3 * x[:, t + 1]
        x[:, t + 1, 0] += 0.4 * np.sin(2 * now[:, 7]) + 0.4 - 0.8 * action[:, t]
        x[:, t + 1, 7] += 0.5 * np.abs(now[:, 19]) - 0.2
    return {
        "observation": x[:, :-1].reshape(-1, WIDTH),
        "next_observation": x[:, 1:].reshape(-1, WIDTH),
        "action": action.ravel(),
        "reward": 2 - np.abs(x[:, :-1, 0]).ravel(),
        "terminated": np.zeros(action.size, bool),
        "truncated": np.arange(action.size) % STEPS == STEPS - 1,
    }


def test_a_chain_of_causes_and_the_targets_inputs_are_kept_among_idle_columns(tmp_path):
    log = run(1000, epsilon=1) | {"behavior_prob": np.full(1000 * STEPS, 0.5)}
    agent = PolicyEvaluationAgent(target=target).learn_from_log(log)
    result, truth = agent.result(), run(20_000, epsilon=0)["reward"].mean() * STEPS
    assert {0, 7, 19, 30} <= {*(used := result.diagnostics["columns_used"])}
    assert len(used) < 8
    assert result.episode_return["verdict"] == "reliable"
    assert result.episode_return["estimate"] == pytest.approx(truth, rel=0.03)
    agent.save(tmp_path)
    rows = log["observation"][:50]
    assert wislstd.load(tmp_path).predict(rows) == pytest.approx(agent.predict(rows))


def test_a_column_that_only_tells_the_time_is_kept():
    log = run(300, epsilon=1)
    for name, ahead in (("observation", 0), ("next_observation", 1)):
        log[name][:, 12] = np.arange(300 * STEPS) % STEPS + ahead
    log |= {"behavior_prob": np.full(300 * STEPS, 0.5), "target_prob": 1.0 * log["action"]}
    assert 12 in PolicyEvaluationAgent().learn_from_log(log).result().diagnostics["columns_used"]


def test_many_small_effects_are_all_kept():
    rng = np.random.default_rng(0)
    x, action = rng.normal(size=(20_000, WIDTH)), rng.integers(2, size=20_000)
    slopes = np.r_[np.full(25, 0.2), np.zeros(15)]
    log = {"observation": x, "action": action, "reward": 3 + (2 * action - 1) * (x @ slopes)}
    log |= {"behavior_prob": np.full(20_000, 0.5), "target_prob": 1.0 * action}
    agent = PolicyEvaluationAgent().learn_from_log(log)
    assert agent.predict(x[:200]) == pytest.approx(3 + x[:200] @ slopes, abs=0.1)

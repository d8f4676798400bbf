"""Targets that are plain functions from observations to actions."""

import numpy as np
import pandas as pd
import pytest
from gymnasium import spaces

from wislstd import PolicyEvaluationAgent, WislstdError
from wislstd.agents.problem import Problem
from wislstd.policies import is_deterministic, load_policy

PLANE, THREE = spaces.Box(-9, 9, (2,)), spaces.Discrete(3, start=-1)
ROWS = np.array([[3.0, -4.0], [-1.0, 0.0]])


def actions_of(function, actions, rows=ROWS, observations=PLANE):
    policy = load_policy(function, observation_space=observations, action_space=actions)
    found = policy.distribution(rows).sample(np.random.default_rng(0))
    assert is_deterministic(policy)
    return found


@pytest.mark.parametrize(
    ("function", "space", "expected"),
    [
        (lambda x: np.sign(x[:, 0]), THREE, [1, -1]),
        (lambda x: np.sign(x[0]), THREE, [1, -1]),
        (lambda x: 1 if x[1] < 0 else 0, THREE, [1, 0]),
        (lambda x: 0, THREE, [0, 0]),
        (lambda x: (x[..., 0] > 0, None), THREE, [1, 0]),
        (lambda x: x > 0, spaces.MultiBinary(2), [[1, 0], [0, 0]]),
        (lambda x: [2, int(x[0] > 0)], spaces.MultiDiscrete([3, 2]), [[2, 1], [2, 0]]),
        (lambda x: 3 * x, PLANE, [[9, -9], [-3, 0]]),
        (lambda x: x / np.linalg.norm(x), PLANE, [[0.6, -0.8], [-1, 0]]),
        (lambda x: x[::-1], PLANE, [[-4, 3], [0, -1]]),
    ],
)
def test_a_function_may_be_written_for_a_batch_or_for_one(function, space, expected):
    np.testing.assert_allclose(actions_of(function, space), expected, atol=1e-6)


def test_one_observation_comes_as_its_environment_gives_it():
    space = spaces.Dict(cell=spaces.Discrete(4), speed=spaces.Box(-9, 9, (1,)))
    table = {3: 1, 0: -1}
    found = actions_of(lambda x: table[x["cell"]], THREE, np.array([[3, 0.5], [0, 1]]), space)
    assert found.tolist() == [1, -1]


@pytest.mark.parametrize(
    ("function", "cause"),
    [
        (lambda x, rng=np.random.default_rng(0): rng.integers(2), "samples"),  # noqa: B008
        (lambda x, rng=np.random.default_rng(0): rng.random(len(x)) < 0.1, "samples"),  # noqa: B008
        (lambda x: 2, "not in Discrete"),
        (lambda x: 0.5, "not in Discrete"),
        (lambda x: "left", "not a number"),
        (lambda x: x.speed, "AttributeError"),
    ],
)
def test_a_function_that_is_no_policy_is_refused_with_its_cause(function, cause):
    with pytest.raises(WislstdError, match=cause):
        actions_of(function, THREE)


def test_a_rule_gets_the_value_of_its_probabilities_live(lake):
    results = [
        PolicyEvaluationAgent("FrozenLake-v1", target).learn(3000).result().start_value
        for target in (lake, lambda state: lake.BEST[state])
    ]
    assert results[0] == results[1]


@pytest.mark.parametrize(
    "rule",
    [
        lambda x: "call" if x == "gold" else "mail",
        lambda x: np.where(x == "gold", "call", "mail"),
        lambda x: np.column_stack([x == "gold", x != "gold"]),
    ],
)
def test_a_rule_on_a_log_reads_and_gives_its_text(rule, rng):
    segment, action = np.tile(["gold", "new"], 500), rng.choice(["call", "mail"], 1000)
    reward = 4 * (action == "call") * (segment == "gold") + 2 * (action == "mail")
    log = pd.DataFrame({"context": segment, "arm": action, "reward": reward, "behavior_prob": 0.5})
    result = PolicyEvaluationAgent(target=rule).learn_from_log(log).result()
    assert result.start_value == pytest.approx((4 + 2) / 2, abs=0.01)


def test_the_spaces_of_a_log_hold_its_rows_and_the_rules_actions(rng):
    seen = {"speed": rng.normal(size=(50, 2)), "gear": np.arange(50) % 3}
    log = {"observation": seen, "action": rng.uniform(-1, 1, 50), "reward": np.ones(50)}
    problem = Problem.load(None, lambda x: 2.0 * x["gear"] + 0 * x["speed"][1])
    (batch,) = problem.read(log, None, True)
    space, actions = problem.target.observation_space, problem.target.action_space
    assert (space["gear"].shape, space["speed"].shape) == ((), (2,))
    assert (actions.low, actions.high) == (log["action"].min(), 4)
    chosen = problem.target.distribution(batch.observation).sample(rng)
    np.testing.assert_array_equal(chosen[:, 0], 2 * seen["gear"])

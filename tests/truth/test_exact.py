import gymnasium as gym
import numpy as np
import pytest

from wislstd.common.errors import WislstdError
from wislstd.experience import EnvSource
from wislstd.policies import load_policy
from wislstd.truth import exact_values, measure_truth


def optimal(env_id, gamma=0.99):
    """The best rule and its values, by value iteration."""
    table = gym.make(env_id).unwrapped.P
    entries = [(s, a, *entry) for s in table for a in table[s] for entry in table[s][a]]
    state, action, chance, following, reward, ends = map(np.array, zip(*entries, strict=True))
    q = np.zeros((len(table), len(table[0])))
    for _ in range(2_000):
        backups = chance * (reward + gamma * ~ends * q.max(axis=1)[following])
        q = np.bincount(state * q.shape[1] + action, backups).reshape(q.shape)
    return lambda rows: q.argmax(axis=1)[rows[:, 0]], q.max(axis=1)


@pytest.mark.usefixtures("small_budget")
@pytest.mark.parametrize(
    "env_id", ["FrozenLake-v1", "Taxi-v4", "CliffWalking-v1", "CliffWalkingSlippery-v1"]
)
def test_the_table_matches_value_iteration_and_monte_carlo_matches_the_table(task, env_id):
    rule, values = optimal(env_id)
    problem = task(env_id, rule)
    np.testing.assert_allclose(exact_values(*problem[:2], 0.99), values, atol=1e-6)
    exact = measure_truth(*problem, 0.99, 0)
    assert "exact" in exact.method
    assert exact.value_error(values[exact.observations[:, 0]]) < 1e-6
    sampled = measure_truth(*problem, 0.99, 0, exact=False)
    assert abs(sampled.start_value - exact.start_value) <= 4 * sampled.standard_error + 1e-9
    error = sampled.value_error(values[sampled.observations[:, 0]])
    assert error == pytest.approx(sampled.noise, rel=0.4, abs=1e-6)


@pytest.mark.parametrize(
    ("env_id", "gamma", "expected"),
    [
        ("FrozenLake-v1", 0.99, 0.542),
        ("FrozenLake-v1", 1, 0.824),
        ("CliffWalking-v1", 0.99, -12.248),
    ],
)
def test_known_start_values_have_no_time_limit_and_stop_at_termination(
    task, env_id, gamma, expected
):
    truth = measure_truth(*task(env_id, optimal(env_id)[0]), gamma, 0)
    assert truth.start_value == pytest.approx(expected, abs=1e-3)


def test_a_stochastic_walk_has_the_gamblers_ruin_values():
    source = EnvSource("wislstd/RandomWalk-v0", {"size": 5})
    target = load_policy(
        lambda states: np.tile([0.4, 0.6], (len(states), 1)),
        observation_space=source.observation_space,
        action_space=source.action_space,
    )
    odds = 0.4 / 0.6
    expected = (1 - odds ** np.arange(1, 6)) / (1 - odds**6)
    np.testing.assert_allclose(exact_values(source, target, 1)[1:6], expected)


def test_gamma_one_is_refused_where_the_target_never_ends(task):
    with pytest.raises(WislstdError, match="never terminate"):
        measure_truth(*task("CliffWalking-v1"), 1, 0)


def test_the_table_of_a_fickle_taxi_is_found_out(task):
    source, target, _ = task("Taxi-v4", optimal("Taxi-v4")[0], {"fickle_passenger": True})
    with pytest.raises(WislstdError, match="no transition table"):
        exact_values(source, target, 0.99)


def test_a_table_with_wrong_odds_is_found_out(task):
    class Stale(gym.envs.toy_text.FrozenLakeEnv):
        def step(self, action):
            self.s = int(self.s)
            outcomes = self.P[self.s][action]
            lucky = self.np_random.random() < 0.5
            _, self.s, reward, terminated = outcomes[len(outcomes) // 2 if lucky else 0]
            return self.s, reward, terminated, False, {}

    with pytest.raises(WislstdError, match="no transition table"):
        exact_values(*task(Stale)[:2], 0.99)


@pytest.mark.usefixtures("small_budget")
def test_wrapped_rewards_and_blackjack_get_monte_carlo(task):
    doubled = gym.wrappers.TransformReward(gym.make("CliffWalking-v1"), lambda reward: 2 * reward)
    truth = measure_truth(*task(doubled, optimal("CliffWalking-v1")[0]), 1, 0)
    assert truth.start_value == -26
    truth = measure_truth(*task("Blackjack-v1"), 1, 0, n_starts=500, n_probes=20)
    assert "Monte Carlo" in truth.method
    assert truth.observations.shape == (20, 3)

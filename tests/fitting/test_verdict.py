from dataclasses import replace

import numpy as np
import pytest

from wislstd import PolicyEvaluationAgent
from wislstd.assessment import verdict
from wislstd.common.errors import SolveError
from wislstd.experience import Transitions
from wislstd.features import FourierBasis, data_ranges
from wislstd.fitting.evidence import systematic_share
from wislstd.fitting.sample import Sample
from wislstd.scripts.demo import TARGET


def assess(one):
    return verdict.assess(one.estimate(), one.function(), one.statistics, 0.9, not one.plain)


def holds(assessment, truth):
    return assessment.interval[0] <= truth <= assessment.interval[1]


def says(assessment, words):
    return any(words in reason for reason in assessment.reasons)


def test_tabular_intervals_hold_the_truth_95_times_in_100_and_are_not_wasteful(chain, fitted):
    found = [assess(fitted(chain.data(200, seed))) for seed in range(100)]
    assert sum(holds(one, chain.start_value) for one in found) >= 90
    spread = np.std([one.start_value for one in found])
    assert np.median([np.ptp(one.interval) for one in found]) < 1.3 * 2 * 1.96 * spread
    assert not any(one.reasons for one in found)


def test_continuous_intervals_hold_the_truth(spring, fitted):
    found = [assess(fitted(spring().data(1000, seed), seed=seed)) for seed in range(6)]
    assert sum(holds(one, spring().start_value) for one in found) >= 5
    assert not any(one.reasons for one in found)


@pytest.mark.parametrize(("noise", "least", "most"), [(0.0, 0.95, 1.0), (0.5, 0.0, 0.3)])
def test_noise_is_told_apart_from_systematic_error(spring, noise, least, most):
    """A hundredth is added to the true values' slope, which is all the error without noise."""
    process = spring(noise=noise)
    steps = Sample.of(process.data(500), 0.9)
    features = FourierBasis(*data_ranges(steps.states), order=7)
    share = systematic_share(steps, lambda rows: 1.01 * process.values(rows), features)
    assert least <= share <= most


def test_whole_numbers_that_seldom_repeat_are_not_taken_for_labels(spring, fitted):
    data = spring(width=1).data(1000)
    names = ("observation", "next_observation")
    cents = {name: (getattr(data, name) * 1e4).round().astype(int) for name in names}
    found = assess(fitted(replace(data, **cents)))
    assert found.start_value == pytest.approx(spring(width=1).start_value, rel=0.15)
    assert not says(found, "never takes its action")


def test_little_data_is_unreliable(spring, fitted):
    found = assess(fitted(spring().data(30)))
    assert says(found, "Collect more")
    assert holds(found, spring().start_value)


@pytest.mark.parametrize("rows", [1, 2, 3, 10, 50])
def test_a_handful_of_rows_gives_an_unreliable_number(spring, fitted, rows):
    found = assess(fitted(spring().data(5, epsilon=0.01)[:rows]))
    assert found.reasons
    assert np.isfinite([found.start_value, *found.interval]).all()


def test_wrong_probabilities_are_named(chain, fitted):
    data = chain.data(400)
    assert says(assess(fitted(replace(data, behavior_prob=np.full(len(data), 0.5)))), "average 1.4")


def test_data_with_no_reward_is_unreliable(chain, fitted):
    data = chain.data(400)
    found = assess(fitted(replace(data, reward=0 * data.reward)))
    assert says(found, "Every reward")
    assert found.interval == pytest.approx((-10, 10))


def test_data_without_the_targets_actions_is_refused(chain, fitted):
    data = chain.data(40)
    with pytest.raises(SolveError, match="no action that the target would take"):
        assess(fitted(replace(data, target_prob=0 * data.target_prob)))


def test_a_state_where_the_target_is_never_followed_is_unreliable(simulate, fitted):
    """The target climbs a ladder that pays its height. The behavior mostly falls off."""

    def step(rung, action):
        return np.where(action, 0, rung + 1), 1.0 * rung

    data = simulate(np.random.default_rng(0), 200, 30, lambda n: np.zeros(n, int), step, 0.7)
    assert says(assess(fitted(data)), "never takes its action")


def test_observations_that_hide_the_state_widen_the_interval(simulate, fitted):
    """Ten steps that look alike, of which the last pays, and then a state that pays nothing."""

    def step(time, _):
        return time + 1, 1.0 * (time == 9)

    data = simulate(np.random.default_rng(0), 500, 12, lambda n: np.zeros(n, int), step, 0.01)
    seen = {name: getattr(data, name) // 10 for name in ("observation", "next_observation")}
    early = replace(data, **seen)
    found = assess(fitted(replace(early, reward=data.reward - 1.0 * (data.observation[:, 0] == 0))))
    assert found.reasons or holds(found, 0.9**9 - 1)


def test_settings_that_miss_are_unreliable_and_their_interval_holds(spring, fitted):
    found = assess(fitted(spring().data(1000), features="tiles", ridge=1e4))
    assert says(found, "settings given")
    assert holds(found, spring().start_value)


def test_later_rows_from_elsewhere_are_noticed(spring, fitted, small_sample):
    near, far = spring().data(200), spring(noise=1.0).data(200)
    assert says(assess(fitted(Transitions.join([near, far]))), "random order")
    assert not says(assess(fitted(spring().data(400))), "random order")


def test_later_rows_with_states_that_have_no_feature_are_noticed(chain, fitted, small_sample):
    first = chain.data(160)
    others = {name: getattr(first, name) + 6 for name in ("observation", "next_observation")}
    assert says(assess(fitted(Transitions.join([first, replace(first, **others)]))), "random order")
    assert not assess(fitted(chain.data(400))).reasons


def test_a_behavior_that_never_gets_there_is_unreliable():
    agent = PolicyEvaluationAgent("MountainCar-v0", TARGET, behavior="uniform").learn(30_000)
    result = agent.evaluate(n_starts=50, n_probes=2)
    assert says(result, "edge of the data")
    assert holds(result, result.truth["start_value"])


def test_a_target_that_outlives_all_episodes_is_unreliable():
    def balance(states):
        return np.eye(2)[(states @ [0.1, 0.5, 10, 2] > 0).astype(int)]

    agent = PolicyEvaluationAgent("CartPole-v1", balance, behavior="uniform").learn(30_000)
    result = agent.result()
    assert says(result, "times as long")
    assert holds(result, 99.99)

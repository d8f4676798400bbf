from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from gymnasium.spaces import Box
from scipy.stats import norm

from wislstd import PolicyEvaluationAgent
from wislstd.common.errors import SolveError
from wislstd.policies import Gaussian
from wislstd.scripts.demo import TARGET


def holds(assessment, truth):
    return assessment.interval[0] <= truth <= assessment.interval[1]


def says(assessment, words):
    return any(words in reason for reason in assessment.reasons)


def test_tabular_intervals_hold_the_truth_95_times_in_100_and_are_not_wasteful(chain, fitted):
    found = [fitted(chain.data(200, seed)).result() for seed in range(100)]
    assert sum(holds(one, chain.start_value) for one in found) >= 90
    spread = np.std([one.start_value for one in found])
    assert np.median([np.ptp(one.interval) for one in found]) < 1.3 * 2 * 1.96 * spread
    assert not any(one.reasons for one in found)


def test_continuous_intervals_hold_the_truth(spring, fitted):
    found = [fitted(spring().data(1000, seed), seed=seed).result() for seed in range(6)]
    assert sum(holds(one, spring().start_value) for one in found) >= 5
    assert not any(one.reasons for one in found)


def test_whole_numbers_that_seldom_repeat_are_not_taken_for_labels(spring, fitted):
    data = spring(width=1).data(1000)
    names = ("observation", "next_observation")
    cents = {name: (getattr(data, name) * 1e4).round().astype(int) for name in names}
    found = fitted(replace(data, **cents)).result()
    assert found.start_value == pytest.approx(spring(width=1).start_value, rel=0.15)
    assert not says(found, "never takes its action")


def test_little_data_is_unreliable(spring, fitted):
    found = fitted(spring().data(30)).result()
    assert says(found, "Collect more")
    assert holds(found, spring().start_value)


@pytest.mark.parametrize("rows", [1, 2, 3, 10, 50])
def test_a_handful_of_rows_gives_an_unreliable_number(spring, fitted, rows):
    found = fitted(spring().data(5, epsilon=0.01)[:rows]).result()
    assert found.reasons
    assert np.isfinite([found.start_value, *found.interval]).all()


def test_wrong_probabilities_are_named(chain, fitted):
    data = chain.data(400)
    assert says(
        fitted(replace(data, behavior_prob=np.full(len(data), 0.5))).result(), "average 1.4"
    )


def test_ratios_too_large_to_solve_with_are_named(spring, fitted):
    data = spring().data(100)
    data.behavior_prob[np.flatnonzero(data.target_prob)[::500]] = 1e-30
    with pytest.raises(SolveError, match=r"ratios, of up to 1e\+30, leave the data worth only"):
        fitted(data).result()


def test_data_with_no_reward_is_unreliable(chain, fitted):
    data = chain.data(400)
    found = fitted(replace(data, reward=0 * data.reward)).result()
    assert says(found, "Every reward")
    assert found.interval == pytest.approx((-10, 10))


def test_data_without_the_targets_actions_is_refused(chain, fitted):
    data = chain.data(40)
    with pytest.raises(SolveError, match="no action that the target would take"):
        fitted(replace(data, target_prob=0 * data.target_prob)).result()


def test_a_state_where_the_target_is_never_followed_is_unreliable(simulate, fitted):
    """The target climbs a ladder that pays its height. The behavior mostly falls off."""

    def step(rung, action):
        return np.where(action, 0, rung + 1), 1.0 * rung

    data = simulate(np.random.default_rng(0), 200, 30, lambda n: np.zeros(n, int), step, 0.7)
    assert says(fitted(data).result(), "never takes its action")


def test_observations_that_hide_the_state_widen_the_interval(simulate, fitted):
    """Ten steps that look alike, of which the last pays, and then a state that pays nothing."""

    def step(time, _):
        return time + 1, 1.0 * (time == 9)

    data = simulate(np.random.default_rng(0), 500, 12, lambda n: np.zeros(n, int), step, 0.01)
    seen = {name: getattr(data, name) // 10 for name in ("observation", "next_observation")}
    early = replace(data, **seen)
    found = fitted(
        replace(early, reward=data.reward - 1.0 * (data.observation[:, 0] == 0))
    ).result()
    assert found.reasons or holds(found, 0.9**9 - 1)


def test_settings_that_miss_are_unreliable_and_their_interval_holds(spring, fitted):
    found = fitted(spring().data(1000), features="tiles", ridge=1e4).result()
    assert says(found, "these features and settings give")
    assert holds(found, spring().start_value)


def test_a_behavior_that_never_gets_there_is_unreliable():
    agent = PolicyEvaluationAgent("MountainCar-v0", TARGET, behavior="uniform").learn(10_000)
    result = agent.evaluate(n_starts=50, n_probes=2)
    assert says(result, "outside the data, mostly in observation[")
    assert holds(result, result.truth["start_value"])


def test_a_target_that_outlives_every_logged_episode_is_held_by_the_model_alone():
    def balance(states):
        return (states @ [0.1, 0.5, 10, 2] > 0).astype(int)

    result = (
        PolicyEvaluationAgent("CartPole-v1", balance, behavior="uniform").learn(20_000).result()
    )
    assert result.diagnostics["behavior_return"] < 30
    assert holds(result, 99.99)
    assert result.start_value > 90


def one_step(observation, action, reward, behavior_prob, target_prob):
    columns = {"observation": observation, "action": action, "reward": reward}
    return columns | {"behavior_prob": behavior_prob, "target_prob": target_prob}


def judged(log, **options):
    agent = PolicyEvaluationAgent(**options)
    agent.warns = False
    return agent.learn_from_log(log).result()


def episodes(rng, lengths, reward_of, chance=0.7):
    """Episodes that terminate after these lengths, and show one of two labels at random."""
    last = np.isin(np.arange(lengths.sum()), lengths.cumsum() - 1)
    seen, action = rng.integers(2, size=len(last) + 1), 1 * (rng.random(len(last)) < chance)
    reward = np.concatenate(list(map(reward_of, np.split(action, lengths.cumsum()[:-1]))))
    log = one_step(seen[:-1], action, reward, np.where(action, chance, 1 - chance), 1.0 * action)
    return log | {"next_observation": seen[1:], "terminated": last}


def test_hidden_kinds_of_episode_are_named():
    rng, rates = np.random.default_rng(0), np.array([0.004, 0.05])
    found = judged(episodes(rng, rng.geometric(rng.choice(rates, 1500)), lambda a: 1.0 * a))
    assert says(found, "hides part of the state")
    assert holds(found, np.mean(1 / (1 - 0.99 * (1 - rates))))


def test_a_slow_hidden_state_is_named():
    def trust(action):
        return np.convolve(action, 0.05 * 0.95 ** np.arange(len(action)))[: len(action)]

    rng, stay = np.random.default_rng(0), 0.99 * 0.98
    found = judged(episodes(rng, rng.geometric(0.02, 1500), trust, 0.5))
    assert says(found, "hides part of the state")
    assert holds(found, 1 / (1 - stay) - 0.95 / (1 - 0.95 * stay))


@pytest.mark.parametrize("logged", [True, False])
def test_a_segment_that_never_gets_the_targets_action_is_named(logged):
    rng = np.random.default_rng(0)
    x = rng.uniform(size=(10_000, 3))
    chance = np.where(x[:, 1] > 0.96, 0, 0.6)
    action = 1 * (rng.random(len(x)) < chance)
    reward = (1 + 10 * (x[:, 1] > 0.96)) * (1 + 0.5 * action) + rng.normal(0, 0.2, len(x))
    log = one_step(x, action, reward, np.where(action, chance, 1 - chance), 1.0 * action)
    found = judged({name: log[name] for name in log if logged or name != "behavior_prob"})
    assert says(found, "never takes")
    assert holds(found, 1.5 * 1.4)
    assert "no reward lies beyond" in str(found)


REGIONS = {
    "corner": lambda x: (x[:, 8] > 0.8) & (x[:, 9] > 0.7),
    "disc": lambda x: np.hypot(x[:, 3] - 0.5, x[:, 9] - 0.4) < 0.14,
    "slanted": lambda x: x[:, 4:].sum(axis=1) > 4.1,
    "none": lambda x: x[:, 0] > 1,
}


@pytest.mark.parametrize("target", [None, lambda x: np.ones(len(x), int)], ids=["ratios", "model"])
@pytest.mark.parametrize("region", REGIONS)
def test_an_untried_region_of_any_shape_is_measured_among_irrelevant_columns(region, target):
    rng = np.random.default_rng(0)
    inside = REGIONS[region](x := rng.uniform(size=(6000, 10)))
    action = 1 * (rng.random(len(x)) < 0.5 * ~inside)
    reward = (1 + 4 * inside) * (1 + action) + rng.normal(0, 0.3, len(x))
    log = {"observation": x, "action": action, "reward": reward, "target_prob": 1.0 * action}
    found = judged(log, target=target)
    assert found.diagnostics["evidence"]["unseen_share"] == pytest.approx(inside.mean(), rel=0.3)
    assert says(found, "never takes") == inside.any()
    assert holds(found, 2 + 8 * inside.mean())
    assert np.ptp(found.interval) < 0.1 + 30 * inside.mean()


def test_chance_makes_no_untried_region_among_many_columns():
    rng = np.random.default_rng(0)
    action = rng.integers(2, size=4000)
    log = one_step(rng.normal(size=(4000, 200)), action, 1.0 * action, 0 * action + 0.5, 1 * action)
    found = judged(log)
    assert (found.start_value, found.verdict) == (pytest.approx(1, abs=1e-3), "reliable")
    assert found.diagnostics["evidence"]["unseen_share"] == 0


def test_probabilities_that_do_not_predict_the_actions_are_named_and_can_be_disregarded():
    action = np.random.default_rng(0).integers(2, size=5000)
    copied = np.where(action, 0.9, 0.1)
    log = one_step(0 * action, action, 1.0 * action, copied, copied)
    assert says(judged(log), "far more often than their behavior_prob")
    mended = PolicyEvaluationAgent().learn_from_log(log, estimate_behavior=True).result()
    assert (mended.start_value, mended.verdict) == (pytest.approx(0.9, abs=1e-3), "reliable")


@pytest.mark.parametrize("copied", [True, False])
def test_densities_are_held_to_the_targets_own_actions(copied):
    space, rng = Box(-9, 9, (1,)), np.random.default_rng(0)
    target = SimpleNamespace(observation_space=space, action_space=space)
    target.distribution = lambda rows, masks: Gaussian(rows, 0.5, space)
    x = rng.uniform(-1, 1, (5000, 1))
    action = rng.normal(0, 1, x.shape)
    density = norm.pdf(action, x, 0.5) if copied else norm.pdf(action)
    log = {"observation": x, "action": action, "reward": 1 + (x * action)[:, 0]}
    found = judged(log | {"behavior_prob": density[:, 0]}, target=target)
    assert says(found, "than their behavior_prob") == copied
    assert holds(found, 4 / 3)
    probs = {"behavior_prob": density[:, 0], "target_prob": norm.pdf(action, x, 0.5)[:, 0]}
    assert ("the target itself acted" in str(judged(log | probs))) == copied


@pytest.mark.parametrize("edge", [0.8, 1])
def test_a_region_whose_prices_never_come_near_the_targets_is_named(edge):
    rng = np.random.default_rng(0)
    x = rng.uniform(size=(8000, 4))
    keen = (x[:, 0] > edge) & (x[:, 1] > 0.7)
    price = rng.uniform(0, np.where(keen, 1, 3))

    def revenue(price):
        return (1 + 4 * keen) * price * np.exp(-price / (2 + 2 * keen))

    log = {"observation": x, "action": price, "reward": rng.normal(revenue(price), 0.3)}
    found = judged(log, target=lambda x: np.full((len(x), 1), 2.5))
    assert says(found, "never takes") == keen.any()
    assert holds(found, revenue(2.5).mean())


def test_heavy_tails_get_intervals_that_hold():
    found = []
    for seed in range(60):
        rng = np.random.default_rng(seed)
        action, half = rng.integers(2, size=4000), np.full(4000, 0.5)
        found.append(
            judged(one_step(0 * action, action, 1 + rng.pareto(1.3, 4000), half, 1.0 * action))
        )
    assert sum(holds(one, 1.3 / 0.3) for one in found) >= 54
    assert any(says(one, "a few episodes carry") for one in found)


def test_a_reward_that_only_other_actions_met_is_not_ruled_out():
    action, half = np.arange(4000) % 2, np.full(4000, 0.5)
    found = judged(one_step(0 * action, action, 1.0 * (np.arange(4000) == 0), half, 1.0 * action))
    assert says(found, "never lead to a reward")
    assert found.interval == pytest.approx((0, 2 * 3 / 2000), rel=0.01)


def test_overfitting_does_not_raise_the_scale():
    rng = np.random.default_rng(0)
    action, half = rng.integers(2, size=10_000), np.full(10_000, 0.5)
    clicks = 1.0 * (rng.random(10_000) < 0.005)
    found = judged(one_step(rng.normal(size=(10_000, 4)), action, clicks, half, 1.0 * action))
    assert found.reasons
    assert holds(found, 0.005)


@pytest.mark.parametrize("rows", [3000, 60_000])
def test_every_row_counts_whatever_the_order(rows, small_sample):
    """The mean of the target's rows is the estimate, and their spread gives the interval."""
    rng = np.random.default_rng(0)
    action, reward = rng.integers(2, size=rows), np.sort(rng.exponential(size=rows))
    log = one_step(rng.integers(3, size=rows), action, reward, np.full(rows, 0.5), 1.0 * action)
    order, taken = rng.permutation(rows), reward[action == 1]
    error = taken.std() / len(taken) ** 0.5
    for found in (judged(log), judged({name: column[order] for name, column in log.items()})):
        assert found.start_value == pytest.approx(taken.mean(), abs=error / 10)
        assert np.ptp(found.interval) == pytest.approx(2 * 1.96 * error, rel=0.15)


def test_the_order_of_episodes_changes_nothing_at_all(spring):
    data = spring().data(200)
    order = np.random.default_rng(0).permutation(len(data) // 20)[:, None] * 20 + np.arange(20)
    first, second = (judged(rows.columns(), gamma=0.9) for rows in (data, data[order.ravel()]))
    assert first.interval == pytest.approx(second.interval, rel=1e-6)

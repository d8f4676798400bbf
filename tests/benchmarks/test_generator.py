"""The generator's truths against closed forms, and its logs against the reader."""

import functools
import importlib
from pathlib import Path

import numpy as np
import pytest
from gymnasium.spaces import Box

from wislstd.experience import read_log
from wislstd.policies import target_probability

with pytest.MonkeyPatch.context() as patch:
    patch.syspath_prepend(Path(__file__).parents[2] / "benchmarks")
    generator, readings = map(importlib.import_module, ("generator", "readings"))

# Seeds whose truths are cheap to simulate.
SEEDS = dict.fromkeys(generator.FAMILIES, 0) | {"tabular": 2, "pendulum": 1, "inventory": 2}


@functools.cache
def small(family):
    return generator.draw(family, SEEDS[family], rows=2000)


class Drift(generator.task.Task):
    """x′ = 0.8 x + 0.2 + noise from x = 0. It pays x, and ends with chance 0.05."""

    description, action_space, horizon = "drift", Box(-1, 1, (1,)), 20

    def start(self, n, rng):
        return np.zeros((n, 1))

    def step(self, states, actions, rng):
        return 0.8 * states + actions + rng.normal(0, 0.1, states.shape), states[:, 0], 0.05

    def rule(self, seen, which):
        return np.full((len(seen), 1), 0.2)


@pytest.mark.parametrize(
    ("clocked", "gamma", "limit", "steps"),
    [(False, 0.95, None, 1000), (False, 1.0, 20, 20), (True, 0.95, None, 20)],
    ids=["no limit", "episode return", "terminating clock"],
)
def test_start_values_agree_with_a_closed_form(clocked, gamma, limit, steps):
    task = generator.task.Clocked(Drift(), shown=False) if clocked else Drift()
    returns = generator.truth.Returns(task, generator.actors.Follower(task), gamma, limit)
    (value,), error = returns.from_starts(0.0, np.random.default_rng(0))
    t = np.arange(steps)
    assert value == pytest.approx((0.95 * gamma) ** t @ (1 - 0.8**t), abs=4 * error)
    assert error < 0.003 * value


def test_values_and_their_noise_agree_with_the_bellman_equation():
    task = generator.families.Tabular(np.random.default_rng(2))
    target = generator.actors.Follower(task, softness=0.7)
    n, states = task.labels, np.arange(task.labels)
    chance = target.distribution(states[:, None]).probs[..., None] / task.successors.shape[2]
    moves = np.zeros((n, n))
    carries_on = chance * (1 - task.ending[task.successors])
    np.add.at(moves, (states[:, None, None], task.successors), carries_on)
    exact = np.linalg.solve(np.eye(n) - 0.9 * moves, (chance * task.rewards).sum(axis=(1, 2)))
    probes = np.resize(states, 100)
    returns = generator.truth.Returns(task, target, 0.9)
    values, noise = returns.at(probes[:, None], 0.1, np.random.default_rng(0))
    errors = values - exact[probes]
    assert abs(errors.mean()) < 4 * noise / np.sqrt(len(probes))
    assert np.sqrt(np.mean(errors**2)) == pytest.approx(noise, rel=0.3)


def test_importance_sampling_on_a_bandit_log_gives_the_truth():
    problem = generator.draw("bandit", 2, rows=50_000)
    log = problem.log
    assert problem.covered
    assert problem.probabilities == "exact"
    rho = target_probability(problem.target, log["observation"], log["action"])
    weighted = rho / log["behavior_prob"] * log["reward"]
    error = np.hypot(weighted.std() / np.sqrt(problem.rows), problem.start_value_error)
    assert weighted.mean() == pytest.approx(problem.start_value, abs=4 * error)


def test_a_seed_repeats():
    first, second = small("linear"), generator.draw("linear", SEEDS["linear"], rows=2000)
    np.testing.assert_equal(vars(first) | {"target": None}, vars(second) | {"target": None})


@pytest.mark.parametrize("family", generator.FAMILIES)
def test_the_reader_accepts_the_log(family):
    problem = small(family)
    batches = read_log(
        problem.log,
        observation_space=problem.target and problem.target.observation_space,
        action_space=problem.target and problem.target.action_space,
        behavior_optional=problem.probabilities == "absent",
    )
    assert sum(len(batch.reward) for batch in batches) == problem.rows == 2000
    assert (problem.target is None) == ("target_prob" in problem.log)


def test_on_a_draw_of_each_family_intervals_hold_and_reliable_means_close():
    found = [one for family, seed in SEEDS.items() for one in readings.drawn(family, seed, 8000)]
    reliable = [one for one in found if one.reliable]
    assert sum(not one.holds for one in found) <= 2
    assert len(reliable) >= 2
    assert all(abs(one.error) < 0.1 for one in reliable)

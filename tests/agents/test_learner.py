import runpy
import tracemalloc
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import wislstd
from wislstd.agents.learner import Batch
from wislstd.common.arrays import ActiveFeatures
from wislstd.common.errors import WislstdError
from wislstd.fitting.feature_choice import parse_features
from wislstd.fitting.sample import Sample
from wislstd.fitting.statistics import Statistics

recursion = runpy.run_path(str(Path(__file__).parents[2] / "benchmarks" / "recursion.py"))[
    "recursion"
]
PROBES = np.random.default_rng(9).normal(size=(200, 2)) * 0.7


def dense(features):
    return features.toarray() if isinstance(features, ActiveFeatures) else features


def error(agent, process, probes=PROBES):
    """As a share of a constant guess's."""
    truth = process.values(probes)
    return np.sqrt(np.mean((agent.predict(probes) - truth) ** 2)) / truth.std()


@pytest.mark.parametrize("features", ["tiles:tiles=3,tilings=2", "fourier:order=3"])
def test_a_set_ridge_gives_the_papers_estimator(spring, fitted, small_sample, features):
    data = spring().data(300)
    agent = fitted(data, 7, features=features, ridge=0.5, trace_decay=0.7)
    phi, n = agent.feature_map, len(data)
    matrix, vector = recursion(
        dense(phi(data.observation)),
        data.reward,
        dense(phi(data.next_observation)),
        data.rho,
        np.full(n, 0.9),
        np.full(n, 0.7),
        data.last,
    )
    weights = np.linalg.solve(matrix + 0.5 * np.eye(len(vector)), vector)
    np.testing.assert_allclose(agent.predict(PROBES), phi(PROBES) @ weights, atol=1e-8)


def test_tabular_defaults_give_the_values_of_the_counted_model(chain, fitted):
    data = chain.data(400)
    taken = data[data.action == 0]
    counts = np.zeros((6, 6))
    np.add.at(counts, (taken.observation[:, 0], taken.next_observation[:, 0]), 1)
    rewards = np.bincount(taken.observation[:, 0], taken.reward)
    expected = np.linalg.solve(np.diag(counts.sum(axis=1)) - 0.9 * counts, rewards)
    np.testing.assert_allclose(fitted(data).predict(np.arange(6)[:, None]), expected, atol=1e-4)


@pytest.mark.parametrize("width", [2, 12])
def test_defaults_find_a_known_value_function(spring, fitted, width):
    process, probes = spring(width), np.random.default_rng(1).normal(size=(200, width)) * 0.7
    assert error(fitted(process.data(1500)), process, probes) < 0.1 + width / 50


@pytest.mark.parametrize("features", ["tiles", "fourier", "random-fourier:n_features=64"])
def test_named_features_get_a_ridge_and_a_trace_decay_that_work(spring, fitted, features):
    assert error(fitted(spring().data(1000), features=features), spring()) < 0.25


def test_the_result_does_not_depend_on_batching(spring, fitted):
    data = spring().data(400)
    whole, pieces = (fitted(data, batches).predict(PROBES) for batches in (1, 13))
    np.testing.assert_allclose(whole, pieces, atol=1e-9)


def test_rows_beyond_the_sample_keep_improving_the_fit(chain, fitted, small_sample):
    data = chain.data(8000)
    errors = [
        np.abs(fitted(data[:rows]).predict(np.arange(6)[:, None]) - chain.table).max()
        for rows in (4000, 200_000)
    ]
    # Rewards have a noise of 1, so a value has a standard error near 10 / √rows.
    assert errors[1] < min(errors[0], 4 * 12 / np.sqrt(140_000))


@pytest.mark.parametrize("settings", [{}, {"features": "tiles:tiles=4", "ridge": 1.0}])
def test_memory_is_flat_beyond_the_sample(spring, fitted, small_sample, settings):
    batch = spring().data(2000)
    agent, held = fitted(batch, **settings), []
    tracemalloc.start()
    for _ in range(8):
        agent.add(batch)
        held.append(tracemalloc.get_traced_memory()[0])
    tracemalloc.stop()
    assert held[-1] - held[1] < batch.observation.nbytes * 2


@pytest.mark.parametrize("stop", [1990, 5010])
@pytest.mark.parametrize("settings", [{}, {"features": "fourier:order=2", "ridge": 1.0}])
def test_a_saved_agent_goes_on_exactly(spring, fitted, small_sample, tmp_path, settings, stop):
    data = spring().data(350)
    (first := fitted(data[:stop], **settings)).save(tmp_path)
    second = wislstd.load(tmp_path)
    for agent in (first, second):
        agent.add(data[stop:])
    assert (first.predict(PROBES) == second.predict(PROBES)).all()
    assert first.result() == second.result()


def test_what_workers_learn_adds_up_to_the_serial_fit(spring, fitted, small_sample):
    data = spring().data(500)
    split, whole = (fitted(data[:4000], features="fourier") for _ in range(2))
    learn = split.learner.splitter()
    for part in (data[4000:7000], data[7000:]):
        split.add(Batch(part, learned=learn(Batch(part))))
    whole.add(data[4000:])
    np.testing.assert_allclose(split.predict(PROBES), whole.predict(PROBES), atol=1e-8)


def test_the_fit_follows_the_units_of_observations_and_rewards(spring, fitted):
    data, shift, factor = spring().data(1000), np.array([1e4, 0]), np.array([1e-3, 1e5])
    moved = replace(
        data,
        observation=data.observation * factor + shift,
        next_observation=data.next_observation * factor + shift,
        reward=data.reward * 1e6,
    )
    truth, values = spring().values(PROBES), fitted(moved).predict(PROBES * factor + shift) / 1e6
    assert np.sqrt(np.mean((values - truth) ** 2)) < 0.15 * truth.std()


@pytest.mark.parametrize("sizes", [[1000], [3, 500, 1, 496], [7] * 142 + [6]])
def test_every_nth_start_is_kept_however_the_rows_come(simulate, sizes, monkeypatch):
    monkeypatch.setattr("wislstd.fitting.statistics.KEPT_START_NUMBERS", 100)
    data = simulate(np.random.default_rng(0), 1000, 1, np.arange, lambda s, _: (s, 0.0 * s), 0.5)
    statistics = Statistics()
    for part in np.split(np.arange(1000), np.cumsum(sizes)[:-1]):
        statistics.add(Sample.of(data[part], 0.9))
    assert statistics.start_states[:, 0].tolist() == list(range(0, 1000, 16))


def test_feature_text_gives_kinds_and_sizes():
    parsed = parse_features("Tiles:tiles=8x12, tilings=4 + random-fourier:bandwidth=0.5")
    assert parsed == [
        ("tiles", {"tiles": [8, 12], "tilings": 4}),
        ("random-fourier", {"bandwidth": 0.5}),
    ]


@pytest.mark.parametrize("text", ["tile", "tiles:order=3", "fourier:order=x", "tiles+", ""])
def test_unreadable_feature_text_is_refused(text):
    with pytest.raises(WislstdError, match="features"):
        wislstd.PolicyEvaluationAgent(features=text)

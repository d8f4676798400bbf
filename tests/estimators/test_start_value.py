import itertools

import numpy as np
import pytest

from wislstd.common.archive import read_archive, write_archive
from wislstd.common.errors import SolveError, WislstdError
from wislstd.estimators import START_VALUE_ESTIMATORS

names = pytest.mark.parametrize("name", START_VALUE_ESTIMATORS)


def estimate(name, *columns):
    estimator = START_VALUE_ESTIMATORS[name]()
    estimator.update_batch(*columns)
    return estimator.value


@pytest.fixture
def columns(stream):
    data = stream(size=400, endless=False)
    data["rho"][data["rho"] == 0] = np.where(np.arange((data["rho"] == 0).sum()) % 9, 1, 0)
    values = data["phi"][:, 0], data["phi_next"][:, 0]
    return np.array([data["reward"], data["rho"], data["gamma_next"], data["last"], *values])


@names
def test_streamed_and_restored_estimates_equal_the_padded_formulas(name, columns, tmp_path):
    episodes = np.split(columns, np.flatnonzero(columns[3]) + 1, axis=1)[:-1]
    padded = np.tile(np.array([0.0, 1, 1, 0, 0, 0])[:, None, None], (1, len(episodes), 400))
    for i, episode in enumerate(episodes):
        padded[:, i, : episode.shape[1]] = episode
    reward, rho, gamma, _, value, next_value = padded
    W, D = rho.cumprod(axis=1), np.c_[np.ones(len(rho)), gamma[:, :-1].cumprod(axis=1)]
    errors = reward + gamma * next_value - value
    expected = {
        "ois": np.mean(W[:, -1] * (D * reward).sum(axis=1)),
        "wis": np.average((D * reward).sum(axis=1), weights=W[:, -1]),
        "pdis": (W * D * reward).sum(axis=1).mean(),
        "wdr": value[:, 0].mean() + (W / W.sum(axis=0) * D * errors).sum(),
    }
    estimator = START_VALUE_ESTIMATORS[name]()
    for block in np.array_split(columns, 23, axis=1):
        estimator.update_batch(*block)
        write_archive(tmp_path / "a.npz", "test", 1, estimator.state())
        estimator = START_VALUE_ESTIMATORS[name]()
        estimator.restore(read_archive(tmp_path / "a.npz", "test", 1))
    assert estimator.value == pytest.approx(expected[name], rel=1e-10)


@names
def test_every_episode_of_a_uniform_behavior_gives_the_tables_value(name):
    target = np.array([[0.9, 0.1], [0.3, 0.7], [0.0, 1.0]])
    reward = np.array([[1.0, -2.0], [0.0, 4.0], [5.0, 3.0]])
    actions, state = np.array(list(itertools.product([0, 1], repeat=3))).ravel(), np.arange(24) % 3
    guess = np.array([7.0, -1.0, 2.0, 0.0])
    columns = reward[state, actions], 2 * target[state, actions], 0.9 * (state < 2), state == 2
    truth = (target * reward).sum(axis=1) @ [1, 0.9, 0.81]
    assert estimate(name, *columns, guess[state], guess[state + 1]) == pytest.approx(truth)


@pytest.mark.parametrize("rho", [0.1, 10.0])
@pytest.mark.parametrize("name", ["wis", "wdr"])
def test_weighted_estimates_survive_long_episodes(name, rho):
    last, zeros = np.arange(10_000) % 5000 == 4999, np.zeros(10_000)
    assert estimate(name, zeros + 1, rho, 1.0, last, zeros, zeros) == pytest.approx(5000)


def test_doubly_robust_uses_the_fitted_value_past_a_truncation():
    tens = np.full(3, 10.0)
    assert estimate("wdr", tens / 10, 1.5, 0.9, [0, 0, 1], tens, tens) == pytest.approx(10)


def test_no_estimate_is_an_error():
    with pytest.raises(SolveError, match="No episode"):
        estimate("pdis", [1.0], 1, 0.9, False)
    with pytest.raises(SolveError, match="all 0"):
        estimate("wis", [1.0], 0, 0.9, True)
    with pytest.raises(SolveError, match="overflowed"):
        estimate("ois", np.ones(400), 10, 1, np.arange(400) == 399)
    with pytest.raises(WislstdError, match="values"):
        estimate("wdr", [1.0], 1, 0.9, True)

"""What every registered estimator promises."""

import pickle
from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from wislstd.common.archive import read_archive, write_archive
from wislstd.common.arrays import ActiveFeatures
from wislstd.common.errors import WislstdError
from wislstd.estimators import ESTIMATORS, WISLSTD

KINDS = ESTIMATORS | {"sparse": partial(WISLSTD, storage="sparse")}
pytestmark = pytest.mark.parametrize("kind", KINDS.values(), ids=KINDS)


@pytest.mark.parametrize("form", ["indices", "mixed"])
def test_indices_in_blocks_equal_dense_features_at_once(kind, stream, form):
    data = stream(form, 1500)
    for side in ("phi", "phi_next"):  # As in tile coding, no index comes twice in a row.
        data[side].indices[:] = data[side].indices % 3 + [0, 3, 6]
    expected = data.dense().feed(kind(data.n)).weights
    assert_allclose(data.feed(kind(data.n), 100).weights, expected, atol=1e-10)


@pytest.mark.parametrize("form", ["indices", "mixed"])
@pytest.mark.parametrize("endless", [False, True])
@pytest.mark.parametrize("stop", [0, 3, 5001])
def test_a_run_continues_bit_for_bit(kind, stream, tmp_path, form, endless, stop):
    data = stream(form, 6000, endless=endless)
    original, restored, read = kind(data.n), kind(data.n), kind(data.n)
    write_archive(tmp_path / "a.npz", "test", 1, data[:stop].feed(original, 9).state())
    restored.restore(read_archive(tmp_path / "a.npz", "test", 1))
    assert np.isfinite(data[:stop].feed(read, 9).weights).all()
    twins = restored, read, pickle.loads(pickle.dumps(read))
    expected = data[stop:].feed(original, 4).weights
    for twin in twins:
        assert_array_equal(data[stop:].feed(twin, 4).weights, expected)


def test_a_state_is_a_snapshot(kind, stream):
    data = stream("indices", 600)
    estimator = data.feed(kind(data.n))
    state, expected = estimator.state(), estimator.weights
    data.feed(estimator).restore(state)
    assert_array_equal(estimator.weights, expected)


def test_a_state_that_does_not_fit_is_refused(kind, stream):
    state = stream("indices", 3).feed(kind(10)).state()
    with pytest.raises(WislstdError, match="does not fit"):
        kind(11).restore(state)
    state["waiting"][0][0, 0] = 10
    with pytest.raises(WislstdError, match="out of range"):
        kind(10).restore(state)


@pytest.mark.parametrize("size", [1, 50, 600])
def test_callers_may_reuse_their_buffers(kind, stream, size):
    data, estimator = stream("dense", 1200, endless=True), kind(5)
    for start in range(0, data.size, size):
        block = data[np.arange(start, start + size)]
        block.feed(estimator)
        for column in block.values():
            column[:] = 0
    assert_allclose(estimator.weights, data.feed(kind(5)).weights, atol=1e-10)


def test_lists_integers_and_scalars_are_accepted(kind):
    loose, exact = kind(2), kind(2)
    loose.update_batch([[1, 0], [0, 1]], [1, 2], np.array([[0, 1], [1, 0]]), 1, 0.5, 0)
    loose.update_batch(np.empty((0, 2)), [], np.empty((0, 2)), [], [], [])
    for phi, reward in zip(np.eye(2), [1.0, 2.0], strict=True):
        exact.update(phi, reward, 1 - phi, rho=1.0, gamma_next=0.5, lambda_next=0.0)
    assert_array_equal(loose.weights, exact.weights)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("phi", np.nan),
        ("phi_next", np.inf),
        ("reward", -np.inf),
        ("rho", -0.1),
        ("rho", np.nan),
        ("gamma_next", 1.1),
        ("lambda_next", -1),
        ("interest", -1),
    ],
)
def test_a_bad_row_is_refused_and_changes_nothing(kind, stream, name, value):
    data, bad = stream(), stream(size=700)
    estimator = data.feed(kind(5))
    bad["interest"] = np.ones(bad.size)
    bad[name][650] = value
    with pytest.raises(WislstdError, match=f"^{name} must .* row 650"):
        estimator.update_batch(**bad)
    with pytest.raises(WislstdError, match=f"^{name} must"):
        estimator.update(**bad[650])
    assert_array_equal(estimator.weights, data.feed(kind(5)).weights)


@pytest.mark.parametrize(
    "change",
    [
        {"reward": np.zeros((4, 1))},
        {"rho": np.ones(1)},
        {"phi": np.zeros((4, 9))},
        {"phi": np.zeros(10)},
        {"phi": ActiveFeatures(np.full((4, 3), 10), 10)},
        {"phi_next": ActiveFeatures(np.full((4, 3), -1), 10)},
        {"phi": ActiveFeatures(np.full((4, 3), 0.5), 10)},
        {"phi": np.zeros((4, 10)), "phi_next": np.zeros((4, 10))},
    ],
)
def test_bad_shapes_and_indices_are_refused(kind, stream, change):
    data = stream("indices", 4)
    estimator = data.feed(kind(10))
    with pytest.raises(WislstdError):
        estimator.update_batch(**(data | change))
    assert_array_equal(estimator.weights, data.feed(kind(10)).weights)

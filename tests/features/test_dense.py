import itertools

import numpy as np
import pytest

from wislstd.common.errors import WislstdError
from wislstd.common.network import HiddenLayers, Layer
from wislstd.features import FourierBasis, NetworkFeatures, RandomFourier


@pytest.mark.parametrize(("width", "order", "coupling"), [(1, 500, 1), (3, 4, 3), (5, 3, 2)])
def test_fourier_terms_are_the_cosines_of_the_whole_grid(width, order, coupling):
    basis = FourierBasis([-1] * width, [3] * width, order, coupling)
    grid = itertools.product(range(order + 1), repeat=width)
    allowed = [c for c in grid if np.count_nonzero(c) <= coupling]
    assert sorted(map(tuple, basis.frequencies.tolist())) == allowed
    rows = np.random.default_rng(0).uniform(-1, 3, (50, width))
    expected = np.cos(np.pi * (rows + 1) / 4 @ basis.frequencies.T)
    np.testing.assert_allclose(basis(rows), expected, atol=1e-11)


def test_a_limited_basis_keeps_the_lowest_frequencies_of_a_wide_space():
    basis = FourierBasis([0] * 30, [1] * 30, order=9, max_features=1 + 30 + 30 + 435)
    assert len(np.unique(basis.frequencies, axis=0)) == 496
    assert np.bincount(basis.frequencies.sum(axis=1)).tolist() == [1, 30, 465]


def test_the_penalty_grows_with_frequency():
    assert FourierBasis([0], [1], order=3).penalty.tolist() == [1, 2, 5, 10]


def test_random_features_approach_the_gaussian_kernel():
    rows = np.random.default_rng(0).normal(size=(12, 3))
    phi = RandomFourier([5, 5, 5], [1, 2, 3], 20_001, 1.5)(5 + rows * [1, 2, 3])[:, 1:]
    kernel = np.exp(-((rows[:, None] - rows) ** 2).sum(axis=2) / (2 * 1.5**2))
    np.testing.assert_allclose(2 * phi @ phi.T / 20_000, kernel, atol=5 / np.sqrt(20_000))


def test_the_seed_fixes_the_random_features():
    first, again, other = (RandomFourier([0], [1], 9, seed=seed)([[0.3]]) for seed in (1, 1, 2))
    np.testing.assert_array_equal(first, again)
    assert not np.allclose(first, other)


def test_network_features_match_a_case_worked_by_hand():
    layers = (
        Layer(np.array([[1.0, -1.0], [0.0, 1.0]]), np.array([0.0, -5.0]), "relu"),
        Layer(np.array([[0.25, 0.0], [1.0, 1.0]]), np.array([0.0, 1.0]), "tanh"),
    )
    network = HiddenLayers(np.array([1.0, 0.0]), np.array([2.0, 1.0]), 3.0, layers)
    # (5, 9) is standardized to (2, 3), and the first layer gives (2, 0).
    phi = NetworkFeatures(network, scale=[1, 2])([[5, 9]])
    np.testing.assert_allclose(phi, [[1, np.tanh(0.5), np.tanh(1) / 2]])


def test_an_unknown_activation_is_refused():
    layer = Layer(np.ones((1, 1)), np.ones(1), "gelu")
    with pytest.raises(WislstdError, match="gelu"):
        NetworkFeatures(HiddenLayers(np.zeros(1), np.ones(1), np.inf, (layer,)))

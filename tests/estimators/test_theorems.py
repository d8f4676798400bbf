"""Theorems 1 to 7 of Mahmood, van Hasselt and Sutton (2014)."""

import itertools

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.stats import ortho_group

from wislstd.estimators import OISLS, WISLS, WISLSTD, ois, wis

# Three inputs with two possible outputs each, under the sampling and the target distribution.
PHI = np.array([[1.0, 0.0], [1.0, 1.0], [1.0, 2.0]])
SAMPLING = np.array([[0.5, 0.5], [0.7, 0.3], [0.4, 0.6]])
TARGET = np.array([[0.9, 0.1], [0.2, 0.8], [0.5, 0.5]])
RHO = TARGET / SAMPLING
THETA = np.array([1.0, -2.0])
LINEAR = (PHI @ THETA)[:, None] + 3 * TARGET[:, ::-1] * [1, -1]  # The noise has target mean 0.
CURVED = LINEAR + np.array([[0], [4], [0]])


def exact_mean(model):
    """E[θ] over every outcome of four samples, given inputs of full rank."""
    x, mean = np.array([0, 1, 2, 2]), 0
    for y in itertools.product(range(2), repeat=len(x)):
        mean += SAMPLING[x, y].prod() * model.fit(PHI[x], LINEAR[x, y], RHO[x, y]).coef_
    return mean


def sample(size):
    rng = np.random.default_rng(0)
    x = rng.integers(0, 3, size)
    y = (rng.random(size) > SAMPLING[x, 0]).astype(int)
    return x, CURVED[x, y], RHO[x, y]


def assert_consistent(model):
    best = np.linalg.lstsq(PHI, (TARGET * CURVED).sum(axis=1))[0]
    for size in (10**3, 10**6):
        x, outputs, rho = sample(size)
        assert_allclose(model.fit(PHI[x], outputs, rho).coef_, best, atol=20 / np.sqrt(size))


def assert_tabular(model, scalar, divisor):
    basis, (x, outputs, rho) = ortho_group.rvs(3, random_state=0), sample(50)
    expected = np.bincount(x, rho * outputs) / np.bincount(x, divisor(rho))
    assert_allclose(model.fit(basis[x], outputs, rho).predict(basis), expected)
    assert scalar(outputs[x == 0], rho[x == 0]) == pytest.approx(expected[0])


def test_theorem_1_ois_ls_is_unbiased_when_the_truth_is_linear():
    assert_allclose(exact_mean(OISLS()), THETA, atol=1e-12)


def test_theorem_2_wis_ls_is_biased_even_when_the_truth_is_linear():
    assert np.abs(exact_mean(WISLS()) - THETA).max() > 0.1


def test_theorem_3_ois_ls_is_consistent():
    assert_consistent(OISLS())


def test_theorem_4_wis_ls_is_consistent():
    assert_consistent(WISLS())


def test_theorem_5_ois_ls_is_ois_on_orthonormal_features():
    assert_tabular(OISLS(), ois, np.ones_like)


def test_theorem_6_wis_ls_is_wis_on_orthonormal_features():
    assert_tabular(WISLS(), wis, lambda rho: rho)


def test_theorem_7_wis_lstd_at_termination_is_wis_ls_on_the_returns(stream):
    data = stream(size=12, endless=True)
    data["gamma_next"][:], data["lambda_next"][:] = np.arange(12) < 11, 1
    returns, ratios = np.cumsum(data["reward"][::-1])[::-1], np.cumprod(data["rho"][::-1])[::-1]
    expected = WISLS().fit(data["phi"], returns, ratios).coef_
    assert_allclose(data.feed(WISLSTD(5, ridge=0), 3).weights, expected)

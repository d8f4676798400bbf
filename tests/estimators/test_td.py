import numpy as np
import pytest
from numpy.testing import assert_allclose

from wislstd.common.errors import SolveError
from wislstd.estimators import ESTIMATORS, ETD, GTD, TD

# Three states in a ring. Action 0 mostly stays and action 1 mostly moves on.
MOVES = np.stack([0.85 * np.roll(np.eye(3), shift, axis=1) + 0.05 for shift in (0, 1)], axis=1)
BEHAVIOR = np.array([[0.7, 0.3], [0.4, 0.6], [0.4, 0.6]])
TARGET = np.array([[0.5, 0.5], [0.5, 0.5], [0.6, 0.4]])
REWARD = np.array([[1.0, 0.0], [-3.0, -2.0], [3.0, 2.0]])
PHI = np.array([[1.0, 0.0], [1.0, 1.0], [0.0, 1.0]])
GAMMA, LAMBDA = 0.8, 0.4


def fixed_point(emphatic):
    """The solution of Φᵀ M (I − γλP)⁻¹ ((I − γP) Φθ − r) = 0."""
    eye, P = np.eye(3), np.einsum("sa,sat->st", TARGET, MOVES)
    visits = np.linalg.matrix_power(np.einsum("sa,sat->st", BEHAVIOR, MOVES), 1000)[0]
    if emphatic:
        visits = LAMBDA * visits + (1 - LAMBDA) * np.linalg.solve(eye - GAMMA * P.T, visits)
    left = PHI.T * visits @ np.linalg.inv(eye - GAMMA * LAMBDA * P)
    return np.linalg.solve(left @ (eye - GAMMA * P) @ PHI, left @ (TARGET * REWARD).sum(axis=1))


@pytest.mark.parametrize("name", ESTIMATORS)
def test_each_estimator_reaches_its_own_fixed_point(name, walk):
    s, a, following = walk(BEHAVIOR, MOVES, 400_000)
    estimator = ESTIMATORS[name](2, 0.002)
    path = []
    for k in np.split(np.arange(len(s)), 200):
        rho = (TARGET / BEHAVIOR)[s[k], a[k]]
        estimator.update_batch(PHI[s[k]], REWARD[s[k], a[k]], PHI[following[k]], rho, GAMMA, LAMBDA)
        path.append(estimator.weights)
    assert np.abs(fixed_point(True) - fixed_point(False)).max() > 0.2
    assert_allclose(np.mean(path[50:], axis=0), fixed_point(name == "etd"), atol=0.06)


def test_gtd_follows_the_textbook_update(stream):
    data, (theta, v, e), energy = stream(), np.zeros((3, 5)), 0
    for k, row in enumerate(zip(*data.values(), strict=True)):
        phi, reward, phi_next, rho, gamma, lambda_, last = row
        energy += phi @ phi
        alpha, lambda_ = 0.05 * (k + 1) / energy, lambda_ * (not last)
        e, delta = rho * (e + phi), reward + gamma * phi_next @ theta - phi @ theta
        theta = theta + alpha * (delta * e - gamma * (1 - lambda_) * (e @ v) * phi_next)
        v = v + 2 * alpha * (delta * e - (v @ phi) * phi)
        e = e * gamma * lambda_
    assert_allclose(data.feed(GTD(5, 0.05, correction=2), 20).weights, theta)


@pytest.mark.parametrize("kind", [TD, GTD, ETD])
def test_the_scale_of_the_features_does_not_matter(kind, stream):
    data = stream()
    expected = data.feed(kind(5)).weights
    data["phi"] *= 1000
    data["phi_next"] *= 1000
    assert_allclose(1000 * data.feed(kind(5)).weights, expected)


@pytest.fixture
def baird(walk):
    """Learn on Baird's star, paying 1 − γ a step so that every true value is 1."""
    phi = np.c_[np.diag([2.0] * 6 + [1]), [1.0] * 6 + [2]]
    moves = np.tile([[1 / 6] * 6 + [0], [0] * 6 + [1]], (7, 1, 1))
    s, a, following = walk(np.tile([6 / 7, 1 / 7], (7, 1)), moves, 200_000)

    def values(estimator, gamma):
        estimator.update_batch(phi[s], 1 - gamma, phi[following], 7.0 * a, gamma, 0.0)
        return phi @ estimator.weights

    return values


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("gamma", [0.9, 0.99])
def test_td_diverges_on_bairds_counterexample(baird, gamma):
    with pytest.raises(SolveError, match="diverged"):
        baird(TD(8), gamma)


@pytest.mark.parametrize("name", ["wis-lstd", "ois-lstd", "gtd", "etd"])
def test_the_others_find_the_values_of_bairds_counterexample(baird, name):
    # OIS-LSTD alone keeps the ratios' noise: γ sd(ρ) / ((1 − γ) √steps) = 0.05.
    assert_allclose(baird(ESTIMATORS[name](8), 0.9), 1, atol=0.2 if name == "ois-lstd" else 0.1)


def test_gtd_also_holds_where_the_discount_is_bairds_own(baird):
    assert np.abs(baird(GTD(8), 0.99) - 1).max() < 1  # Slow, but closer than it started.

import numpy as np
import pytest
from numpy.testing import assert_allclose

from wislstd.estimators import effective_sample_size, emphasis, importance_weights, weighted_returns


def test_weighted_returns_give_the_residual_of_the_papers_system(stream, sums):
    data, thetas = stream(), np.random.default_rng(0).normal(size=(5, 3))
    phi, (A, b) = data["phi"], sums(data)
    columns = [data[name] for name in ("rho", "gamma_next", "lambda_next", "last", "reward")]
    w, returns = weighted_returns(*columns, data["phi_next"] @ thetas)
    assert_allclose(phi.T @ (returns - w[:, None] * (phi @ thetas)), b[:, None] - A @ thetas)
    assert_allclose(weighted_returns(*columns, data["phi_next"] @ thetas[:, 0])[1], returns[:, 0])


def test_weights_run_from_one_ratio_to_the_product_of_the_rest():
    rho, last = [2, 3, 5, 7], [False, True, False, False]
    assert_allclose(importance_weights(rho, 1, 0, last), rho)
    assert_allclose(importance_weights(rho, 1, 1, last), [6, 3, 35, 7])


@pytest.mark.parametrize(
    ("weights", "size"),
    [([1e300] * 4, 4), ([1, 0, 3], 1.6), ([0, 0], 0), ([], 0), ([1, np.inf], 0)],
)
def test_effective_sample_size_counts_equal_weights(weights, size):
    assert effective_sample_size(weights) == pytest.approx(size)


def test_emphasis_restarts_in_each_episode_and_continues_across_batches():
    first, carry = emphasis([2, 4, 2], [False, True, False], 0.5)
    second, _ = emphasis([0, 1], False, 0.5, carry)
    assert_allclose([*first, *second], [1, 2, 1, 2, 1])

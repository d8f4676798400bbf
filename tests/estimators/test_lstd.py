import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose

from wislstd.common.arrays import ActiveFeatures
from wislstd.common.errors import SolveError, WislstdError
from wislstd.estimators import OISLSTD, WISLSTD

forms = pytest.mark.parametrize("form", ["dense", "indices", "mixed"])
storages = pytest.mark.parametrize("storage", ["dense", "sparse"])


def assert_solves(weights, A, b, ridge=0.1):
    expected = np.linalg.solve(A + ridge * np.eye(len(b)), b)
    assert_allclose(weights, expected, rtol=0, atol=1e-10 * np.abs(expected).max())


def forward_view(phi, reward, phi_next, rho, gamma_next, lambda_next, last, interest):
    """Σ_k i_k A_{k,t} and Σ_k i_k b_{k,t}, from appendix A.8."""
    A, b = 0, 0
    for k in range(len(phi)):
        product, gain = interest[k] * rho[k], 0
        for i in range(k, len(phi)):
            end = last[i] or i == len(phi) - 1
            gamma, decay = gamma_next[i], 0 if end else gamma_next[i] * lambda_next[i]
            gain += reward[i]
            b += product * (1 - decay) * gain * phi[k]
            A += product * np.outer(phi[k], (1 - decay) * phi[k] - (gamma - decay) * phi_next[i])
            if end:
                break
            product *= decay * rho[i + 1]
    return A, b


@forms
@storages
@pytest.mark.parametrize(("size", "blocks"), [(200, 1), (200, 60), (5000, 1), (5000, 12)])
def test_wis_lstd_equals_the_papers_recursion(stream, sums, form, storage, size, blocks):
    data = stream(form, size)
    assert_solves(data.feed(WISLSTD(data.n, storage=storage), blocks).weights, *sums(data))


@forms
@storages
def test_wis_lstd_equals_the_forward_view_with_interest(stream, form, storage):
    data = stream(form)
    data["interest"] = np.random.default_rng(1).uniform(0, 3, data.size)
    weights = data.feed(WISLSTD(data.n, storage=storage), 30).weights
    assert_solves(weights, *forward_view(**data.dense()))


@forms
@pytest.mark.parametrize("endless", [False, True])
def test_ois_lstd_equals_yus_recursion(stream, form, endless):
    data = stream(form, 9000, endless=endless)
    A, b, trace = 0, 0, 0
    for phi, reward, phi_next, rho, gamma, lambda_, last in zip(
        *data.dense().values(), strict=True
    ):
        trace = trace + phi
        A, b = A + np.outer(trace, phi - rho * gamma * phi_next), b + rho * reward * trace
        trace = trace * rho * gamma * lambda_ * (not last)
    assert_solves(data.feed(OISLSTD(data.n), 7).weights, A, b)


def test_the_compiled_recursion_is_the_same_rival(stream, sums, recursions):
    data = stream()
    A, b = recursions["compiled_recursion"].py_func(**data)
    assert_allclose(np.c_[A, b], np.c_[sums(data)], atol=1e-10)


@forms
def test_weights_are_the_papers_after_every_step(stream, sums, form):
    data = stream(form, 40)
    estimator = WISLSTD(data.n)
    for k in range(data.size):
        estimator.update(**data[k])
        assert_solves(estimator.weights, *sums(data[: k + 1]))


@forms
@storages
@pytest.mark.parametrize("blocks", [1, 25])
def test_a_trace_that_never_fades_is_carried_exactly(stream, sums, form, storage, blocks):
    data = stream(form, 13_000, endless=True)
    data["rho"] = np.tile([0.8, 1.25], data.size // 2)
    data["gamma_next"][:], data["lambda_next"][:] = 1 - 1e-5, 1 - 1e-4
    assert_solves(data.feed(WISLSTD(data.n, storage=storage), blocks).weights, *sums(data))


@pytest.mark.parametrize("kind", [WISLSTD, OISLSTD])
def test_interest_is_carried_too(stream, kind):
    data = stream("mixed", 9000, endless=True)
    data["interest"] = np.random.default_rng(1).uniform(0, 3, data.size)
    never_carried = data.feed(kind(data.n, storage="sparse")).weights
    assert_allclose(data.feed(kind(data.n), 5).weights, never_carried, atol=1e-10)


def test_memory_is_flat_in_an_episode_that_never_ends(stream):
    data = stream("dense", 1000, endless=True)
    data.feed(WISLSTD(data.n))

    def peak(batches):
        tracemalloc.start()
        estimator = WISLSTD(data.n)
        for _ in range(batches):
            estimator.update_batch(**data)
        size = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return size

    assert peak(200) < 1.5 * peak(20)


@forms
@storages
def test_solves_follow_their_formulas(stream, sums, form, storage):
    data = stream(form)
    estimator, (A, b) = data.feed(WISLSTD(data.n, storage=storage)), sums(data)
    ridge, prior, unit = np.random.default_rng(2).uniform(1, 2, (3, data.n))
    assert_solves(estimator.solve(ridge, prior), A, b + ridge * prior, ridge)
    assert_solves(estimator.solve_transposed(prior, 3.0), A.T, prior, 3.0)
    assert estimator.best_constant(unit) == pytest.approx(unit @ b / (unit @ A @ unit))
    assert_solves(estimator.weights, A, b)


@forms
@storages
def test_merging_adds_the_sums(stream, sums, form, storage):
    parts = [stream(form, 700, seed) for seed in (1, 2)]
    total = WISLSTD(parts[0].n, storage=storage)
    total.merge(WISLSTD(parts[0].n))
    for part in parts:
        total.merge(part.feed(WISLSTD(part.n, storage=storage)))
    assert_solves(total.weights, *map(np.add, *map(sums, parts)))


def test_only_like_estimators_merge():
    with pytest.raises(WislstdError, match="Cannot merge"):
        WISLSTD(3).merge(OISLSTD(3))


def test_condition_is_that_of_the_last_solve():
    estimator = WISLSTD(2, ridge=0)
    estimator.update_batch([[1, 1], [0, 0.01]], 1, np.zeros((2, 2)), 1, 0, 0)
    assert estimator.condition is None
    estimator.solve()
    assert estimator.condition == pytest.approx(4e4, rel=0.01)


@storages
def test_a_singular_system_is_an_error(stream, storage):
    data = stream("indices")
    for side in ("phi", "phi_next"):  # Two tilings that each sum to 1.
        data[side] = ActiveFeatures(data[side].indices[:, :2] % 3 + [0, 3], 6)
    with pytest.raises(SolveError, match="singular"):
        data.feed(WISLSTD(6, ridge=0, storage=storage)).solve()
    with pytest.raises(SolveError, match="no data"):
        stream("indices").feed(WISLSTD(10, ridge=0, storage=storage)).solve()


def test_badly_scaled_features_are_not_called_singular():
    estimator = WISLSTD(2, ridge=0)
    estimator.update_batch(np.diag([1e-9, 1e9]), 1, np.zeros((2, 2)), 1, 0, 0)
    assert_allclose(estimator.weights, [1e9, 1e-9])


@forms
@storages
@pytest.mark.parametrize("kind", [WISLSTD, OISLSTD])
@pytest.mark.filterwarnings("error")
def test_overflow_is_an_error(stream, form, storage, kind):
    data = stream(form, 2000, endless=True)
    data["rho"][:] = 10.0
    with pytest.raises(SolveError, match="overflowed"):
        data.feed(kind(data.n, storage=storage)).solve()


@storages
def test_without_weighted_rows_the_answer_is_the_prior(stream, storage):
    data = stream("indices", 600)
    data["rho"][:] = 0
    for estimator in (WISLSTD(10), data.feed(WISLSTD(10, storage=storage))):
        assert_allclose(estimator.solve(prior=2.0), 2.0)
        with pytest.raises(SolveError):
            estimator.best_constant(1 / 3)


def test_no_constant_fits_undiscounted_rewards_that_never_end(stream):
    data = stream("indices", endless=True)
    data["gamma_next"][:] = 1
    with pytest.raises(SolveError, match="No constant"):
        data.feed(WISLSTD(10)).best_constant(1 / 3)


@pytest.mark.parametrize("ridge", [-1, np.nan, [1, 2], "big"])
def test_a_bad_ridge_is_refused(ridge):
    with pytest.raises(WislstdError, match="ridge"):
        WISLSTD(3, ridge)

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from wislstd.common.arrays import ActiveFeatures
from wislstd.common.errors import SolveError, WislstdError
from wislstd.estimators import OISLSTD, WISLSTD, iterative, sparse
from wislstd.features import TileCoding


@pytest.fixture(autouse=True)
def _always_iterate(monkeypatch):
    monkeypatch.setattr(sparse, "MAX_DIRECT", 0)
    monkeypatch.setattr(iterative, "MAX_RESCUED", 0)


def assert_agree(ours, theirs):
    assert_allclose(ours, theirs, rtol=0, atol=1e-6 * np.abs(theirs).max())


@pytest.mark.parametrize("kind", [WISLSTD, OISLSTD])
@pytest.mark.parametrize(("form", "n_binary"), [("indices", 500), ("indices", 40), ("mixed", 500)])
def test_iteration_agrees_with_the_direct_solve(stream, kind, form, n_binary):
    data = stream(form, 4000, n_binary=n_binary)  # With 40 features, some rows get summed.
    direct, iterated = (data.feed(kind(data.n, storage=way), 9) for way in ("dense", "sparse"))
    prior = np.linspace(0, 1, data.n)
    assert_agree(iterated.weights, direct.weights)
    assert_agree(iterated.solve(3.0, prior), direct.solve(3.0, prior))
    assert_agree(iterated.solve_transposed(prior), direct.solve_transposed(prior))
    assert iterated.best_constant(prior) == pytest.approx(direct.best_constant(prior))
    assert iterated.condition is None


def test_iteration_agrees_with_the_direct_solve_on_a_real_log(shared):
    log = np.load(shared / "logs" / "mountaincar-dqn.npz")
    tiles = TileCoding([-1.2, -0.07], [0.6, 0.07], tiles=12)
    rows = tiles(log["observation"]), log["reward"], tiles(log["next_observation"])
    rho, last = log["target_prob"] / log["behavior_prob"], log["terminated"] | log["truncated"]
    fits = [WISLSTD(tiles.n_features, storage=way) for way in ("sparse", "dense")]
    for fit in fits:
        fit.update_batch(*rows, rho, 0.99 * ~log["terminated"], 0.75, last)
    assert_agree(fits[0].weights, fits[1].weights)


def test_huge_weights_on_one_state_do_not_hide_the_others():
    rng = np.random.default_rng(0)
    phi, values = ActiveFeatures(np.arange(200)[:, None], 200), rng.uniform(1, 2, 200)
    estimator = WISLSTD(200, ridge=1e-9, storage="sparse")
    estimator.update_batch(phi, values, phi, np.append(1e12, rng.uniform(1, 100, 199)), 0, 0)
    assert_agree(estimator.weights, values)


def test_features_never_seen_take_the_prior_and_no_matrix(stream, sums):
    data = stream("indices")
    A, b = sums(data)
    for side in ("phi", "phi_next"):
        data[side] = ActiveFeatures(data[side].indices * 100_000, 1_000_000)
    weights = data.feed(WISLSTD(1_000_000)).solve(prior=7.0)
    assert_agree(weights[::100_000], np.linalg.solve(A + 0.1 * np.eye(10), b + 0.7))
    assert_allclose(weights[1:100_000], 7.0)


def test_sparse_memory_is_bounded_by_the_features_in_use(stream):
    data, estimator = stream("indices", 1000, n_binary=40), WISLSTD(40, storage="sparse")
    for _ in range(100):
        estimator.update_batch(**data)
        saved = estimator.state()["learned"]["sums"]
        assert not saved["rows"] or len(saved["rows"][0]) <= 50 * 40


def test_reading_weights_leaves_later_iterations_unchanged(stream):
    data = stream("indices", 2000, n_binary=300)
    read, unread = (data[:900].feed(WISLSTD(300, storage="sparse")) for _ in range(2))
    read.solve()
    assert_array_equal(data[900:].feed(read).weights, data[900:].feed(unread).weights)


def test_a_solve_that_does_not_converge_is_an_error(stream, monkeypatch):
    monkeypatch.setattr(iterative, "MAX_ITERATIONS", 2)
    with pytest.raises(SolveError, match="did not converge"):
        stream("indices", 1000, n_binary=300).feed(WISLSTD(300, storage="sparse")).solve()


def test_lu_takes_over_from_a_failed_iteration_where_it_can(stream, sums, monkeypatch):
    monkeypatch.setattr(iterative, "MAX_ITERATIONS", 20)
    monkeypatch.setattr(iterative, "MAX_RESCUED", 100)
    data = stream("indices", 1000, n_binary=100)
    estimator, (A, b) = data.feed(WISLSTD(100, storage="sparse")), sums(data)
    assert_agree(estimator.weights, np.linalg.solve(A + 0.1 * np.eye(100), b))
    assert estimator.condition > 1


def test_a_rough_solve_meets_its_tolerance_without_forming_a(stream, sums):
    data = stream("indices", 4000, n_binary=40)
    estimator, (A, b) = data.feed(WISLSTD(40, tolerance=1e-3)), sums(data)
    residual = b - (A + 0.1 * np.eye(40)) @ estimator.weights
    assert np.linalg.norm(residual) < 2e-3 * np.linalg.norm(b)  # It is set on the scaled system.
    assert estimator.state()["learned"]["sums"]["formed"] is None


def test_a_dense_matrix_that_would_exhaust_memory_is_refused_with_its_size():
    with pytest.raises(WislstdError, match="720 GB"):
        WISLSTD(150_000, storage="dense")
    with pytest.raises(WislstdError, match="720 GB"):
        WISLSTD(150_000).update(np.ones(150_000), 0, np.ones(150_000), 1, 0.9, 0.5)
    with pytest.raises(WislstdError, match="GB"):
        WISLSTD(10**12)

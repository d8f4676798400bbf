"""What every feature map promises."""

import json

import numpy as np
import pytest

from wislstd.common.archive import read_archive, write_archive
from wislstd.common.arrays import ActiveFeatures
from wislstd.common.errors import WislstdError
from wislstd.common.network import HiddenLayers, Layer
from wislstd.features import (
    Concatenation,
    FourierBasis,
    NetworkFeatures,
    OneHot,
    RandomFourier,
    SampledTiles,
    TileCoding,
    features_from_config,
)

LOW, HIGH = [0, 0, 0], [4, 4, 4]
ROWS = np.random.default_rng(0).integers(5, size=(40, 3))
LAYER = Layer(np.random.default_rng(1).normal(size=(3, 6)), np.ones(6), "tanh")
MAPS = {
    "tiles": lambda: TileCoding(LOW, HIGH, tiles=[2, 3, 4], tilings=4),
    "subsets": lambda: TileCoding(LOW, HIGH, subsets=[[0], [2, 1]]),
    "sampled": lambda: SampledTiles.covering(ROWS, np.eye(3), [1, 3], np.random.default_rng(0)),
    "fourier": lambda: FourierBasis(LOW, HIGH, order=4, coupling=2, max_features=30),
    "random": lambda: RandomFourier(LOW, HIGH, 20, seed=3),
    "network": lambda: NetworkFeatures(HiddenLayers(np.zeros(3), np.ones(3), 5.0, (LAYER,)), 2),
    "one-hot": lambda: OneHot([5, 5, 5]),
    "dense pair": lambda: Concatenation([MAPS["fourier"](), MAPS["network"]()]),
    "binary pair": lambda: Concatenation([MAPS["tiles"](), MAPS["one-hot"]()]),
    "mixed": lambda: Concatenation([MAPS["dense pair"](), MAPS["tiles"](), MAPS["subsets"]()]),
}


def dense(features):
    return features.toarray() if isinstance(features, ActiveFeatures) else features


@pytest.fixture(params=MAPS)
def features(request):
    return MAPS[request.param]()


def test_unit_weights_give_one_in_every_state(features):
    np.testing.assert_allclose(features(ROWS) @ features.unit, 1)


def test_sizes_agree(features):
    phi = dense(features(ROWS))
    assert (phi.shape, phi.dtype) == ((40, features.n_features), np.float64)
    assert features.penalty.shape == (features.n_features,)
    assert features.penalty.min() == 1
    assert dense(features(ROWS[:0])).shape == (0, features.n_features)
    assert "\n" not in str(features)


def test_a_row_does_not_depend_on_its_batch(features):
    singly = np.vstack([dense(features(row[None])) for row in ROWS])
    np.testing.assert_allclose(singly, dense(features(ROWS)), atol=1e-6)


def test_a_saved_map_gives_the_same_features(features, tmp_path):
    write_archive(tmp_path / "map.npz", "features", 1, features.config())
    loaded = features_from_config(read_archive(tmp_path / "map.npz", "features", 1))
    np.testing.assert_array_equal(dense(loaded(ROWS)), dense(features(ROWS)))
    np.testing.assert_array_equal(loaded.penalty, features.penalty)


def test_a_config_survives_plain_json(features):
    text = json.dumps(features.config(), default=np.ndarray.tolist)
    loaded = features_from_config(json.loads(text))
    np.testing.assert_array_equal(dense(loaded(ROWS)), dense(features(ROWS)))


@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf])
def test_non_finite_input_is_refused_by_position(features, value):
    with pytest.raises(WislstdError, match="row 1, column 2"):
        features([[0, 0, 0], [0, 0, value]])


@pytest.mark.parametrize("rows", [[[0, 0]], [0, 0, 0], [["a", "b", "c"]], [[0, 0, 0], [0]]])
def test_malformed_rows_are_refused(features, rows):
    with pytest.raises(WislstdError):
        features(rows)


@pytest.mark.parametrize("name", ["tiles", "fourier", "random", "network", "mixed"])
def test_far_input_gets_the_edges_features_and_is_reported(name):
    features = MAPS[name]()
    rows = [[1, 2, 4], [1, 2, 1e6], [1, 2, 1e300], [-1e6, 2, 3]]
    phi = dense(features(rows))
    np.testing.assert_allclose(phi[1], phi[2], atol=1e-6)
    assert features.clipped(rows).tolist() == [False, True, True, True]


def test_concatenation_puts_indices_before_dense_parts():
    joined = MAPS["mixed"]()(ROWS)
    parts = [dense(MAPS[name]()(ROWS)) for name in ("tiles", "subsets", "fourier", "network")]
    assert joined.indices.shape == (40, 4 + 16)
    np.testing.assert_array_equal(joined.toarray(), np.hstack(parts))


@pytest.mark.parametrize(
    "build",
    [
        lambda: TileCoding([0] * 7, [1] * 7, tiles=100),
        lambda: TileCoding([0] * 400, [1] * 400, subsets=[range(400)]),
        lambda: FourierBasis([0] * 8, [1] * 8, order=7),
        lambda: FourierBasis([0] * 400, [1] * 400, order=9),
        lambda: RandomFourier(LOW, HIGH, 10**9),
        lambda: OneHot([2] * 70),
        lambda: FourierBasis([0], [1], max_features=10_000)(np.zeros((200_000, 1))),
    ],
)
def test_a_size_that_would_exhaust_memory_is_refused(build):
    with pytest.raises(WislstdError, match=r"would need .* GB"):
        build()


@pytest.mark.parametrize(
    ("build", "cause"),
    [
        (lambda: TileCoding([0], [np.inf]), "finite"),
        (lambda: TileCoding([0], [np.finfo(np.float32).max]), "infinity"),
        (lambda: TileCoding([1], [0]), "low is above high"),
        (lambda: TileCoding([0], HIGH), "one number per column"),
        (lambda: TileCoding(LOW, HIGH, tiles=2.5), "tiles"),
        (lambda: TileCoding(LOW, HIGH, tiles=[2, 2]), "tiles"),
        (lambda: TileCoding(LOW, HIGH, tilings=0), "tilings"),
        (lambda: TileCoding(LOW, HIGH, tilings=10**9), "tilings"),
        (lambda: TileCoding(LOW, HIGH, subsets=[[0, 3]]), "subsets"),
        (lambda: TileCoding(LOW, HIGH, subsets=[0, 1]), "subsets"),
        (lambda: FourierBasis(LOW, HIGH, order=-1), "order"),
        (lambda: RandomFourier(LOW, LOW), "scale"),
        (lambda: RandomFourier(LOW, HIGH, bandwidth=np.nan), "bandwidth"),
        (lambda: Concatenation([]), "at least one"),
        (lambda: Concatenation([OneHot(2), OneHot([2, 2])]), "one width"),
        (lambda: features_from_config({"kind": "os.system"}), "Unknown features"),
        (lambda: features_from_config({"kind": "tiles"}), "damaged"),
    ],
)
def test_bad_settings_are_refused_by_name(build, cause):
    with pytest.raises(WislstdError, match=cause):
        build()

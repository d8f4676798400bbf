import numpy as np

from wislstd.features import SampledTiles

RNG = np.random.default_rng(0)


def test_rows_share_a_feature_exactly_when_they_share_a_cell():
    rows = RNG.normal(size=(3000, 3))
    tiles = SampledTiles.covering(rows, np.diag([1, 2, 3.0]), [2.0, 0.5], RNG)
    indices = tiles(rows).indices
    for t in range(2):
        cells = np.floor((rows - tiles.center) @ tiles.axes[t] + tiles.offsets[t])
        pairs = np.unique(np.c_[cells, indices[:, t]], axis=0)
        assert len(pairs) == len(np.unique(cells, axis=0)) == len(np.unique(indices[:, t]))
    assert tiles.n_features == 2 + len(np.unique(indices))


def test_cells_that_the_sample_missed_share_one_feature_in_each_tiling():
    tiles = SampledTiles.covering(RNG.normal(size=(100, 2)), np.eye(2), [1.0, 1.0, 1.0], RNG)
    far = [[50, 50], [-1e300, 7]]
    assert tiles(far).indices.tolist() == [[0, 1, 2]] * 2
    assert tiles.clipped([*far, [0, 0]]).tolist() == [True, True, False]


def test_one_per_state_tells_all_distinct_rows_apart():
    rows = RNG.integers(-3, 3, (5000, 5)) * [1, 1, 1, 10**6, 10**9]
    tiles = SampledTiles.one_per_state(rows)
    assert len(np.unique(tiles(rows).indices)) == len(np.unique(rows, axis=0))

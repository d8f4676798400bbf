import itertools

import numpy as np
import pytest

from wislstd.features import TileCoding


def test_indices_match_a_case_worked_by_hand():
    # Positions (1.6, 0.3). Offsets (0, 0), (¼, ¾), (½, ½), (¾, ¼) give cells (1, 0), (1, 1),
    # (2, 0), (2, 0) in grids of 3 × 3.
    tiles = TileCoding([0, 0], [2, 2], tiles=2, tilings=4)
    assert tiles([[1.6, 0.3]]).indices.tolist() == [[1, 9 + 4, 18 + 2, 27 + 2]]


def test_the_upper_bound_shares_its_tiles_with_points_just_below():
    tiles = TileCoding([-1.2, -0.07], [0.6, 0.07], tiles=10)
    indices = tiles([[0.6, 0.07], [0.599, 0.0699], [9, 9]]).indices
    assert (indices == indices[0]).all()
    assert (indices[0] // 11**2).tolist() == list(range(8))


@pytest.mark.parametrize(("width", "tilings"), [(2, 8), (3, 3), (6, 10), (8, 8), (17, 8)])
def test_every_column_is_resolved_to_a_tile_over_the_tilings(width, tilings):
    tiles = TileCoding([0] * width, [1] * width, tiles=3, tilings=tilings)
    for column in range(width):
        rows = np.full((500, width), 0.4)
        rows[:, column] = np.linspace(0, 1, 500)
        assert len(np.unique(tiles(rows).indices, axis=0)) == 3 * tilings


def test_a_subset_ignores_the_other_columns():
    tiles = TileCoding([0] * 3, [1] * 3, tiles=[4, 2, 9], tilings=2, subsets=[[2], [0, 1]])
    first, second = tiles([[0.1, 0.1, 0.5], [0.9, 0.9, 0.5]]).indices
    assert (first == second).tolist() == [True, True, False, False]
    assert tiles.n_features == 2 * 10 + 2 * 5 * 3


def test_eight_columns_are_tiled_in_every_pair():
    tiles = TileCoding([0] * 8, [1] * 8)
    changed = tiles(np.eye(8)).indices != tiles(np.zeros((1, 8))).indices
    assert all((one & other).any() for one, other in itertools.combinations(changed, 2))
    assert TileCoding([0] * 30, [1] * 30).n_features < 10_000


def test_millions_of_nominal_tiles_stay_in_their_own_tiling():
    tiles = TileCoding([0] * 6, [1] * 6, tiles=11)
    indices = tiles(np.random.default_rng(0).uniform(-0.2, 1.2, (1000, 6))).indices
    assert tiles.n_features == 8 * 12**6
    assert (indices // 12**6 == np.arange(8)).all()


def test_a_column_without_a_range_is_ignored():
    first, second = TileCoding([0, 3], [1, 3])([[0.5, 3], [0.5, 4]]).indices
    np.testing.assert_array_equal(first, second)

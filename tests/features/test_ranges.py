import numpy as np
import pytest

from wislstd.common.errors import WislstdError
from wislstd.features import data_ranges

ROWS = np.random.default_rng(0).uniform(-1, 1, (5000, 2))


def test_a_sample_without_outliers_gives_its_extremes():
    np.testing.assert_array_equal(data_ranges(ROWS), [ROWS.min(axis=0), ROWS.max(axis=0)])


@pytest.mark.parametrize("n", [50, 5000])
def test_an_outlier_at_most_doubles_a_range(n):
    low, high = data_ranges(np.vstack([ROWS[:n], [1e9, -1e9]]))
    assert (high - low <= 4).all()


def test_a_rare_flag_keeps_both_values():
    assert np.ravel(data_ranges(np.eye(5000, 1))).tolist() == [0, 1]


@pytest.mark.parametrize("value", [0, -3, 1e20])
def test_a_constant_column_lies_inside_its_range(value):
    low, high = data_ranges([[value]])
    assert low < value < high


def test_an_empty_sample_is_refused():
    with pytest.raises(WislstdError, match="at least one"):
        data_ranges(ROWS[:0])

import itertools

import pytest
from gymnasium import spaces

from wislstd.common.errors import WislstdError
from wislstd.features import OneHot


@pytest.mark.parametrize(
    ("space", "values"),
    [
        (spaces.Discrete(3, start=-1), [[-1, 0, 1]]),
        (spaces.MultiDiscrete([2, 3], start=[5, 0]), [[5, 6], [0, 1, 2]]),
        (
            spaces.Tuple([spaces.Discrete(2, start=1), spaces.MultiBinary(2)]),
            [[1, 2], *[[0, 1]] * 2],
        ),
    ],
)
def test_states_are_numbered_in_order(space, values):
    states = list(itertools.product(*values))
    one_hot = OneHot(space)
    assert one_hot(states).indices.ravel().tolist() == list(range(one_hot.n_features))


@pytest.mark.parametrize("value", [-1, 3, 0.5])
def test_a_value_outside_the_space_is_refused(value):
    with pytest.raises(WislstdError, match="whole number from 0 to 2"):
        OneHot(3)([[value]])


def test_a_box_is_refused():
    with pytest.raises(WislstdError, match="discrete space"):
        OneHot(spaces.Box(0, 1))

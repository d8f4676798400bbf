import gymnasium as gym
import pytest
from gymnasium.utils.env_checker import check_env

from wislstd.common.errors import WislstdError
from wislstd.envs import RandomWalk


def test_gymnasiums_checker_passes():
    check_env(gym.make("wislstd/RandomWalk-v0").unwrapped)


@pytest.mark.parametrize(("action", "states", "pay"), [(0, [2, 1, 0], 0), (1, [4, 5, 6], 1)])
def test_only_the_right_end_pays(action, states, pay):
    env = gym.make("wislstd/RandomWalk-v0", size=5)
    assert env.reset()[0] == env.unwrapped.initial_state_distrib.argmax() == 3
    steps = [env.step(action)[:3] for _ in states]
    assert steps == list(zip(states, [0, 0, pay], [False, False, True], strict=True))
    assert env.unwrapped.P[states[-1]][1 - action] == [(1, states[-1], 0, True)]


def test_features_are_zero_at_the_ends():
    walk = RandomWalk(3)
    assert walk.binary_features().tolist() == [[0, 0], [0, 1], [1, 0], [1, 1], [0, 0]]
    assert walk.tabular_features().tolist() == [[0, 0, 0], [1, 0, 0], [0, 1, 0], [0, 0, 1], [0] * 3]


@pytest.mark.parametrize("size", [0, 4, -1, 3.0])
def test_a_walk_without_a_middle_is_refused(size):
    with pytest.raises(WislstdError, match="odd"):
        RandomWalk(size)

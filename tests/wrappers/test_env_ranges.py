import random
import threading

import gymnasium as gym
import numpy as np
import pytest

from wislstd.common.errors import WislstdError
from wislstd.wrappers import env_ranges


class Drift(gym.Env):
    """A slow walk along a corridor, and a reading within ±1 from the global generators."""

    action_space = gym.spaces.Discrete(2)

    def __init__(self, reading_bound):
        high = np.array([300, reading_bound], np.float32)
        self.observation_space = gym.spaces.Box(-high, high)
        self.position = 0

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.position = 0
        return np.zeros(2, np.float32), {}

    def step(self, action):
        self.position += 2 * action - 1
        reading = np.random.random() - random.random()  # noqa: NPY002
        return np.float32([self.position, reading]), 0.0, False, self.np_random.random() < 0.05, {}


@pytest.mark.parametrize("env_id", ["MountainCar-v0", "Acrobot-v1", "Pendulum-v1"])
def test_modest_declared_bounds_are_kept(env_id):
    env = gym.make(env_id)
    space = env.observation_space
    np.testing.assert_array_equal(env_ranges(env), [space.low, space.high])


@pytest.mark.parametrize("bound", [np.inf, np.finfo(np.float32).max, 1e4])
def test_placeholders_are_replaced_and_unreached_bounds_are_kept(bound):
    low, high = env_ranges(Drift(bound))
    assert (low[0], high[0]) == (-300, 300)
    assert -2 <= low[1] <= -1
    assert 1 <= high[1] <= 2


@pytest.mark.parametrize("mode", [None, "sync", "async", "vector_entry_point"])
def test_cartpoles_ranges_hold_every_live_state_and_stop_near_the_fall(mode):
    env = gym.make_vec("CartPole-v1", 2, mode) if mode else gym.make("CartPole-v1")
    low, high = env_ranges(env)
    env.close()
    for side in (-low, high):
        assert side[0] >= 2.4  # Random play never gets this far, but a trained agent may.
        assert np.radians(12) < side[2] < 0.3
        assert 2 < side[1] < 10


def test_the_pilot_is_repeatable_and_leaves_a_running_episode_alone():
    env, twin = gym.make("CartPole-v1"), gym.make("CartPole-v1")
    for one in (env, twin):
        one.reset(seed=3)
        one.action_space.seed(3)
    np.testing.assert_array_equal(env_ranges(env), env_ranges(gym.make("CartPole-v1")))
    np.testing.assert_equal(*([e.step(e.action_space.sample()), e.reset()] for e in (env, twin)))


def test_the_pilot_leaves_the_global_generators_alone():
    before = random.getstate(), np.random.get_state()  # noqa: NPY002
    env_ranges(Drift(np.inf))
    np.testing.assert_equal((random.getstate(), np.random.get_state()), before)  # noqa: NPY002


def test_an_environment_that_cannot_be_copied_keeps_its_generator(caplog):
    env = Drift(np.inf)
    env.lock = threading.Lock()
    env.reset(seed=5)
    assert np.isfinite(env_ranges(env)).all()
    assert env.np_random.random() == np.random.default_rng(5).random()
    assert "cannot be copied" in caplog.text


def test_given_ranges_win_and_are_checked():
    env = gym.make("MountainCar-v0")
    np.testing.assert_allclose(env_ranges(env, low=-3), [[-3, -3], [0.6, 0.07]])
    with pytest.raises(WislstdError, match="one number or 2"):
        env_ranges(env, high=[1, 2, 3])

"""SB3's replay buffers, against the steps that its own training loop took."""

import pickle
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from stable_baselines3 import DQN, PPO, SAC
from stable_baselines3.common.vec_env import DummyVecEnv, VecNormalize

from wislstd import WislstdError
from wislstd.common.spaces import to_rows
from wislstd.experience import Transitions, read_log

NO_LEARNING = {"learning_starts": 10**6, "seed": 0}


def pendulum():
    return gym.make("Pendulum-v1", max_episode_steps=20)


def dict_pole():
    env = gym.make("CartPole-v1", max_episode_steps=20)
    half = spaces.Box(-np.inf, np.inf, (2,))
    space = spaces.Dict([("pole", half), ("cart", half)])
    return gym.wrappers.TransformObservation(env, lambda x: {"cart": x[:2], "pole": x[2:]}, space)


@pytest.fixture
def trained(witness):
    def train(algorithm, make, count, steps, wrap=lambda envs: envs, **settings):
        envs = DummyVecEnv([lambda: witness(make())] * count)
        policy = "MultiInputPolicy" if make is dict_pole else "MlpPolicy"
        model = algorithm(policy, wrap(envs), **NO_LEARNING, **settings)
        for each in steps:
            model.learn(each)
        return model, [env.steps for env in envs.envs]

    return train


def read(log):
    return Transitions.join(list(read_log(log, behavior_optional=True)))


def assert_happened(found, steps, space, tolerance=0.0):
    seen, action, reward, following, terminated, _, _ = map(list, zip(*steps, strict=True))
    np.testing.assert_array_equal(found.observation, to_rows(space, seen))
    np.testing.assert_allclose(found.next_observation, to_rows(space, following), 0, tolerance)
    np.testing.assert_array_equal(found.action, action)
    np.testing.assert_array_equal(found.reward, np.float32(reward))
    np.testing.assert_array_equal(found.terminated, terminated)


def test_a_wrapped_sac_buffer_of_four_environments(trained, tmp_path):
    model, steps = trained(SAC, pendulum, 4, [300], buffer_size=200)
    model.save_replay_buffer(tmp_path / "buffer.pkl")
    kept = [step for env in steps for step in env[-50:]]
    for found in map(read, (tmp_path / "buffer.pkl", model.replay_buffer)):
        assert_happened(found, kept, model.observation_space)
        assert found.step.tolist() == [*[-1] * 15, *range(20), *range(15)] * 4
        assert np.flatnonzero(found.start[:50]).tolist() == [15, 35]
        assert np.flatnonzero(found.truncated[:50]).tolist() == [14, 34, 49]
        assert np.isnan(found.behavior_prob).all()


def test_a_dqn_buffer_of_dicts_from_two_calls_of_learn(trained, tmp_path):
    model, steps = trained(DQN, dict_pole, 2, [104, 104], buffer_size=1000)
    model.save_replay_buffer(tmp_path / "buffer.pkl")
    found, real = read(tmp_path / "buffer.pkl"), steps[0] + steps[1]
    assert_happened(found, real, model.observation_space)
    assert found.last[:-1].tolist() == [step[-1] == 0 for step in real[1:]]


def test_a_buffer_under_vecnormalize_is_raw(trained):
    model, (steps,) = trained(SAC, pendulum, 1, [60], VecNormalize, buffer_size=100)
    assert_happened(read(model.replay_buffer), steps, model.observation_space, 1e-5)


def test_a_buffer_that_saves_memory_loses_only_the_rows_at_its_time_limit(trained):
    settings = {"replay_buffer_kwargs": {"handle_timeout_termination": False}, "buffer_size": 200}
    model, steps = trained(SAC, pendulum, 2, [300], optimize_memory_usage=True, **settings)
    kept = [step for env in steps for step in env[-99:] if step[-1] != 19]
    found = read(model.replay_buffer)
    assert_happened(found, kept, model.observation_space)
    assert found.shortened.tolist() == [step[-1] == 18 for step in kept]


def test_code_in_a_buffers_pickle_is_not_run(trained, tmp_path):
    class Marker:
        def __reduce__(self):
            return Path.touch, (tmp_path / "marker",)

    model, _ = trained(SAC, pendulum, 1, [30], buffer_size=100)
    model.replay_buffer.extra = Marker()
    model.save_replay_buffer(path := tmp_path / "buffer.pkl")
    assert len(read(path)) == 30
    assert not (tmp_path / "marker").exists()
    pickle.loads(path.read_bytes())
    assert (tmp_path / "marker").exists()


def test_buffers_without_transitions_are_refused(trained):
    with pytest.raises(WislstdError, match="no transitions"):
        read(trained(SAC, pendulum, 1, [], buffer_size=10)[0].replay_buffer)
    with pytest.raises(WislstdError, match="rollout buffer"):
        read(PPO("MlpPolicy", pendulum()).rollout_buffer)


def test_the_command_learns_from_a_buffer(command, lake, lake_file, tmp_path):
    model = DQN("MlpPolicy", "FrozenLake-v1", **NO_LEARNING)
    rng, model.learning_starts = np.random.default_rng(0), 0
    model.train = lambda **_: None
    model.predict = lambda seen, **_: (
        np.array([lake.BEST[seen[0]] if rng.random() < 0.8 else rng.integers(4)]),
        None,
    )
    model.learn(6000).save_replay_buffer(log := tmp_path / "replay_buffer.pkl")
    arguments = "--log", log, "--target", lake_file, "--estimate-behavior"
    low, high = command("train", *arguments, out=tmp_path / "run")["interval"]
    assert low < lake.values()[0] < high < low + 0.4

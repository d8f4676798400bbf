"""The policy that was trained, or a refusal: lost statistics, and the wrong environment."""

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from stable_baselines3 import A2C, DQN, SAC
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import DummyVecEnv, VecNormalize

from wislstd import WislstdError
from wislstd.agents.problem import Problem
from wislstd.experience import EnvSource
from wislstd.policies import describe, fingerprint, load_policy, training_env_id


def off_policy(algorithm, env):
    settings = {"learning_starts": 100, "train_freq": 20, "batch_size": 32, "buffer_size": 1000}
    return algorithm("MlpPolicy", env, policy_kwargs={"net_arch": [8]}, seed=0, **settings)


@pytest.fixture(scope="module")
def pendulum():
    return EnvSource("Pendulum-v1")


@pytest.fixture(scope="module")
def checkpoints(tmp_path_factory):
    """SACs, raw and normalised, saved without statistics at episodes' ends and in between."""
    folder = tmp_path_factory.mktemp("checkpoints")
    for kind, wrap in (("raw", lambda envs: envs), ("normalized", VecNormalize)):
        model = off_policy(SAC, wrap(make_vec_env("Pendulum-v1", seed=0)))
        (folder / kind).mkdir()
        for number in range(8):
            model.learn(100, reset_num_timesteps=False).save(folder / kind / f"{number}.zip")
    model.env.save(folder / "statistics.pkl")
    return folder


def beside(model, statistics, name, folder):
    (folder / name).write_bytes(statistics.read_bytes())
    (path := folder / "model.zip").write_bytes(model.read_bytes())
    return path


@pytest.mark.parametrize("number", range(8))
def test_lost_statistics_are_refused_and_raw_models_are_not(checkpoints, pendulum, number):
    with pytest.raises(WislstdError, match="trained with VecNormalize"):
        Problem.load(pendulum, checkpoints / f"normalized/{number}.zip")
    assert Problem.load(pendulum, checkpoints / f"raw/{number}.zip").doubts(np.empty((0, 3))) == []


def test_a_logs_observations_show_lost_statistics(checkpoints, rng):
    angle, speed = rng.uniform(-np.pi, np.pi, 2000), rng.uniform(-6, 6, 2000)
    rows, doubted = np.column_stack([np.cos(angle), np.sin(angle), speed]).astype("f4"), 0
    for number in range(8):
        assert Problem.load(None, checkpoints / f"raw/{number}.zip").doubts(rows) == []
        try:
            (cause,) = Problem.load(None, checkpoints / f"normalized/{number}.zip").doubts(rows)
            doubted += 1
        except WislstdError as error:
            cause = str(error)
        assert "trained with VecNormalize" in cause
    assert doubted


def test_a_model_loaded_into_another_environment_is_judged_as_its_file(checkpoints, pendulum):
    raw = gym.make("Pendulum-v1")
    for env in (raw, VecNormalize(DummyVecEnv([lambda: raw]))):
        with pytest.raises(WislstdError, match="trained with VecNormalize"):
            Problem.load(pendulum, SAC.load(checkpoints / "normalized/7.zip", env=env))
    problem = Problem.load(pendulum, SAC.load(checkpoints / "raw/7.zip", env=raw))
    assert "raw observations" in describe(problem.target)


def test_statistics_under_another_name_are_used_or_named(checkpoints, tmp_path):
    statistics = checkpoints / "statistics.pkl"
    path = beside(checkpoints / "normalized/7.zip", statistics, "env.pkl", tmp_path)
    assert fingerprint(load_policy(path)) == fingerprint(load_policy(path, vecnormalize=statistics))
    with pytest.raises(WislstdError, match=r"may be .*env\.pkl"):
        load_policy(beside(checkpoints / "normalized/4.zip", statistics, "env.pkl", tmp_path))


def test_statistics_beside_a_model_are_used_only_if_it_was_normalized(checkpoints, tmp_path):
    for kind, inputs in (("raw", "raw observations"), ("normalized", "VecNormalize")):
        for number in range(2, 8):
            model, statistics = checkpoints / f"{kind}/{number}.zip", checkpoints / "statistics.pkl"
            path = beside(model, statistics, "vecnormalize.pkl", tmp_path)
            assert inputs in describe(load_policy(path))


@pytest.mark.parametrize("algorithm", [A2C, DQN])
def test_a_model_trained_under_normalize_observation_needs_that_wrapper(algorithm, tmp_path):
    env = gym.wrappers.NormalizeObservation(gym.make("CartPole-v1"))
    model = off_policy(DQN, env) if algorithm is DQN else A2C("MlpPolicy", env, n_steps=50, seed=0)
    model.learn(400).save(path := tmp_path / "model.zip")
    for target in (model, path):
        with pytest.raises(WislstdError, match="Normalize"):
            Problem.load("CartPole-v1", target)
    env.update_running_mean = False
    assert Problem.load(env, path).trial_doubts == ()


class Wages(gym.Env):
    observation_space, action_space = spaces.Discrete(1), spaces.Discrete(2)

    def __init__(self, wage):
        self.wage = wage

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return 0, {}

    def step(self, action):
        return 0, self.wage + self.np_random.normal(), False, False, {}


def test_returns_far_below_those_of_training_are_a_doubt(tmp_path):
    def paying(wage):
        return gym.wrappers.TimeLimit(Wages(wage), 10)

    A2C("MlpPolicy", paying(5), n_steps=100, seed=0).learn(200).save(path := tmp_path / "model.zip")
    rows = np.zeros((5, 1))
    assert Problem.load(paying(5), path).doubts(rows) == []
    (doubt,) = Problem.load(paying(1), path).doubts(rows)
    assert "its last 20 in training earned" in doubt
    assert Problem.load(paying(1), path, vecnormalize="none").doubts(rows) == []
    logged = Problem.load(None, path)
    assert (logged.doubts(rows, [48, 51]), len(logged.doubts(rows, [8, 11]))) == ([], 1)


@pytest.mark.slow
def test_no_zoo_agent_is_doubted(shared):
    for folder in (shared / "zoo").glob("*/*_1"):
        assert Problem.load(training_env_id(folder), folder).trial_doubts == (), folder

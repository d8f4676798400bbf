import csv
import json

import gymnasium as gym
import pytest
import torch
from stable_baselines3 import DQN, PPO, SAC
from stable_baselines3.common.callbacks import EvalCallback
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.logger import configure
from stable_baselines3.common.vec_env import VecNormalize

from wislstd import EvaluationCallback, WislstdError

LAKE = "FrozenLake-v1"
OFF_POLICY = {"buffer_size": 500, "learning_starts": 50, "batch_size": 8, "train_freq": 8}


def lake_model(**settings):
    return PPO("MlpPolicy", LAKE, n_steps=64, n_epochs=1, seed=0, **settings)


@pytest.mark.parametrize(
    ("algorithm", "env", "settings"),
    [
        (PPO, "Pendulum-v1", {"n_steps": 32, "n_epochs": 1, "use_sde": True}),
        (DQN, "CartPole-v1", OFF_POLICY),
        (SAC, "Pendulum-v1", {**OFF_POLICY, "use_sde": True}),
    ],
    ids=["PPO", "DQN", "SAC"],
)
def test_training_is_bit_for_bit_the_same(algorithm, env, settings):
    def trained(callback):
        envs = VecNormalize(make_vec_env(env, 2, seed=0))
        model = algorithm("MlpPolicy", envs, policy_kwargs={"net_arch": [8]}, seed=0, **settings)
        model.learn(256, callback=callback)
        return [*model.policy.state_dict().values(), torch.tensor(envs.obs_rms.mean)]

    callback = EvaluationCallback(env, eval_freq=100, steps=600, stochastic=True)
    assert all(map(torch.equal, trained(None), trained(callback)))
    assert list(callback.results) == [100, 200]


def test_it_writes_to_the_models_own_run_at_its_gamma(curves, tmp_path):
    callback = EvaluationCallback(LAKE, eval_freq=64, steps=3000, truth=True, stochastic=True)
    lake_model(gamma=0.9, tensorboard_log=tmp_path).learn(128, callback=callback)
    (run,) = tmp_path.iterdir()
    points, results = curves(run), callback.results
    assert "train/loss" in points
    assert points["wislstd/start_value"] == [
        (step, pytest.approx(results[step].start_value)) for step in (64, 128)
    ]
    assert points["wislstd/truth"][0][1] == pytest.approx(results[64].truth["start_value"])
    assert results[64].settings["gamma"] == 0.9


def test_other_log_formats_get_rows_of_their_own_and_lose_none(tmp_path, capsys):
    def rows(folder, callback):
        model = lake_model()
        model.set_logger(configure(str(folder), ["stdout", "csv", "json"]))
        model.learn(192, callback=callback).logger.close()
        lines = (folder / "progress.json").read_text().splitlines()
        return list(map(json.loads, lines))

    plain = rows(tmp_path / "plain", None)
    both = rows(tmp_path / "both", EvaluationCallback(LAKE, eval_freq=100, steps=500))
    assert [row.keys() for row in both if "wislstd/low" not in row] == [row.keys() for row in plain]
    table = csv.DictReader((tmp_path / "both/progress.csv").read_text().splitlines())
    assert [row["time/total_timesteps"] for row in table if row["wislstd/low"]] == ["100"]
    assert "start_value" in capsys.readouterr().out


def test_a_policy_without_a_value_does_not_stop_training(caplog):
    model = PPO("MlpPolicy", "Pendulum-v1", n_steps=64, n_epochs=1, gamma=1.0)
    endless = EvaluationCallback(
        "Pendulum-v1", eval_freq=50, steps=400, env_kwargs={"max_episode_steps": -1}
    )
    model.learn(64, callback=endless)
    assert model.num_timesteps == 64
    assert "No estimate at step 50" in caplog.text


def test_as_another_callbacks_child_it_keeps_its_environments_arguments():
    ours = EvaluationCallback(LAKE, eval_freq=1, steps=500, env_kwargs={"is_slippery": False})
    parent = EvalCallback(make_vec_env(LAKE), ours, n_eval_episodes=1, eval_freq=64, verbose=0)
    lake_model().learn(64, callback=parent)
    assert ours.results[64].settings["env_kwargs"]["is_slippery"] is False


def test_wrong_arguments_are_refused_before_training():
    model = PPO("MlpPolicy", env := gym.make(LAKE))
    for callback, message in [
        (EvaluationCallback(env), "of its own"),
        (EvaluationCallback(LAKE, features="pixels"), "Unknown features"),
        (EvaluationCallback("CartPole-v1"), "observation space"),
    ]:
        with pytest.raises(WislstdError, match=message):
            model.learn(100, callback=callback)
        assert model.num_timesteps == 0

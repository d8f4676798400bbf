import shutil
import zipfile
from importlib.resources import files

import gymnasium
import pytest
import torch
from gymnasium import spaces
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from wislstd.common.errors import WislstdError
from wislstd.policies import describe, fingerprint, load_policy, training_env_id
from wislstd.scripts.train_target import Options, run
from wislstd.studies.train_target import ALGORITHMS, train_target

SHORT = {
    "ars": {"n_delta": 2, "n_top": 1},
    **{name: {"n_steps": 16, "batch_size": 16} for name in ("ppo", "trpo", "maskableppo")},
    "a2c": {},
}


@pytest.fixture
def env_id(noise_env):
    gymnasium.register("Noise-v0", noise_env)
    yield "Noise-v0"
    del gymnasium.registry["Noise-v0"]


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_every_algorithm_trains_and_loads_with_its_statistics(algorithm, env_id, tmp_path):
    discrete = algorithm in ("dqn", "qrdqn", "maskableppo")
    short = SHORT.get(algorithm, {"buffer_size": 20, "learning_starts": 12, "batch_size": 4})
    path = train_target(
        env_id,
        tmp_path / "out",
        algorithm=algorithm,
        steps=16,
        normalize=True,
        hyperparameters=short | {"policy_kwargs": {"net_arch": [8]}},
        env_kwargs={"action_space": spaces.Discrete(3)} if discrete else {},
    )
    description = describe(load_policy(tmp_path / "out"))
    assert description.lower().replace("-", "").startswith(algorithm)
    assert "VecNormalize" in description
    assert EventAccumulator(str(tmp_path / "out")).Reload().Tags()["scalars"]
    with pytest.raises(WislstdError, match="statistics were not found"):
        load_policy(shutil.copy(path, tmp_path))


def test_the_command_repeats_itself_and_overwrites_nothing(tmp_path):
    def train(name):
        run(Options(env="CartPole-v1", algorithm="a2c", steps=20, out=tmp_path / name))
        return fingerprint(load_policy(tmp_path / name))

    before = torch.get_rng_state()
    assert train("a") == train("b")
    assert torch.equal(torch.get_rng_state(), before)
    assert training_env_id(tmp_path / "a") == "CartPole-v1"
    with pytest.raises(WislstdError, match="already exists"):
        train("a")


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"algorithm": "sarsa"}, "Unknown algorithm"),
        ({"algorithm": "sac"}, "Cannot set up"),
        ({"env": "Absent-v0"}, "Cannot make"),
        ({"hyperparameters": "[1]"}, "JSON object"),
        ({"hyperparameters": '{"speed": 1}'}, "speed"),
        ({"steps": 0}, "steps"),
    ],
)
def test_bad_options_are_refused_before_anything_is_written(settings, cause, tmp_path):
    with pytest.raises(WislstdError, match=cause):
        run(Options(**{"env": "CartPole-v1", "out": tmp_path / "out"} | settings))
    assert not (tmp_path / "out").exists()


def test_the_demo_target_reaches_the_goal(rng):
    path = files("wislstd.scripts") / "demo_target.zip"
    policy, env = load_policy(path), gymnasium.make("MountainCar-v0")
    for seed in range(20):
        observation, terminated, truncated = env.reset(seed=seed)[0], False, False
        while not (terminated or truncated):
            action = policy.distribution(observation[None]).sample(rng)[0]
            observation, _, terminated, truncated, _ = env.step(action)
        assert terminated
    assert b"site-packages" not in zipfile.ZipFile(path).read("data")

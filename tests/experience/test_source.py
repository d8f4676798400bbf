import json
import pickle
import threading
from contextlib import closing
from functools import partial

import cloudpickle
import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.envs.classic_control import CartPoleEnv

from wislstd.common.errors import WislstdError
from wislstd.experience import EnvSource
from wislstd.wrappers import TileCodingObservation


def trajectory(env, steps=20):
    env.action_space.seed(0)
    actions = [env.action_space.sample() for _ in range(steps)]
    rows = [np.append(env.reset(seed=5)[0], 0)]
    for action in actions:
        observation, reward, terminated, *_ = env.step(action)
        rows.append(np.append(observation, reward))
        if terminated:
            env.reset()
    return np.array(rows)


def copied_trajectory(source):
    with source.copies(1) as (env,):
        return trajectory(env)


def sent(source):
    return pickle.loads(cloudpickle.dumps(source))


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("Taxi-v3", "Taxi-v4"),
        ("CliffWalking-v0", "CliffWalking-v1"),
        ("Humanoid-v3", "Humanoid-v4"),
    ],
)
def test_a_retired_id_is_mapped_with_a_notice(old, new, caplog):
    assert EnvSource(old).recipe["id"] == new
    assert f"{old} is retired" in caplog.text


@pytest.mark.parametrize(
    ("env", "kwargs", "cause"),
    [
        ("Nowhere-v0", None, "Cannot make Nowhere-v0"),
        ("CartPole-v9", None, "Cannot make"),
        ("not an id", None, "not an environment id"),
        ("no_such_module:Thing-v0", None, "no_such_module"),
        ("CartPole-v1", {"colour": 1}, "colour"),
        ("CartPole-v1", {"render_mode": "human"}, "render_mode"),
        (3, None, "Expected a Gymnasium environment"),
        (CartPoleEnv(), {"a": 1}, "not an instance"),
    ],
)
def test_what_is_no_usable_environment_is_refused_in_one_line(env, kwargs, cause):
    with pytest.raises(WislstdError, match=cause) as refusal:
        EnvSource(env, kwargs)
    assert "\n" not in str(refusal.value)


def test_a_module_id_registers_the_users_environment(tmp_path, monkeypatch):
    (tmp_path / "my_poles.py").write_text(
        "import gymnasium\nfrom gymnasium.envs.classic_control import CartPoleEnv\n"
        "class Pole(CartPoleEnv): pass\n"
        "gymnasium.register('MyPole-v0', entry_point=Pole, max_episode_steps=7)\n"
    )
    monkeypatch.syspath_prepend(tmp_path)
    source = EnvSource("my_poles:MyPole-v0")
    assert (source.recipe["id"], source.time_limit) == ("my_poles:MyPole-v0", 7)
    assert not source.cacheable  # Its code can change under the same name.


@pytest.mark.parametrize(
    "env_id", ["CartPole-v1", "FrozenLake-v1", "LunarLander-v3", "wislstd/RandomWalk-v0"]
)
def test_ids_instances_and_recipes_give_the_same_environment(env_id):
    source = EnvSource(env_id)
    recipe = json.loads(json.dumps(EnvSource(gym.make(env_id)).recipe))
    assert EnvSource(recipe["id"], recipe["kwargs"]).fingerprint == source.fingerprint
    assert source.cacheable
    np.testing.assert_array_equal(copied_trajectory(sent(source)), trajectory(gym.make(env_id)))


def test_the_fingerprint_tells_settings_apart():
    settings = [{}, {"g": 9.0}, {"max_episode_steps": 50}, {"max_episode_steps": -1}]
    sources = [EnvSource("Pendulum-v1", kwargs) for kwargs in settings]
    assert len({source.fingerprint for source in sources}) == 4
    assert [source.time_limit for source in sources] == [200, 200, 50, None]
    assert [source.recipe["kwargs"] for source in sources] == settings


def test_a_random_map_is_pinned():
    source = EnvSource("FrozenLake-v1", {"map_name": None})
    with source.copies(2) as envs, EnvSource(*source.recipe.values()).copies(1) as rebuilt:
        assert len({env.desc.tobytes() for env in envs + rebuilt}) == 1


@pytest.mark.parametrize(
    ("env_id", "attribute", "value"),
    [
        ("CartPole-v1", "gravity", 3.0),
        ("MountainCar-v0", "goal_position", 0.55),  # No short trajectory shows this one.
        ("LunarLander-v3", "wind_power", 1.0),
        ("Hopper-v5", "_healthy_reward", 5.0),
    ],
)
def test_an_instance_changed_after_make_is_not_rebuilt_from_its_spec(env_id, attribute, value):
    env = gym.make(env_id)
    setattr(env.unwrapped, attribute, value)
    source = EnvSource(env)
    assert source.recipe is None
    assert not source.cacheable
    with sent(source).copies(2) if source.max_copies > 1 else source.copies(2) as envs:
        assert {getattr(copy.unwrapped, attribute) for copy in envs} == {value}


def test_a_changed_mujoco_model_reaches_workers():
    env = gym.make("Hopper-v5")
    env.unwrapped.model.opt.gravity[2] = -2.0
    source = EnvSource(env)
    assert source.recipe is None
    np.testing.assert_array_equal(copied_trajectory(sent(source)), trajectory(env))


@pytest.mark.parametrize("env_id", ["CartPole-v1", "Hopper-v5"])
def test_the_users_instance_goes_on_as_if_untouched(env_id):
    env, twin = gym.make(env_id), gym.make(env_id)
    env.reset(seed=3), twin.reset(seed=3)
    description, action = str(env), env.action_space.sample()
    copied_trajectory(EnvSource(env))
    assert str(env) == description
    np.testing.assert_array_equal(env.step(action)[0], twin.step(action)[0])
    np.testing.assert_array_equal(env.reset()[0], twin.reset()[0])


@pytest.mark.parametrize("env_id", ["CartPole-v1", "LunarLander-v3"])
def test_wrappers_are_kept_apart_from_the_time_limit(env_id):
    def make(**kwargs):
        return gym.wrappers.TransformReward(gym.make(env_id, **kwargs), lambda reward: 2 * reward)

    source = EnvSource(make(max_episode_steps=2))
    assert (source.time_limit, source.recipe, source.cacheable) == (2, None, False)
    np.testing.assert_array_equal(copied_trajectory(sent(source)), trajectory(make()))
    with source.copies(2) as (env, _):
        env.reset(seed=0)
        assert not any(env.step(0)[3] for _ in range(4))


def test_a_wrapper_that_closes_over_its_environment_is_not_cloned():
    def make():
        env = gym.make("CartPole-v1")
        return gym.wrappers.TransformReward(env, lambda _: env.unwrapped.state[0])

    for given, copies in ((make, 64), (make(), 1)):
        source = EnvSource(given)
        assert source.max_copies == copies
        np.testing.assert_array_equal(copied_trajectory(source), trajectory(make()))


def test_copies_that_share_state_are_not_used_together():
    class Shared(CartPoleEnv):
        buffer = np.zeros(4, np.float32)

        def reset(self, **kwargs):
            self.buffer[:] = super().reset(**kwargs)[0]
            return self.buffer, {}

    assert EnvSource(Shared).max_copies == 1


def test_an_unseeded_generator_is_not_repeated_by_every_copy():
    class Unseeded(CartPoleEnv):
        def __init__(self):
            super().__init__()
            self.rng = np.random.default_rng()

        def reset(self, **kwargs):
            super().reset(**kwargs)
            self.state = self.rng.uniform(-0.05, 0.05, 4)
            return self.state.astype(np.float32), {}

    with EnvSource(Unseeded).copies(5) as envs:
        assert len({env.reset(seed=0)[0].tobytes() for env in envs}) == 5


def test_an_instance_that_cannot_be_copied_serves_alone(caplog):
    env = CartPoleEnv()
    env.lock = threading.Lock()
    with EnvSource(env).copies(8) as envs:
        assert envs == [env]
    assert "No copy" in caplog.text


def test_a_feature_wrapper_gives_its_map_and_is_looked_under():
    env = TileCodingObservation(gym.make("MountainCar-v0"))
    source = EnvSource(gym.wrappers.RecordEpisodeStatistics(env))
    assert source.feature_map is env.feature_map
    assert source.observation_space.shape == (2,)
    assert source.fingerprint == EnvSource("MountainCar-v0").fingerprint
    with pytest.raises(WislstdError, match="TransformObservation changes the features"):
        EnvSource(gym.wrappers.TransformObservation(env, np.negative, None))


@pytest.mark.parametrize("name", ["NormalizeObservation", "NormalizeReward"])
def test_wrappers_that_give_states_no_fixed_value_are_refused_by_name(name):
    with pytest.raises(WislstdError, match=name):
        EnvSource(getattr(gym.wrappers, name)(gym.make("CartPole-v1")))


def test_frozen_statistics_are_kept():
    env = gym.wrappers.NormalizeObservation(gym.make("CartPole-v1"))
    trajectory(env)
    env.update_running_mean = False
    np.testing.assert_array_equal(copied_trajectory(EnvSource(env)), trajectory(env))


def test_images_are_refused():
    env = CartPoleEnv()
    env.observation_space = spaces.Dict(camera=spaces.Box(0, 255, (8, 8, 3), np.uint8))
    with pytest.raises(WislstdError, match="image observations"):
        EnvSource(env)


@pytest.mark.parametrize("mode", ["sync", "vector_entry_point"])
def test_a_vector_environment_gives_its_single_environment(mode):
    envs = gym.make_vec("CartPole-v1", 3, mode, sutton_barto_reward=True)
    expected = EnvSource("CartPole-v1", {"sutton_barto_reward": True})
    assert EnvSource(envs).fingerprint == expected.fingerprint


def test_environments_in_other_processes_are_made_again_only_if_they_are_plain():
    from stable_baselines3.common.env_util import make_vec_env
    from stable_baselines3.common.vec_env import SubprocVecEnv

    def source(**options):
        forked = {"vec_env_cls": SubprocVecEnv, "vec_env_kwargs": {"start_method": "fork"}}
        with closing(
            make_vec_env(partial(gym.make, "Pendulum-v1", g=3), **forked, **options)
        ) as envs:
            return EnvSource(envs)

    assert source().fingerprint == EnvSource("Pendulum-v1", {"g": 3}).fingerprint
    with pytest.raises(WislstdError, match="other processes"):
        source(wrapper_class=lambda env: gym.wrappers.TransformReward(env, lambda r: 2 * r))


def test_an_sb3_vector_environment_works_unless_it_normalizes():
    from stable_baselines3.common.env_util import make_vec_env
    from stable_baselines3.common.vec_env import VecNormalize

    envs = make_vec_env(lambda: gym.make("CartPole-v1"), 2)
    assert EnvSource(envs).fingerprint == EnvSource("CartPole-v1").fingerprint
    with pytest.raises(WislstdError, match="VecNormalize"):
        EnvSource(VecNormalize(envs))

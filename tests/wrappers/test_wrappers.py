import gymnasium as gym
import numpy as np
import pytest
from gymnasium.envs.registration import EnvSpec
from gymnasium.utils.env_checker import check_env
from gymnasium.vector import AutoresetMode

from wislstd import wrappers
from wislstd.common.errors import WislstdError
from wislstd.features import Concatenation, OneHot, RandomFourier, TileCoding

MIXED = Concatenation([RandomFourier([0, 0], [1, 0.1], 8), TileCoding([-1, -1], [1, 1], 2)])
CASES = [
    ("TileCodingObservation", "MountainCar-v0", {"tiles": np.array([4, 6])}),
    ("TileCodingObservation", "CartPole-v1", {"tiles": 2, "subsets": [(0, 1), (2, 3)]}),
    ("FourierObservation", "CartPole-v1", {"order": 2}),
    ("RandomFourierObservation", "Acrobot-v1", {"n_features": 32, "seed": 4}),
    ("OneHotObservation", "FrozenLake-v1", {}),
    ("OneHotObservation", "Blackjack-v1", {}),
    ("FeatureObservation", "MountainCar-v0", {"features": MIXED}),
]
every_wrapper = pytest.mark.parametrize(("name", "env_id", "settings"), CASES)


@every_wrapper
@pytest.mark.filterwarnings("ignore:.*(unwrapped version|infinity)")
def test_gymnasiums_checker_passes(name, env_id, settings):
    check_env(getattr(wrappers, name)(gym.make(env_id), **settings), skip_render_check=True)


@every_wrapper
def test_the_spec_rebuilds_the_same_features_without_a_pilot(name, env_id, settings, monkeypatch):
    env = getattr(wrappers, name)(gym.make(env_id), **settings)
    monkeypatch.delattr("wislstd.wrappers.ranges.pilot_run")
    for spec in (env.spec, EnvSpec.from_json(env.spec.to_json())):
        np.testing.assert_array_equal(gym.make(spec).reset(seed=1)[0], env.reset(seed=1)[0])


@every_wrapper
def test_an_sb3_learner_trains_on_the_features(name, env_id, settings):
    from stable_baselines3 import A2C

    env = getattr(wrappers, name)(gym.make(env_id), **settings)
    model = A2C("MlpPolicy", env, policy_kwargs={"net_arch": []}, device="cpu").learn(10)
    assert model.policy.action_net.in_features == env.feature_map.n_features


def test_the_observation_is_the_map_of_the_raw_one():
    env = wrappers.FeatureObservation(gym.make("MountainCar-v0"), MIXED)
    raw, _ = env.env.reset(seed=0)
    np.testing.assert_allclose(env.reset(seed=0)[0], MIXED([raw]).toarray()[0], atol=1e-7)


@pytest.mark.parametrize("mode", AutoresetMode)
@pytest.mark.parametrize(("name", "env_id", "settings"), [CASES[i] for i in (0, 2, 3, 5, 6)])
def test_a_vector_wrapper_equals_a_vector_of_single_ones(name, env_id, settings, mode):
    def vector(env):
        return gym.vector.SyncVectorEnv([lambda: gym.make(env.spec)] * 3, autoreset_mode=mode)

    raw = gym.make(env_id, max_episode_steps=4)
    ours = getattr(wrappers, f"Vector{name}")(vector(raw), **settings)
    singles = vector(getattr(wrappers, name)(raw, **settings))
    assert ours.observation_space == singles.observation_space
    np.testing.assert_allclose(ours.reset(seed=0)[0], singles.reset(seed=0)[0], atol=1e-6)
    for _ in range(10):
        (phi, _, *ends, info), (expected, *_, expected_info) = (
            env.step(np.ones(3, int)) for env in (ours, singles)
        )
        np.testing.assert_allclose(phi, expected, atol=1e-6)
        np.testing.assert_equal(
            list(info.get("final_obs", [])), list(expected_info.get("final_obs", []))
        )
        if mode == AutoresetMode.DISABLED and np.any(ends):
            for env in (ours, singles):
                env.reset(options={"reset_mask": np.any(ends, axis=0)})


def test_dict_observations_are_flattened_in_the_spaces_order():
    env = gym.wrappers.TimeAwareObservation(gym.make("MountainCar-v0"), flatten=False)
    tiled = wrappers.TileCodingObservation(env, [-2, -1, 0], [1, 1, 200])
    raw, _ = env.reset(seed=0)
    expected = tiled.feature_map([[*raw["obs"], *raw["time"]]]).indices[0]
    np.testing.assert_array_equal(np.flatnonzero(tiled.reset(seed=0)[0]), expected)


def test_a_nan_observation_is_refused():
    env = wrappers.TileCodingObservation(gym.make("MountainCar-v0"))
    with pytest.raises(WislstdError, match="finite"):
        env.observation(np.array([0, np.nan]))


def test_features_for_another_space_are_refused():
    with pytest.raises(WislstdError, match="1 columns"):
        wrappers.FeatureObservation(gym.make("MountainCar-v0"), OneHot(3))

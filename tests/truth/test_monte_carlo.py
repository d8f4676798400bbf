import json
import random
import threading
from dataclasses import asdict

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces

from wislstd.common.errors import WislstdError
from wislstd.common.parallel import Workers
from wislstd.experience import EnvSource
from wislstd.policies import Categorical, load_policy, make_behavior
from wislstd.truth import batches, measure_truth, rollouts
from wislstd.truth.episodes import behavior_actor, walk
from wislstd.truth.restoring import COPY, REPLAY, proves_itself, restored

pytestmark = pytest.mark.usefixtures("small_budget")


class Countdown(gym.Env):
    """Counts down from 1 to 9, paying 1 and some noise a step, so that v(s) = s at γ = 1."""

    observation_space = spaces.Discrete(10)
    action_space = spaces.Discrete(2)

    def __init__(self, noise=0.0, copyable=True, seedable=True):
        self.noise, self.seedable, self.own = noise, seedable, random.Random()
        self.lock = None if copyable else threading.Lock()

    def reset(self, *, seed=None, options=None):
        if seed is not None and self.seedable:
            self.own.seed(seed)
        self.left = self.own.randint(1, 9)
        return self.left, {}

    def step(self, action):
        self.left -= 1
        reward = 1 + (self.own.gauss(0, self.noise) if self.noise else 0)
        return self.left, reward, self.left == 0, False, {}


@pytest.mark.parametrize(
    ("env", "method"),
    [
        (lambda: Countdown(noise=1.0), "copying"),
        (lambda: Countdown(noise=1.0, copyable=False), "replaying"),
        (Countdown(copyable=False), "no restoring"),
        (lambda: Countdown(seedable=False), "no restoring"),
    ],
)
def test_each_method_finds_the_values_of_states_in_proportion_to_visits(task, env, method):
    truth = measure_truth(*task(env), 1, 0, n_starts=300, n_probes=600)
    assert method in truth.method
    states = truth.observations[:, 0]
    assert states.mean() == pytest.approx(11 / 3, abs=0.4)  # State s has 10 − s visits in 45.
    if method == "no restoring":
        assert truth.value_error(states) == 0
    else:  # Repeats that shared a generator would show no noise, and a large error.
        assert truth.value_error(states) == pytest.approx(truth.noise, rel=0.2)
        assert truth.noise < np.sqrt(states.mean() / 4) * 1.1  # Four repeats at least.
    assert abs(truth.start_value - 5) < 4 * truth.standard_error


def test_no_repeats_are_spent_where_nothing_is_random(task, monkeypatch):
    started, roll_out = [], rollouts.roll_out

    def counted(batch, *args, **kwargs):
        started.append(len(batch))
        return roll_out(batch, *args, **kwargs)

    monkeypatch.setattr("wislstd.truth.probes.roll_out", counted)
    truth = measure_truth(*task(Countdown), 0.5, 0, n_probes=50)
    assert (sum(started), truth.noise, truth.tail_bound) == (50, 0, 0)
    np.testing.assert_allclose(truth.values, 2 - 2 * 0.5 ** truth.observations[:, 0])
    assert truth.constant_error == pytest.approx(truth.value_error([truth.values.mean()] * 50))


def test_rollouts_outlast_the_time_limit_and_bound_their_tail(task):
    truth = measure_truth(*task("MountainCar-v0", kwargs={"max_episode_steps": 5}), 0.9, 0)
    assert 0 < truth.start_value + 10 <= truth.tail_bound + 1e-12 < 1e-3
    np.testing.assert_allclose(truth.values, -10, atol=1e-3)


class Settles(gym.Env):
    """Never ends. The first step pays N(1, 3²), and each later one N(1, 0.1²)."""

    observation_space = action_space = spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.spread = 3.0
        return 0, {}

    def step(self, action):
        reward, self.spread = self.np_random.normal(1, self.spread), 0.1
        return 1, reward, False, False, {}


@pytest.mark.slow
def test_short_rollouts_lower_the_standard_error_and_keep_it_honest(task, monkeypatch):
    monkeypatch.setattr(batches, "STEP_BUDGET", 2_000)
    problem = task(gym.wrappers.TimeLimit(Settles(), 50))
    truths = [measure_truth(*problem, 0.8, seed, n_probes=2) for seed in range(20)]
    assert max(truth.standard_error for truth in truths) < 3 / np.sqrt(2 * 2_000 / 42)
    scores = [(truth.start_value - 5) / truth.standard_error for truth in truths]
    assert 0.5 < np.sqrt(np.mean(np.square(scores))) < 1.6


def test_gamma_one_is_refused_where_the_target_never_ends(task, monkeypatch):
    monkeypatch.setattr(rollouts, "MAX_STEPS", 300)
    with pytest.raises(WislstdError, match="did not terminate within 300 steps"):
        measure_truth(*task("MountainCar-v0"), 1, 0)


def test_an_environment_that_cannot_outlast_its_own_limit_is_refused(task):
    class Tape(Countdown):
        def step(self, action):
            self.left -= 1
            return self.left, 1 / (self.left + 1), False, self.left == 0, {}

    with pytest.raises(WislstdError, match="truncates by itself"):
        measure_truth(*task(Tape), 0.9, 0)


@pytest.mark.parametrize(
    ("gamma", "options"), [(1.1, {}), (np.nan, {}), (1, {"n_starts": 1}), (1, {"n_probes": 10**12})]
)
def test_bad_settings_are_refused(task, gamma, options):
    with pytest.raises(WislstdError, match=next(iter(options), "gamma")):
        measure_truth(*task(Countdown), gamma, 0, **options)


@pytest.mark.parametrize(
    ("env_id", "way"),
    [
        ("Acrobot-v1", COPY),
        ("Pendulum-v1", COPY),
        ("CartPole-v1", COPY),
        ("Ant-v5", COPY),
        ("HalfCheetah-v5", COPY),
        ("LunarLander-v3", REPLAY),
        ("BipedalWalker-v3", REPLAY),
    ],
)
def test_a_restored_state_continues_its_episode_exactly(task, env_id, way):
    source, target, behavior = task(env_id, kwargs={"max_episode_steps": 100}, epsilon=0.8)
    episodes = walk(source, behavior_actor(behavior, target), 1, np.random.default_rng(0))
    assert proves_itself(source, episodes, COPY) == (way == COPY)
    for episode in episodes[:6]:
        with restored(source, [(episode, 2), (episode, 5)], way) as batch:
            batch.keep(np.array([False, True]))
            rewards = [batch.step(action[None])[0][0] for action in episode.actions[5:]]
            np.testing.assert_array_equal(rewards, episode.rewards[5:])
            np.testing.assert_array_equal(batch.rows[0], episode.rows[-1])


def test_mujoco_probes_have_the_values_that_set_state_gives(task):
    truth = measure_truth(*task("InvertedPendulum-v5"), 0.9, 0, n_starts=4, n_probes=10)
    assert "copying" in truth.method
    env = gym.make("InvertedPendulum-v5").unwrapped
    for row, value in zip(truth.observations, truth.values, strict=True):
        env.set_state(row[:2], row[2:])
        steps = 0
        while not env.step(np.zeros(1))[2]:
            steps += 1
        assert value == pytest.approx(10 * (1 - 0.9**steps), abs=1e-3)


def test_workers_change_nothing_and_another_purpose_gives_other_probes(task, monkeypatch):
    monkeypatch.setattr(batches, "BATCH", 16)
    source, _, behavior = task("CartPole-v1", epsilon=1.0)

    def measure(**options):
        return measure_truth(source, behavior, behavior, 0.9, 0, n_probes=40, **options)

    serial, fresh = measure(cache=False), measure(purpose="evaluate")
    np.testing.assert_equal(asdict(measure(cache=False, workers=Workers(2))), asdict(serial))
    assert fresh.start_value == serial.start_value
    assert not np.isin(fresh.observations, serial.observations).any()


def test_masked_targets_take_only_legal_actions(task):
    source, target, _ = task("Taxi-v4")
    target.needs_masks, target.deterministic = True, False
    target.distribution = lambda rows, masks: Categorical(masks / masks.sum(1, keepdims=True))
    truth = measure_truth(source, target, target, 0.5, 0, n_starts=50, n_probes=20)
    assert truth.values.min() >= -2  # An illegal pick-up would cost 10.


@pytest.mark.slow
@pytest.mark.parametrize(
    "agent",
    [
        *("a2c/MountainCar-v0_1", "dqn/MountainCar-v0_1", "qrdqn/MountainCar-v0_1"),
        *("ppo/Acrobot-v1_1", "ppo/CartPole-v1_1", "ppo/LunarLander-v2_1", "ppo/Pendulum-v1_1"),
        *("sac/MountainCarContinuous-v0_1", "sac/Pendulum-v1_1"),
    ],
)
def test_zoo_agents_have_their_independently_measured_values(shared, agent):
    known = json.loads((shared / "zoo/values.json").read_text())[agent]
    source, target = EnvSource(known["env"]), load_policy(shared / "zoo" / agent)
    truth = measure_truth(source, target, make_behavior([target]), 0.99, 0, n_probes=2)
    spread = np.hypot(truth.standard_error, known["standard_error"])
    rounding = 0.005
    assert abs(truth.start_value - known["start_value"]) <= 4 * spread + rounding

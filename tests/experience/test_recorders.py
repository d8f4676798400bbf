from dataclasses import replace

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.vector import AutoresetMode

from wislstd.common.errors import WislstdError
from wislstd.experience import Recorder, Transitions, VectorRecorder


@pytest.fixture
def recorder():
    return Recorder(spaces.Discrete(10), spaces.Discrete(2))


def test_a_jump_is_a_truncation_and_a_continuation_is_no_start(recorder):
    for state, following, terminated in [(0, 1, False), (1, 2, False), (0, 1, True), (0, 3, False)]:
        recorder.add(state, 1, 0.5, following, terminated, False, 0.5, 1.0)
    assert len(recorder) == 4
    first = recorder.take()
    assert first.truncated.tolist() == [False, True, False, True]
    assert first.start.tolist() == [True, False, True, True]
    assert (first.action.tolist(), first.rho.tolist(), len(recorder)) == ([1] * 4, [2.0] * 4, 0)
    recorder.add(3, 0, 0.0, 4, False, False, 0.5, 1.0)
    second = recorder.take()
    assert second.start.tolist() == [False]
    joined = Transitions.join([replace(first, start=None), second])
    assert joined.start.tolist() == [True, False, True, True, False]


def test_inputs_are_copied_and_an_overwritten_observation_is_refused():
    box = spaces.Box(-9, 9, (1,), np.float64)
    recorder, buffer, action = Recorder(box, box), np.zeros(1), np.ones(1)
    recorder.add([-1.0], action, 0.0, buffer, False, False, 1.0)
    buffer += 1
    action += 1
    with pytest.raises(WislstdError, match="overwrote"):
        recorder.add(buffer, action, 0.0, buffer, False, False, 1.0)
    data = recorder.take()
    assert (data.next_observation.tolist(), data.action.tolist()) == ([[0.0]], [[1.0]])


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"reward": np.nan}, "reward is NaN"),
        ({"reward": [1, 2]}, "reward must be one number"),
        ({"behavior_prob": 0.0}, "behavior_prob must be above 0"),
        ({"behavior_prob": None}, "behavior_prob is NaN"),
        ({"target_prob": 0.5}, "at every step"),
        ({"next_observation": [1, 2]}, "shape"),
        ({"action": 2}, "action"),
        ({"action": 0.5}, "action"),
    ],
)
def test_a_bad_row_is_refused_and_changes_nothing(recorder, change, cause):
    row = {"observation": 0, "action": 0, "reward": 1.0, "next_observation": 0}
    row |= {"terminated": False, "truncated": False, "behavior_prob": 0.5}
    recorder.add(**row)
    with pytest.raises(WislstdError, match=cause):
        recorder.add(**row | change)
    assert len(recorder.take()) == 1


class Spy(gym.Wrapper):
    """Notes the steps that really happen, and each one's place in its episode."""

    def __init__(self, env, steps):
        super().__init__(env)
        self.steps = steps

    def reset(self, **kwargs):
        self.seen, info = super().reset(**kwargs)
        self.count = 0
        return self.seen, info

    def step(self, action):
        observation, reward, terminated, *_ = result = super().step(action)
        row = [self.seen, action, reward, observation, terminated, self.count == 0, self.count]
        self.steps.append(np.hstack(row).tolist())
        self.seen, self.count = observation, self.count + 1
        return result


@pytest.mark.parametrize("mode", AutoresetMode)
@pytest.mark.parametrize(
    # Not Blackjack by hand: a reset that repeats the last observation cannot be seen.
    ("env_id", "reset_by_hand"),
    [("CartPole-v1", False), ("CartPole-v1", True), ("Blackjack-v1", False)],
)
def test_every_autoreset_mode_gives_the_steps_that_happened(env_id, mode, reset_by_hand):
    happened, batches, rng = [], [], np.random.default_rng(0)
    makers = [lambda: Spy(gym.make(env_id, max_episode_steps=15), happened)] * 3
    envs = gym.vector.SyncVectorEnv(makers, autoreset_mode=mode)
    gym.vector.SyncVectorEnv(makers)  # Another one must not change the mode that is read.
    recorder, (observation, _) = VectorRecorder(envs), envs.reset(seed=0)
    for step in range(1, 101):
        action = rng.integers(2, size=3)
        following, reward, terminated, truncated, info = envs.step(action)
        recorder.add(
            observation, action, reward, following, terminated, truncated, [0.5] * 3, info=info
        )
        observation, ended = following, terminated | truncated
        if ended.any() and (reset_by_hand or mode is AutoresetMode.DISABLED):
            observation, _ = envs.reset(options={"reset_mask": ended})
        if step % 25 == 0:
            batches.append(recorder.take())
        elif step % 10 == 0:
            batches += filter(None, [recorder.take_finished()])
    data = Transitions.join(batches)
    columns = ["observation", "action", "reward", "next_observation", "terminated", "start", "step"]
    recorded = np.column_stack([getattr(data, name) for name in columns])
    assert sorted(recorded.tolist()) == sorted(happened)
    inside = ~data.last[:-1]
    np.testing.assert_array_equal(data.next_observation[:-1][inside], data.observation[1:][inside])


@pytest.mark.parametrize("scale", [lambda r: r - 2, lambda r: 0 * r])
def test_a_vector_reward_wrapper_adds_no_rows(scale):
    happened = []
    envs = gym.vector.SyncVectorEnv([lambda: Spy(gym.make("CartPole-v1"), happened)] * 4)
    envs = gym.wrappers.vector.TransformReward(envs, scale)
    recorder, (observation, _) = VectorRecorder(envs), envs.reset(seed=0)
    for _ in range(100):
        following, reward, *flags, _ = envs.step(action := np.ones(4, int))
        recorder.add(observation, action, reward, following, *flags, [1] * 4)
        observation = following
    assert len(recorder) == len(happened) < 400
    assert set(recorder.take().reward) == {scale(1)}


def test_only_finished_episodes_are_taken_unless_an_open_one_is_long(recorder):
    def walk(steps, ends=False):
        for step in range(steps):
            recorder.add(1, 0, 1.0, 1, ends and step == steps - 1, False, 0.5)

    assert recorder.take_finished() is None
    walk(3, ends=True), walk(2)
    assert (recorder.take_finished().step.tolist(), len(recorder)) == ([0, 1, 2], 2)
    walk(1997)
    assert recorder.take_finished() is None
    walk(1)
    assert np.flatnonzero(recorder.take_finished().truncated).tolist() == [1999]
    walk(2)
    rest = recorder.take()
    assert (rest.step.tolist(), rest.start.tolist()) == ([2000, 2001], [False, False])


def test_same_step_autoreset_needs_the_info():
    envs = gym.vector.SyncVectorEnv(
        [lambda: gym.make("FrozenLake-v1")], autoreset_mode=AutoresetMode.SAME_STEP
    )
    with pytest.raises(WislstdError, match="final_obs"):
        VectorRecorder(envs).add([4], [2], [0.0], [0], [True], [False], [0.25])

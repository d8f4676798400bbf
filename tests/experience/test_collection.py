import threading

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces

from wislstd.common.errors import WislstdError
from wislstd.common.parallel import Workers
from wislstd.experience import EnvSource, Transitions, collect, collect_rounds
from wislstd.experience.live import collection
from wislstd.experience.live.lockstep import Lockstep
from wislstd.policies import Categorical, PointMass, make_behavior
from wislstd.policies.composite import UniformPolicy


class Fixed:
    """The same action probabilities, or the same continuous action, in every state."""

    def __init__(self, source, choice=None, needs_masks=False):
        self.observation_space, self.action_space = source.observation_space, source.action_space
        self.choice, self.needs_masks = choice, needs_masks

    def distribution(self, rows, masks=None):
        if isinstance(self.action_space, spaces.Box):
            return PointMass(np.zeros((len(rows), *self.action_space.shape)), self.action_space)
        weights = np.tile(self.choice or np.ones(self.action_space.n), (len(rows), 1))
        weights = weights * (1 if masks is None else masks)
        return Categorical(weights / weights.sum(axis=1, keepdims=True))


class Counter(gym.Env):
    """Observes its step count, through one reused buffer, and pays it."""

    observation_space = spaces.Box(0, np.inf, (1,))
    action_space = spaces.Discrete(2)

    def __init__(self, end=None, broken=None):
        self.buffer, self.end, self.broken = np.zeros(1, np.float32), end, broken

    def reset(self, *, seed=None, options=None):
        self.buffer[:] = 0
        return self.buffer, {}

    def step(self, action):
        self.buffer += 1
        count = self.buffer[0]
        if count == 150 and self.broken == "an observation":
            self.buffer[:] = np.nan
        if count == 150 and self.broken == "a reward":
            count = np.inf
        return self.buffer, count, count == self.end, False, {}


def gather(env, steps, seed=0, round_number=0, **options):
    source = EnvSource(env)
    target = Fixed(source, **options)
    return collect(source, make_behavior([target]), [target], steps, seed, round_number)[0]


def assert_same(first, second):
    np.testing.assert_equal(first.columns(), second.columns())


@pytest.mark.parametrize("steps", [1, 199, 1_003])
@pytest.mark.parametrize("env_id", ["CartPole-v1", "Pendulum-v1", "Blackjack-v1", "FrozenLake-v1"])
def test_a_round_has_exactly_its_steps_in_unbroken_episodes(env_id, steps):
    data = gather(env_id, steps)
    assert {len(column) for column in data.columns().values()} == {steps}
    assert data.last[-1]
    inside = ~data.last[:-1]
    np.testing.assert_array_equal(data.next_observation[:-1][inside], data.observation[1:][inside])


def test_truncation_keeps_the_real_last_observation_and_both_flags_can_be_set():
    cut = gather(gym.wrappers.TimeLimit(Counter(), 3), 12)
    assert cut.observation[:, 0].tolist() == [0, 1, 2] * 4
    assert cut.next_observation[:, 0].tolist() == cut.reward.tolist() == [1, 2, 3] * 4
    assert cut.truncated.tolist() == [False, False, True] * 4
    assert not cut.terminated.any()
    both = gather(gym.wrappers.TimeLimit(Counter(end=3), 3), 12)
    assert both.terminated.tolist() == both.truncated.tolist() == [False, False, True] * 4


def test_episodes_with_no_limit_are_cut_at_a_thousand_steps():
    assert np.flatnonzero(gather(Counter, 1_500).truncated).tolist() == [999, 1_499]


def test_a_single_instance_is_enough():
    env = gym.wrappers.TimeLimit(Counter(), 2)
    env.unwrapped.lock = threading.Lock()
    assert gather(env, 7).reward.tolist() == [1, 2, 1, 2, 1, 2, 1]


@pytest.mark.parametrize("what", ["an observation", "a reward"])
def test_nan_from_an_environment_is_refused(what):
    with pytest.raises(WislstdError, match=f"{what} that is NaN or infinite"):
        gather(Counter(broken=what), 200)


@pytest.mark.parametrize("env_id", ["CartPole-v1", "BipedalWalker-v3", "Hopper-v5"])
def test_a_round_does_not_depend_on_earlier_rounds(env_id):
    source = EnvSource(env_id)
    target = Fixed(source)
    behavior = make_behavior([target])
    first, other, again = (collect(source, behavior, [target], 600, 0, n)[0] for n in (0, 1, 0))
    assert_same(first, again)
    assert not np.array_equal(first.observation[0], other.observation[0])


def test_neighboring_seeds_share_no_episode_and_global_generators_are_left_alone():
    before = np.random.get_state()[1].copy()  # noqa: NPY002
    runs = [gather("MountainCar-v0", 2_000, seed) for seed in (0, 1)]
    starts = [row for data in runs for row in data.observation[np.roll(data.last, 1), 0]]
    assert len(set(starts)) == len(starts) == 20
    np.testing.assert_array_equal(np.random.get_state()[1], before)  # noqa: NPY002


def test_slips_are_independent_of_the_sampled_action():
    data = gather(gym.make("FrozenLake-v1", desc=["FFF", "FSF", "FFF"], max_episode_steps=1), 6_000)
    for action in range(4):
        _, counts = np.unique(data.next_observation[data.action == action], return_counts=True)
        np.testing.assert_allclose(counts / counts.sum(), [1 / 3] * 3, atol=0.05)


def test_targets_share_the_rows_and_get_their_own_probabilities():
    source = EnvSource("CartPole-v1")
    targets = [Fixed(source, (0.9, 0.1)), Fixed(source, (0.3, 0.7))]
    first, second = collect(source, make_behavior(targets, epsilon=0.5), targets, 1_500, 0, 0)
    assert first.observation is second.observation
    np.testing.assert_allclose(first.target_prob, np.array([0.9, 0.1])[first.action])
    np.testing.assert_allclose(second.target_prob, np.array([0.3, 0.7])[first.action])
    np.testing.assert_allclose(first.behavior_prob, np.array([0.55, 0.45])[first.action])


@pytest.mark.parametrize(
    "actions",
    [spaces.MultiDiscrete([2, 3]), spaces.MultiBinary(2), spaces.Box(-1, 1, (2, 1))],
    ids=str,
)
def test_dict_observations_and_every_kind_of_action_pass_through(actions):
    class Echo(gym.Env):
        observation_space = spaces.Dict(last=spaces.Box(-1, 2, (2,)), moved=spaces.Discrete(2))
        action_space = actions

        def reset(self, *, seed=None, options=None):
            return {"last": np.zeros(2, np.float32), "moved": 0}, {}

        def step(self, action):
            assert action in actions
            return {"last": action.ravel().astype(np.float32), "moved": 1}, 0.0, False, False, {}

    source = EnvSource(Echo)
    uniform = UniformPolicy(source.observation_space, actions, False)
    (data,) = collect(source, uniform, [uniform], 20, 0, 0)
    expected = np.column_stack([data.action, np.ones(20)])
    np.testing.assert_allclose(data.next_observation, expected, rtol=1e-6)


def test_actions_are_clipped_before_the_environment_charges_for_them():
    with EnvSource("MountainCarContinuous-v0").copies(1) as envs:
        rewards, _, _ = Lockstep.start(envs, [0]).step(np.array([[5.0]]))
    assert rewards == pytest.approx([-0.1])


def test_masks_come_from_info_or_a_method_and_are_never_guessed():
    data, taxi = gather("Taxi-v4", 600, needs_masks=True), gym.make("Taxi-v4").unwrapped
    expected = [taxi.action_mask(state) for state in data.observation[:, 0]]
    np.testing.assert_array_equal(data.action_mask, expected)

    class Alternating(Counter):
        def action_masks(self):
            return [self.buffer[0] % 2 == 0, self.buffer[0] % 2 == 1]

    assert gather(Alternating(end=3), 6, needs_masks=True).action.tolist() == [0, 1, 0] * 2
    with pytest.raises(WislstdError, match="action masks"):
        gather("CartPole-v1", 10, needs_masks=True)


def test_resumed_and_parallel_rounds_equal_serial_ones(monkeypatch):
    monkeypatch.setattr(collection, "ROUND_STEPS", 400)
    monkeypatch.setattr(collection, "FIRST_ROUNDS", (100, 300))
    source = EnvSource("CartPole-v1")
    target = make_behavior([Fixed(source)], "uniform")

    def rounds(steps, **options):
        return [data for (data,) in collect_rounds(source, target, [target], steps, 7, **options)]

    serial = rounds(1_000)
    assert [len(data) for data in serial] == [100, 300, 400, 200]
    assert_same(Transitions.join(rounds(900, first_round=1)), Transitions.join(serial[1:]))
    assert_same(Transitions.join(rounds(1_000, workers=Workers(2))), Transitions.join(serial))

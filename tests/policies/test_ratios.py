"""Every pairing of a target and a behavior, and the refusal of those without coverage."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pytest
from gymnasium import spaces
from scipy import integrate, stats

from wislstd.common.errors import WislstdError
from wislstd.policies import (
    Categorical,
    Gaussian,
    PointMass,
    act,
    describe,
    fingerprint,
    is_deterministic,
    load_policy,
    make_behavior,
    target_probability,
)
from wislstd.policies.sb3.network import Perceptron

N = 40_000
ROWS = np.tile(np.float32([0.5, -0.5, 0.2]), (N, 1))
THREE, LINE = spaces.Discrete(3), spaces.Box(-1, 1, (1,))
TARGETS = {
    "greedy": ("PPO", {"actions": THREE}, False),
    "softmax": ("PPO", {"actions": THREE}, True),
    "q-greedy": ("DQN", {"actions": THREE}, False),
    "epsilon-greedy": ("DQN", {"actions": THREE}, True),
    "multi-greedy": ("A2C", {"actions": spaces.MultiDiscrete([2, 3])}, False),
    "multi": ("A2C", {"actions": spaces.MultiDiscrete([2, 3])}, True),
    "binary": ("A2C", {"actions": spaces.MultiBinary(3)}, True),
    "point": ("TD3", {}, False),
    "clipped-point": ("PPO", {}, False),
    "clipped": ("PPO", {}, True),
    "clipped-sde": ("PPO", {"use_sde": True}, True),
    # Shaken, these are so narrow or so saturated that N samples could not confirm any ratio.
    "squashed": ("SAC", {"shake": 0}, True),
    "squashed-sde": (
        "SAC",
        {"shake": 0, "use_sde": True, "policy_kwargs": {"log_std_init": 0}},
        True,
    ),
}
BEHAVIORS = ["default", "uniform", "soft", "soft:3", "model", "model alone"]
UNCOVERED = {(key, "uniform") for key in ("point", "clipped-point", "clipped", "clipped-sde")}
UNCOVERED |= {("point", "model alone"), ("clipped-point", "model alone")}


@dataclass
class Own:
    """A user's policy."""

    action_space: Any
    make: Any
    observation_space: Any = None

    def __post_init__(self):
        self.observation_space = spaces.Box(-3, 3, (3,))

    def distribution(self, rows, masks=None):
        return self.make(rows)


def gaussian(mean, std, space=LINE, squashed=False):
    return Own(space, lambda rows: Gaussian(np.full(len(rows), mean), std, space, squashed))


def table(*probs):
    return Own(THREE, lambda rows: Categorical(np.tile(probs, (len(rows), 1))))


def assert_reweighting_gives(expected_actions, actions, rho):
    """E_μ[ρ f(a)] = E_π[f(a)] within 4.5 standard errors, for f = 1, a, a² and 'at the top'."""
    own, taken = (np.reshape(a, (N, -1)).astype(float) for a in (expected_actions, actions))
    for f in (np.ones_like, np.positive, np.square, lambda a: 1.0 * (a >= own.max(axis=0))):
        weighted, plain = rho[:, None] * f(taken), f(own)
        error = np.sqrt((weighted.var(axis=0) + plain.var(axis=0)) / N)
        assert (np.abs(weighted.mean(axis=0) - plain.mean(axis=0)) <= 4.5 * error + 1e-3).all()
    assert rho.std() / np.sqrt(N) < 0.05  # Otherwise the check above says little.


@pytest.mark.parametrize("kind", BEHAVIORS)
@pytest.mark.parametrize("key", TARGETS)
def test_reweighted_actions_are_distributed_as_the_targets_own(key, kind, make_model, rng):
    name, settings, stochastic = TARGETS[key]
    model = make_model(name, **settings)
    model.exploration_rate = 0.2
    target = load_policy(model, stochastic=stochastic)
    behavior, epsilon = None if kind == "default" else kind, None
    if kind.startswith("model"):
        behavior = make_model(
            "PPO", model.action_space, seed=1, policy_kwargs={"log_std_init": 0.4}
        )
        epsilon = 0 if kind == "model alone" else None
    action, mu, (pi,) = act(make_behavior([target], behavior, epsilon), [target], ROWS, rng)
    if (key, kind) in UNCOVERED:  # The ratios then show it, and none stands for a wrong action.
        assert np.mean(pi / mu) < 0.9
        return
    assert_reweighting_gives(target.distribution(ROWS).sample(rng), action, pi / mu)
    counted = pi > 0
    assert np.allclose(target_probability(target, ROWS, action)[counted], pi[counted], rtol=1e-3)
    if kind == "default":
        assert (pi / mu).max() <= 1 / 0.7 + 1e-12


def test_one_behavior_covers_targets_of_every_kind_at_once(make_model, rng):
    ppo, sac = make_model("PPO"), make_model("SAC")
    targets = [load_policy(m, stochastic=flag) for m in (ppo, sac, sac) for flag in (False, True)]
    action, mu, pis = act(make_behavior(targets), targets, ROWS, rng)
    for target, pi in zip(targets, pis, strict=True):
        assert_reweighting_gives(target.distribution(ROWS).sample(rng), action, pi / mu)


def test_a_deterministic_continuous_target_has_two_ratios(make_model, rng):
    target = load_policy(make_model("TD3"))
    _, mu, (pi,) = act(make_behavior([target], epsilon=0.2), [target], ROWS, rng)
    assert np.unique(pi / mu) == pytest.approx([0, 1.25])
    assert np.unique(mu) == pytest.approx([0.2 / (4 * 0.6), 0.8])


@pytest.mark.parametrize("behavior", [None, "soft"])
def test_a_network_runs_once_a_call(behavior, make_model, monkeypatch, rng):
    target, calls, forward = load_policy(make_model("SAC")), [], Perceptron.__call__
    monkeypatch.setattr(Perceptron, "__call__", lambda *a: calls.append(1) or forward(*a))
    act(make_behavior([target], behavior), [target], ROWS[:4], rng)
    assert len(calls) == 1


def test_on_a_bound_the_ratio_is_one_of_tail_masses(rng):
    target = gaussian(1.5, 0.5)
    action, mu, (pi,) = act(make_behavior([target], gaussian(0, 1)), [target], ROWS, rng)
    on_bound, inside = action[:, 0] == 1, np.abs(action[:, 0]) < 1
    assert np.unique((pi / mu)[on_bound]) == pytest.approx([stats.norm.sf(-1) / stats.norm.sf(1)])
    assert np.allclose(pi[inside], stats.norm.pdf(action[inside, 0], 1.5, 0.5), rtol=1e-12)


def test_a_squashed_density_integrates_to_one_in_the_environments_units():
    target, actions = gaussian(0.3, 0.5, spaces.Box(-2, 6, (1,)), True), np.linspace(-2, 6, N)
    assert integrate.trapezoid(target_probability(target, ROWS, actions), actions) == pytest.approx(
        1
    )


@pytest.mark.parametrize("mean", [5.0, 7.0, 8.3, 9.0, 12.0, 30.0])
def test_saturation_leaves_the_ratio_exact(mean, rng):
    target, behavior = (gaussian(mean, std, squashed=True) for std in (0.37, 0.74))
    action, mu, (pi,) = act(behavior, [target], ROWS, rng)
    u = mean + 0.74 * np.random.default_rng(0).standard_normal(N)  # The draws that act made.
    expected = stats.norm.pdf(u, mean, 0.37) / stats.norm.pdf(u, mean, 0.74)
    inside = action[:, 0] < 1
    assert np.allclose((pi / mu)[inside], expected[inside], rtol=1e-6)
    assert np.mean(pi / mu) == pytest.approx(1, abs=0.02)


def test_a_float32_bound_written_as_a_decimal_is_still_the_bound():
    target = gaussian(0, 1, spaces.Box(-0.4, 0.4, (1,)))
    probs = target_probability(target, ROWS[:2], np.array([-0.4, 0.4]))
    assert probs == pytest.approx(stats.norm.sf(0.4))


@pytest.mark.parametrize(
    ("target", "behavior", "covered"),
    [
        (table(0.5, 0.4, 0.1), table(0.5, 0.5, 0), 0.9),
        (gaussian(0, 1), "uniform", 0.683),
        (Own(LINE, lambda rows: PointMass(rows[:, 0], LINE)), gaussian(0, 1), 0),
        (gaussian(0, 1), Own(LINE, lambda rows: PointMass(rows[:, 0], LINE)), 0),
    ],
)
def test_ratios_average_the_share_of_the_target_that_is_covered(target, behavior, covered, rng):
    _, mu, (pi,) = act(make_behavior([target], behavior), [target], ROWS, rng)
    assert np.mean(pi / mu) == pytest.approx(covered, abs=0.005)


def test_a_users_behavior_is_used_as_given_unless_epsilon_is(rng):
    target, behavior = table(1, 0, 0), table(0.2, 0.8, 0)
    assert make_behavior([target], behavior) is behavior
    mixed = make_behavior([target], behavior, 0.3).distribution(ROWS[:1])
    assert mixed.probs[0] == pytest.approx([0.24, 0.66, 0.1])
    assert (describe(target), fingerprint(target), is_deterministic(target)) == ("Own", None, False)


def test_a_function_gets_native_observations_and_may_start_anywhere(rng):
    def stick_on_twenty(observations):
        total, _ = observations
        return np.float32([total >= 20, total < 20]).T

    policy = load_policy(
        stick_on_twenty,
        observation_space=spaces.Tuple([spaces.Discrete(32), spaces.Discrete(2)]),
        action_space=spaces.Discrete(2, start=-1),
    )
    rows = np.array([[20, 0], [12, 1]])
    assert policy.distribution(rows).sample(rng).tolist() == [-1, 0]
    assert target_probability(policy, rows, np.array([-1, -1])).tolist() == [1, 0]
    assert fingerprint(make_behavior([policy])) is None


@pytest.mark.parametrize(
    "probs", [[1, 0, 0], [[1, 1, 0]], [[2, -1, 0]], [[np.nan, 1, 0]], [[1, 0]]]
)
def test_a_function_must_return_probabilities(probs):
    policy = load_policy(lambda _: probs, observation_space=LINE, action_space=THREE)
    with pytest.raises(WislstdError, match="probabilities"):
        policy.distribution(np.zeros((1, 1)))


@pytest.mark.parametrize(
    ("target", "action"),
    [(table(1, 0, 0), a) for a in (-1, 3, 0.5, np.nan)] + [(gaussian(0, 1), 1.5)],
)
def test_a_logged_action_outside_the_space_is_refused(target, action):
    with pytest.raises(WislstdError, match="not in the target's action space"):
        target_probability(target, ROWS[:1], np.array([action]))


@pytest.mark.parametrize(
    ("behavior", "epsilon"), [(None, 1.5), (None, np.nan), ("soft:0", None), ("soft:x", None)]
)
def test_bad_settings_are_refused(behavior, epsilon):
    with pytest.raises(WislstdError, match="must"):
        make_behavior([table(1, 0, 0)], behavior, epsilon)

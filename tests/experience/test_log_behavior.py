from dataclasses import replace

import numpy as np
import pytest

from wislstd.common.errors import WislstdError
from wislstd.experience import Transitions, estimate_behavior, read_log

N = 40_000


def bandit(observation, mu, pi):
    """One-step episodes from the probability tables mu and pi, each of shape (N, actions)."""
    action = (np.random.default_rng(1).random((N, 1)) > mu.cumsum(axis=1)).sum(axis=1)
    return Transitions(
        observation=observation,
        action=action,
        reward=np.zeros(N),
        next_observation=observation,
        terminated=np.ones(N, bool),
        truncated=np.zeros(N, bool),
        behavior_prob=mu[np.arange(N), action],
        target_prob=pi[np.arange(N), action],
    )


def ratio_errors(log):
    """The estimated ratios over the true ones, less 1, on the rows that count."""
    blind = replace(log, behavior_prob=np.full(len(log), np.nan))
    found = Transitions.join(list(estimate_behavior([blind[:15_000], blind[15_000:]])))
    return (log.behavior_prob / found.behavior_prob - 1)[log.target_prob > 0]


def rms(errors):
    return np.sqrt(np.mean(errors**2))


@pytest.mark.parametrize("stochastic", [False, True])
def test_the_target_with_noise_is_recovered_however_rough_the_target(stochastic):
    random = np.random.default_rng(0)
    pi = random.dirichlet([0.5] * 3, N) if stochastic else np.eye(3)[random.integers(3, size=N)]
    assert rms(ratio_errors(bandit(random.normal(size=(N, 6)), 0.7 * pi + 0.1, pi))) < 0.02


@pytest.mark.parametrize("sample_rows", [N, N // 2])
def test_an_unrelated_behavior_is_counted_state_by_state(monkeypatch, sample_rows):
    monkeypatch.setattr("wislstd.experience.logs.behavior.SAMPLE_ROWS", sample_rows)
    random = np.random.default_rng(0)
    state, mu = random.integers(10, size=N), random.dirichlet([5] * 3, 10)
    # 2,000 draws a state of a chance near 1/3 give a relative standard error of 3%.
    assert rms(ratio_errors(bandit(state[:, None], mu[state], np.eye(3)[state % 3]))) < 0.06


def test_an_unrelated_smooth_behavior_is_followed():
    x = np.random.default_rng(0).uniform(-1, 1, (N, 2))
    left = 0.5 + 0.35 * np.sin(3 * x[:, 0])
    log = bandit(x * [1e-3, 1e3], np.c_[left, 1 - left], np.eye(2)[(x[:, 1] > 0) * 1])
    errors = ratio_errors(log)
    assert abs(errors.mean()) < 0.02
    assert rms(errors) < 0.1  # A constant would be off by 50%.


@pytest.mark.parametrize("name", ["acrobot-ppo", "mountaincar-dqn", "mountaincar-dqn-uniform"])
def test_real_logs_get_their_ratios_back(shared, name):
    log = Transitions.join(list(read_log(shared / "logs" / f"{name}.npz")))
    assert rms(ratio_errors(log)) < 0.02


def test_logged_probabilities_are_kept_and_continuous_actions_refused():
    half = np.full((N, 2), 0.5)
    log = bandit(np.zeros((N, 1)), half, half)
    assert next(estimate_behavior([log])) is log
    with pytest.raises(WislstdError, match="discrete"):
        ratio_errors(replace(log, action=log.action[:, None] + 0.5))

"""The paper's experiment: the error of OIS-LSTD and WIS-LSTD on a random walk, by λ and ridge."""

import random
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..common.arrays import Array, FloatArray
from ..envs import RandomWalk
from ..estimators import OISLSTD, WISLSTD

BEHAVIOR_RIGHT, TARGET_RIGHT = 0.5, 0.99
TRACE_DECAYS = (0.0, 0.5, 0.9, 0.95, 0.99, 1.0)
RIDGES = (1e-3, 1e-2, 1e-1, 1.0, 1e1, 1e2, 1e3)
ESTIMATORS: dict[str, type[OISLSTD | WISLSTD]] = {"OIS-LSTD": OISLSTD, "WIS-LSTD": WISLSTD}


@dataclass(frozen=True)
class Outcome:
    """One estimator's squared errors at each λ, with the best ridge for that λ."""

    ridges: FloatArray
    """Shape (λ,)."""
    curves: FloatArray
    """The error at each checkpoint, shape (runs, λ, checkpoints)."""
    errors: FloatArray
    """The error averaged over episodes, shape (runs, λ)."""

    @property
    def best(self) -> int:
        """The position of the λ with the least error."""
        return int(self.errors.mean(axis=0).argmin())


def experiment(
    walk: RandomWalk, features: FloatArray, runs: int, checkpoints: Sequence[int]
) -> dict[str, Outcome]:
    """Run both estimators on the same episodes.

    The error is the squared distance to the true values' best linear fit, with the distance and
    the fit both weighted by the behavior's share of visits.

    Args:
        walk: The environment.
        features: Row s is φ(s).
        runs: The number of independent runs.
        checkpoints: The rising episode counts, from 1 to the last, after which to solve. The
            average over episodes interpolates between them.
    """
    share, fit = _visits_and_best_fit(features)
    logs = [_play(walk, run, checkpoints[-1]) for run in range(1, runs + 1)]
    episodes = np.arange(1, checkpoints[-1] + 1)
    stands_for = np.mean([np.interp(episodes, checkpoints, e) for e in np.eye(len(checkpoints))], 1)
    outcomes = {}
    for name, kind in ESTIMATORS.items():
        weights = np.array([_learn(kind, features, log, checkpoints) for log in logs])
        curves = (weights @ features.T - fit) ** 2 @ share  # (runs, λ, ridges, checkpoints)
        best = (curves @ stands_for).mean(axis=0).argmin(axis=1)
        curves = curves[:, np.arange(len(TRACE_DECAYS)), best]
        outcomes[name] = Outcome(np.take(RIDGES, best), curves, curves @ stands_for)
    return outcomes


def _visits_and_best_fit(features: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Both from the closed forms of the gambler's ruin."""
    states = np.arange(len(features))
    visits = np.minimum(states, states[::-1])
    odds = (1 - TARGET_RIGHT) / TARGET_RIGHT
    values = (1 - odds**states) / (1 - odds ** states[-1])
    weighted = features.T * visits
    return visits / visits.sum(), features @ np.linalg.solve(weighted @ features, weighted @ values)


def _play(walk: RandomWalk, run: int, episodes: int) -> list[Array]:
    """The columns state, action, next state, reward and last, drawn as the authors drew them."""
    rng, rows = random.Random(run), []
    for _ in range(episodes):
        state, last = walk.reset()[0], False
        while not last:
            action = int(rng.random() >= 1 - BEHAVIOR_RIGHT)
            following, reward, last, _, _ = walk.step(action)
            rows.append((state, action, following, reward, last))
            state = following
    return [np.array(column) for column in zip(*rows, strict=True)]


def _learn(
    kind: type[OISLSTD | WISLSTD],
    features: FloatArray,
    log: list[Array],
    checkpoints: Sequence[int],
) -> FloatArray:
    """One run's weights, shape (λ, ridges, checkpoints, features)."""
    state, action, following, reward, last = log
    rho = np.where(action, TARGET_RIGHT / BEHAVIOR_RIGHT, (1 - TARGET_RIGHT) / (1 - BEHAVIOR_RIGHT))
    stops = np.flatnonzero(last)[np.subtract(checkpoints, 1)] + 1
    weights = np.empty((len(TRACE_DECAYS), len(RIDGES), len(stops), features.shape[1]))
    for i, trace_decay in enumerate(TRACE_DECAYS):
        estimator = kind(features.shape[1])
        for k, rows in enumerate(map(slice, [0, *stops], stops)):
            estimator.update_batch(
                features[state[rows]],
                reward[rows],
                features[following[rows]],
                rho=rho[rows],
                gamma_next=1.0 - last[rows],
                lambda_next=trace_decay,
                last=last[rows],
            )
            weights[i, :, k] = [estimator.solve(ridge) for ridge in RIDGES]
    return weights

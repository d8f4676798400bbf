"""Whether the logged probabilities predict the logged actions."""

import numpy as np

from ..common.arrays import Array
from ..fitting.sample import Ratios, Sample, thinned
from ..policies import Policy, is_deterministic
from .hidden_state import IMPLAUSIBLE

DRAWN_ROWS = 20_000


def miscalibration(sample: Sample, target: Policy | None, rng: np.random.Generator) -> float:
    """How far off they plainly are, from 0 to 1. The sample has raw observations."""
    logged = np.flatnonzero(sample.ratios == Ratios.LOGGED)
    if sample.action is None or sample.behavior_prob is None or len(logged) < 2:
        return 0.0
    if sample.discrete_actions is not None:
        return _too_frequent(sample.action[logged], sample.behavior_prob[logged])
    if target is None or is_deterministic(target):
        return 0.0
    rows = thinned(logged, DRAWN_ROWS)
    wanted = target.distribution(sample.observation[rows], None)
    return _unlike(sample.action[rows], sample.rho[rows], wanted.sample(rng), wanted.sample(rng))


def _too_frequent(actions: Array, probs: Array) -> float:
    """If μ is right, 1 / μ summed over the rows of one action is at most the number of rows."""
    action = np.unique(actions, axis=0, return_inverse=True)[1].ravel()
    inverse, n = 1 / np.maximum(probs, 1e-100), len(probs)
    means, squares = np.bincount(action, inverse) / n, np.bincount(action, inverse**2) / n
    errors = np.sqrt(np.maximum(squares - means**2, 0) / n)
    return float(np.max(1 - 1 / means, where=means - 1 > IMPLAUSIBLE * errors + 0.02, initial=0))


def _unlike(actions: Array, rho: Array, drawn: Array, again: Array) -> float:
    """If ρ is right, weighted actions lie to one draw of the target's as another draw does."""
    ours, theirs = (np.hstack([one - drawn, abs(one - drawn)]) for one in (actions, again))
    terms = rho[:, None] * (ours - theirs)
    gaps, sizes = abs(terms.sum(axis=0)), rho @ (abs(ours) + abs(theirs)) + 1e-300
    plain = gaps > IMPLAUSIBLE * np.linalg.norm(terms, axis=0) + 0.02 * sizes
    return float(np.max(gaps / sizes, where=plain, initial=0))

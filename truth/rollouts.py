"""Discounted returns of the target, with no time limit."""

import math
import pickle
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from ..common.arrays import Array, BoolArray, FloatArray, IntArray
from ..common.errors import WislstdError
from ..common.progress import shown
from ..experience.live.copies import reseed
from ..experience.live.lockstep import Lockstep
from ..policies import Policy, is_deterministic
from .episodes import target_actor

__all__ = ["EndlessError", "Rollouts", "head_steps", "require_discount", "roll_out"]

TAIL = 1e-4
"""A rollout stops once γ to the power of its length is below this."""
MAX_STEPS = 20_000


class EndlessError(WislstdError):
    """Values with no time limit cannot be measured."""


class Rollouts(NamedTuple):
    """One entry for each rollout."""

    rows: Array
    """The observation that it began with."""
    returns: FloatArray
    heads: FloatArray
    """The part of the return that comes within `head_steps`."""
    steps: IntArray
    tail_bounds: FloatArray
    """The most that the cut-off rewards add, if none is larger than the largest seen."""
    random: BoolArray
    """Whether another rollout from the same state could differ."""

    @staticmethod
    def join(parts: Iterable["Rollouts"]) -> "Rollouts":
        return Rollouts(*map(np.concatenate, zip(*parts, strict=True)))


def require_discount(gamma: float) -> None:
    if not 0 <= gamma <= 1:
        raise WislstdError(f"gamma must lie in [0, 1], not {gamma}.")


def head_steps(gamma: float) -> int:
    """The discount's time scale, 1 / (1 − γ)."""
    return round(1 / max(1 - gamma, 1 / MAX_STEPS))


def roll_out(
    batch: Lockstep,
    target: Policy,
    gamma: float,
    rng: np.random.Generator,
    *,
    restored: bool = False,
    head_only: bool = False,
) -> Rollouts:
    """Follow the target from each environment's present state. Truncation is ignored.

    Args:
        batch: The environments, which this uses up.
        target: The policy that acts.
        gamma: The discount.
        rng: The source of all randomness.
        restored: Whether the states are copies, whose generators need new streams. Only then is
            it found out which rollouts drew no random number.
        head_only: Whether to stop after `head_steps`.
    """
    generators = [reseed(env, rng) for env in batch.envs] if restored else []
    watched = generators if is_deterministic(target) else []
    before = list(map(pickle.dumps, watched))

    count, first_rows, actor = len(batch), batch.rows, target_actor(target)
    horizon = math.inf if gamma == 1 else math.ceil(math.log(TAIL, max(gamma, TAIL)))
    head = head_steps(gamma)
    limit = head if head_only else int(min(horizon, MAX_STEPS))
    returns, steps, running = np.zeros(count), np.full(count, limit), np.arange(count)
    heads, largest, overran = returns, 0.0, False
    for step in shown(range(limit), "Ground truth"):
        if step == head:
            heads = returns.copy()
        try:
            rewards, terminated, truncated = batch.step(actor(batch, rng))
        except Exception as error:
            if not overran:
                raise
            raise EndlessError(
                f"The environment truncates by itself and cannot step on ({error!r}), so values "
                "with no time limit cannot be measured."
            ) from error
        overran = overran or bool((truncated > terminated).any())
        returns[running] += gamma**step * rewards
        largest = max(largest, np.abs(rewards).max())
        if terminated.any():
            steps[running[terminated]] = step + 1
            running = running[~terminated]
            batch.keep(~terminated)
            if not len(batch):
                break

    tail_bounds = np.zeros(count)
    if len(batch) and not head_only:
        if horizon > MAX_STEPS:
            raise EndlessError(
                f"The target did not terminate within {MAX_STEPS:,} steps, so its true value at "
                f"gamma = {gamma} cannot be measured. Use a gamma of 0.9995 or less."
            )
        tail_bounds[running] = gamma**limit * largest / (1 - gamma)
    drew = [pickle.dumps(one) != state for one, state in zip(watched, before, strict=True)]
    random = np.array(drew or [True] * count)
    return Rollouts(first_rows, returns, heads, steps, tail_bounds, random)

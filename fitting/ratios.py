"""Importance ratios for every batch: the logged ones where they serve, and otherwise estimates."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from itertools import chain

import numpy as np
from gymnasium import spaces

from ..common.errors import WislstdError
from ..common.seeds import generator
from ..common.spaces import bounds
from ..experience import Transitions, estimate_behavior
from ..policies import Policy
from ..policies.ratios import CHUNK
from .sample import Ratios

NEAREST_SHARE = 0.25
"""The kernel's width takes in this share of the logged actions."""
TESTED_ROWS = 50


def with_ratios(
    batches: Iterable[Transitions], policy: Callable[[], Policy | None]
) -> Iterator[tuple[Transitions, Ratios]]:
    """Batches that have the target's probabilities, now with usable ones of the behavior."""
    stream = iter(batches)
    if (first := next(stream, None)) is None:
        return
    stream, target = chain([first], stream), policy()
    if target is not None and isinstance(target.action_space, spaces.Box):
        for batch in stream:
            yield (
                (batch, Ratios.LOGGED)
                if _covers(batch)
                else (_by_kernel(batch, target), Ratios.KERNEL)
            )
    elif not np.isnan(first.behavior_prob).any():
        yield from ((batch, Ratios.LOGGED) for batch in stream)
    elif first.target_prob is None or first.action.dtype.kind == "f":
        raise WislstdError(
            "The log has no behavior_prob, so name the target, or for discrete actions, log its "
            "target_prob."
        )
    else:
        yield from ((batch, Ratios.ESTIMATED) for batch in estimate_behavior(stream))


def _covers(batch: Transitions) -> bool:
    """Whether logged ratios exist, and do not plainly average less than 1."""
    with np.errstate(all="ignore"):
        rho = batch.rho
        short = rho.mean() + 5 * rho.std() / len(rho) ** 0.5 < 0.9
    return not (np.isnan(rho).any() or (short and len(rho) >= TESTED_ROWS))


def _by_kernel(batch: Transitions, target: Policy) -> Transitions:
    """Weigh each row by how near its action is to one of the target's.

    These are the ratios of a blurred target. They suit a model's residuals, which change little
    with the action. The kernel has a heavy tail, so that no region is left without weight.
    """
    low, high = bounds(target.action_space)
    rng, rows = generator(0, "kernel"), batch.observation
    firsts = range(0, len(rows), CHUNK)
    own = np.concatenate(
        [target.distribution(rows[i : i + CHUNK], None).sample(rng) for i in firsts]
    )
    distances = (((own - batch.action) / (high - low)) ** 2).sum(axis=1)
    kernel = (1 + distances / max(np.quantile(distances, NEAREST_SHARE), 1e-8)) ** -2
    return replace(batch, behavior_prob=np.ones(len(rows)), target_prob=kernel / kernel.mean())

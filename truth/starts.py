"""The start value by Monte Carlo, with steps spent where they lower its error most."""

from functools import partial
from typing import NamedTuple

import numpy as np

from ..common.seeds import env_seeds
from ..experience.live.lockstep import Lockstep
from .batches import Simulation
from .rollouts import Rollouts, head_steps, roll_out

__all__ = ["StartValue", "measure_starts"]

PILOT, USUAL, MOST = 16, 256, 20_000
RELATIVE_ERROR = 0.003
"""The standard error at which more rollouts are not worth their time."""


class StartValue(NamedTuple):
    value: float
    standard_error: float
    rollouts: Rollouts
    """The full-length rollouts."""


def measure_starts(simulation: Simulation, count: int | None) -> StartValue:
    """Roll out a few starts to learn the cost, more to learn the spread, then what is needed.

    A return is a head, its first 1 / (1 − γ) steps, and a tail. Where the spread is in the head,
    the last stage runs heads alone: the value is the mean of m heads plus the mean of n tails,
    with variance (Var G − Var tail) / m + Var tail / n.
    """

    def roll(part: range, rng: np.random.Generator, head_only: bool) -> Rollouts:
        with simulation.source.copies(len(part)) as envs:
            batch = Lockstep.start(envs, env_seeds(rng, len(envs)))
            return roll_out(batch, simulation.target, simulation.gamma, rng, head_only=head_only)

    def more(count: int, stage: str, head_only: bool = False) -> list[Rollouts]:
        stream = f"truth/starts/{stage}"
        return simulation.run(partial(roll, head_only=head_only), range(count), stream)

    full = Rollouts.join(more(min(count or PILOT, PILOT), "pilot"))
    usual = count or simulation.affordable(USUAL, 2 * full.steps.mean())
    full = Rollouts.join([full, *more(usual - len(full.steps), "spread")])
    heads = full.heads

    if count is None and (variance := full.returns.var()):
        tolerance = max((RELATIVE_ERROR * full.returns.mean()) ** 2, variance / MOST)
        if (missing := variance / tolerance - usual) > 0:
            n_full = simulation.affordable(missing, full.steps.mean())
            head_cost = np.minimum(full.steps, head_steps(simulation.gamma)).mean()
            n_heads = simulation.affordable(missing, head_cost)
            if _variance(full, usual + n_heads) < variance / (usual + n_full) / 2:
                heads = Rollouts.join([full, *more(n_heads, "heads", head_only=True)]).heads
            else:
                full = Rollouts.join([full, *more(n_full, "rest")])
                heads = full.heads
    value = heads.mean() + (full.returns - full.heads).mean()
    return StartValue(float(value), float(np.sqrt(_variance(full, len(heads)))), full)


def _variance(full: Rollouts, n_heads: int) -> float:
    tail = (full.returns - full.heads).var(ddof=1)
    return float(max((full.returns.var(ddof=1) - tail) / n_heads + tail / len(full.returns), 0))

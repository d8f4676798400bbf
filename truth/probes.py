"""Monte Carlo values of states that the behavior visits."""

import logging
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from ..common.arrays import Array, FloatArray
from ..common.seeds import generator
from .batches import Simulation
from .episodes import Actor, Episode, Visit, sample_visits
from .restoring import COPY, REPLAY, RestoreError, handed_over, proves_itself, restored
from .rollouts import Rollouts, roll_out

__all__ = ["Probes", "measure_probes"]

logger = logging.getLogger(__name__)

MAX_PROBES = 256
MIN_REPEATS, MAX_REPEATS = 4, 32
NO_RESTORING = (
    "Monte Carlo rollouts with no restoring: the target takes over from the behavior, once for "
    "each probe, and the noise is judged from the spread of the start states' returns"
)


class Probes(NamedTuple):
    rows: Array
    values: FloatArray
    noise: float
    tail_bound: float
    method: str


def measure_probes(
    simulation: Simulation,
    behavior: Actor,
    episodes: Sequence[Episode],
    starts: Rollouts,
    stream: str,
    count: int | None,
) -> Probes:
    """Roll out from states of the behavior's episodes, restored in the first way that works.

    Args:
        simulation: The environment, target and discount.
        behavior: Reaches states anew, if none can be restored.
        episodes: The behavior's episodes.
        starts: Rollouts from start states, which show what a rollout costs.
        stream: The name of the random streams.
        count: The number of probes, or None for as many as the budget allows.
    """
    source, length = simulation.source, starts.steps.mean()
    for way in (COPY, REPLAY):
        if proves_itself(source, episodes, way):
            with suppress(RestoreError):
                return _from_restored(simulation, episodes, way, length, stream, count)

    logger.warning("States of %s cannot be restored, so truth has more noise.", source.name)
    longest = max(map(len, episodes))

    def roll(part: range, rng: np.random.Generator) -> Rollouts:
        with handed_over(source, behavior, len(part), longest, rng) as batch:
            return roll_out(batch, simulation.target, simulation.gamma, rng)

    count = count or simulation.affordable(MAX_PROBES, length + longest)
    done = Rollouts.join(simulation.run(roll, range(count), f"{stream}/handed over"))
    noise = starts.returns.std(ddof=1)
    return Probes(done.rows, done.returns, noise, done.tail_bounds.max(), NO_RESTORING)


def _from_restored(
    simulation: Simulation,
    episodes: Sequence[Episode],
    way: str,
    length: float,
    stream: str,
    count: int | None,
) -> Probes:
    """Roll out each probe once, then repeat the rollouts in which chance had a part."""

    def roll(visits: Sequence[Visit], rng: np.random.Generator) -> Rollouts:
        with restored(simulation.source, visits, way) as batch:
            return roll_out(batch, simulation.target, simulation.gamma, rng, restored=True)

    rng = generator(simulation.seed, f"{stream}/visits")
    replayed = sum(map(len, episodes)) / len(episodes) / 2 if way == REPLAY else 0.0
    if count is None:
        repeats = MIN_REPEATS if roll([(episodes[0], 0)], rng).random[0] else 1
        count = simulation.affordable(MAX_PROBES, (length + replayed) * repeats)
    visits = sample_visits(episodes, count, rng)
    first = Rollouts.join(simulation.run(roll, visits, f"{stream}/first"))

    values, variances, tails = first.returns, np.zeros(count), first.tail_bounds
    if len(noisy := np.flatnonzero(first.random)):
        affordable = simulation.budget / (first.steps[noisy] + replayed).sum()
        repeats = int(np.clip(affordable, MIN_REPEATS, MAX_REPEATS))
        again = [visits[index] for index in noisy.repeat(repeats - 1)]
        rest = Rollouts.join(simulation.run(roll, again, f"{stream}/repeats"))
        returns = np.column_stack([values[noisy], rest.returns.reshape(len(noisy), -1)])
        values[noisy], variances[noisy] = returns.mean(1), returns.var(1, ddof=1) / repeats
        tails = np.append(tails, rest.tail_bounds)
    method = f"Monte Carlo rollouts, from states restored by {way}"
    return Probes(first.rows, values, np.sqrt(variances.mean()), tails.max(), method)

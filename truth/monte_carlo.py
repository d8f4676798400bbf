"""Monte Carlo truth: how many rollouts to run, from where, and what they add up to."""

import logging
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..common.parallel import Workers
from ..common.seeds import generator
from ..experience import EnvSource
from ..experience.lockstep import Lockstep
from ..policies import Policy
from .episodes import Actor, Episode, Visit, sample_visits
from .restoring import COPY, REPLAY, RestoreError, handed_over, proves_itself, restored
from .result import Truth
from .rollouts import Rollouts, roll_out

__all__ = ["MonteCarlo"]

logger = logging.getLogger(__name__)

BATCH = 128
STEP_BUDGET = 200_000
"""Steps for the start value, and as many again for the probes."""
RELATIVE_ERROR = 0.005
"""The start value's standard error at which more rollouts are not worth their time."""
PILOT_STARTS, MIN_ROLLOUTS, USUAL_STARTS, MAX_STARTS = 16, 32, 256, 20_000
MAX_PROBES = 256
MIN_REPEATS, MAX_REPEATS = 4, 32


@dataclass(frozen=True)
class MonteCarlo:
    """Rollouts of a target. Each batch has its own random stream, so workers change nothing."""

    source: EnvSource
    target: Policy
    gamma: float
    seed: int
    workers: Workers

    def measure(
        self,
        behavior: Actor,
        episodes: Sequence[Episode],
        stream: str,
        n_starts: int | None,
        n_probes: int | None,
    ) -> Truth:
        """Roll out from start states, and from states of the behavior's episodes."""
        starts = self._starts(n_starts)
        probes = None
        for way in (COPY, REPLAY):
            if probes is None and proves_itself(self.source, episodes, way):
                with suppress(RestoreError):
                    probes, variances, tail = self._restored(
                        episodes, way, stream, starts, n_probes
                    )
                    method = f"Monte Carlo rollouts, from states restored by {way}"
        if probes is None:
            probes = self._handed_over(behavior, episodes, stream, starts, n_probes)
            variances, tail = starts.returns.var(ddof=1, keepdims=True), probes.tail_bounds.max()
            method = (
                "Monte Carlo rollouts with no restoring: the target takes over from the behavior, "
                "once for each probe, and the noise is judged from the start states' returns"
            )
            logger.warning("States of %s cannot be restored. Using %s.", self.source.name, method)
        return Truth(
            start_value=float(starts.returns.mean()),
            standard_error=float(starts.returns.std(ddof=1) / np.sqrt(len(starts.returns))),
            observations=probes.rows,
            values=probes.returns,
            noise=float(np.sqrt(variances.mean())),
            tail_bound=float(max(tail, starts.tail_bounds.max())),
            method=method,
        )

    def _starts(self, count: int | None) -> Rollouts:
        """Roll out a few starts to learn the cost, more to learn the spread, then the rest."""

        def run(part: range, rng: np.random.Generator) -> Rollouts:
            with self.source.copies(len(part)) as envs:
                batch = Lockstep.start(envs, rng.integers(2**63, size=len(envs)).tolist())
                return roll_out(batch, self.target, self.gamma, rng, restored=False)

        def extended(done: Rollouts, wanted: int, stream: str) -> Rollouts:
            return Rollouts.join([done, *self._batches(run, range(len(done.rows), wanted), stream)])

        pilot = range(min(count or PILOT_STARTS, PILOT_STARTS))
        done = Rollouts.join(self._batches(run, pilot, "truth/pilot"))
        done = extended(done, count or self._affordable(USUAL_STARTS, done), "truth/starts")
        if count is None and (variance := done.returns.var()):
            tolerance = max((RELATIVE_ERROR * done.returns.mean()) ** 2, variance / MAX_STARTS)
            done = extended(done, self._affordable(variance / tolerance, done), "truth/more starts")
        return done

    def _restored(
        self,
        episodes: Sequence[Episode],
        way: str,
        stream: str,
        starts: Rollouts,
        count: int | None,
    ) -> tuple[Rollouts, Any, float]:
        """The probes with their mean returns, the variances of those, and the tail bound."""

        def run(visits: Sequence[Visit], rng: np.random.Generator) -> Rollouts:
            with restored(self.source, visits, way) as batch:
                return roll_out(batch, self.target, self.gamma, rng, restored=True)

        rng = generator(self.seed, f"{stream}/visits")
        replayed = np.mean([len(episode) for episode in episodes]) / 2 if way == REPLAY else 0.0
        if count is None:
            random = run(sample_visits(episodes, 1, rng), rng).random[0]
            count = self._affordable(MAX_PROBES, starts, replayed, MIN_REPEATS if random else 1)
        visits = sample_visits(episodes, count, rng)
        first = Rollouts.join(self._batches(run, visits, f"{stream}/first"))

        noisy = np.flatnonzero(first.random)
        values, variances, tails = first.returns.copy(), np.zeros(count), first.tail_bounds
        if len(noisy):
            affordable = STEP_BUDGET / (first.steps[noisy] + replayed).sum()
            repeats = int(np.clip(affordable, MIN_REPEATS, MAX_REPEATS))
            again = [visits[index] for index in noisy.repeat(repeats - 1)]
            rest = Rollouts.join(self._batches(run, again, f"{stream}/repeats"))
            returns = np.column_stack([values[noisy], rest.returns.reshape(len(noisy), -1)])
            values[noisy], variances[noisy] = returns.mean(1), returns.var(1, ddof=1) / repeats
            tails = np.append(tails, rest.tail_bounds)
        return first._replace(returns=values), variances, tails.max()

    def _handed_over(
        self,
        behavior: Actor,
        episodes: Sequence[Episode],
        stream: str,
        starts: Rollouts,
        count: int | None,
    ) -> Rollouts:
        longest = max(map(len, episodes))

        def run(part: range, rng: np.random.Generator) -> Rollouts:
            with handed_over(self.source, behavior, len(part), longest, rng) as batch:
                return roll_out(batch, self.target, self.gamma, rng, restored=False)

        count = count or self._affordable(MAX_PROBES, starts, longest)
        return Rollouts.join(self._batches(run, range(count), f"{stream}/handed over"))

    def _affordable(
        self, wanted: float, like: Rollouts, extra_steps: float = 0, repeats: int = 1
    ) -> int:
        """As many of the wanted states as the budget pays for, but never very few."""
        budget = STEP_BUDGET / (1 if self.source.max_copies > 1 else 4)  # No batching: dear steps.
        cost = (like.steps.mean() + extra_steps) * repeats
        return int(max(min(wanted, budget / cost), MIN_ROLLOUTS))

    def _batches(
        self, run: Callable[[Any, np.random.Generator], Rollouts], items: Sequence[Any], stream: str
    ) -> list[Rollouts]:
        size = min(BATCH, self.source.max_copies)
        jobs = [
            (items[first : first + size], generator(self.seed, stream, first))
            for first in range(0, len(items), size)
        ]
        workers = self.workers if len(jobs) > 1 else Workers()
        return list(workers.map(lambda job: run(*job), jobs))

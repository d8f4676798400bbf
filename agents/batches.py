"""An agent's batches: live rounds, a log with its sample first, and the checks that come before."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import islice
from typing import Any

import numpy as np

from ..common.errors import WislstdError
from ..common.parallel import Workers
from ..common.spaces import bounds
from ..estimators import WISLSTD
from ..experience import LogSource, Transitions, collect, map_rounds, round_sizes
from ..experience.sampling import sample_first
from ..experience.transitions import with_boundaries
from ..fitting.feature_choice import FeatureChoice
from ..fitting.ratios import with_ratios
from ..fitting.running import Running
from ..fitting.sample import SAMPLE_ROWS
from .learner import Batch, Learner
from .problem import Problem

LARGEST = {"observation": 1e18, "reward": 1e100, "importance ratio": 1e100}
"""Beyond these, tile numbers and sums of squares overflow."""


def live_batches(
    problem: Problem, learner: Learner, steps: int, first_round: int, workers: Workers
) -> Iterator[Batch]:
    """One batch for each round. Once the sample is full, workers also add up their own A and b."""
    source, target, behavior = problem.live()
    seed, workers = learner.settings.seed, source.usable(workers)

    def rounds(steps: int, first: int, learn: Callable[[Batch], Running] | None) -> Iterator[Batch]:
        def one_round(number: int, size: int) -> Batch:
            (batch,) = rated(problem, collect(source, behavior, [target], size, seed, number))
            return batch._replace(learned=learn and learn(batch))

        return map_rounds(one_round, steps, first, workers)

    filling = len([*round_sizes(SAMPLE_ROWS - learner.rows, first_round)])
    unsplit = (
        sum(islice(round_sizes(steps, first_round), filling)) if workers != Workers() else steps
    )
    yield from rounds(unsplit, first_round, None)
    if steps > unsplit:
        yield from rounds(steps - unsplit, first_round + filling, learner.splitter())


def log_batches(
    problem: Problem,
    log: LogSource,
    columns: Mapping[str, Any] | None,
    estimate_behavior: bool,
    room: int,
    seed: int,
    in_order: int = 0,
    skip: int = 0,
) -> Iterator[Batch]:
    """A log's rows, of which the first batch fills the `room` left in the sample.

    The first `skip` are left out. Of those, `in_order` were taken in the log's own order.
    """

    def read() -> Iterator[Transitions]:
        return after(in_order, with_boundaries(problem.read(log, columns, estimate_behavior)))

    batches, done = sample_first(read, room, seed) if room > 0 else read(), in_order
    for batch in rated(problem, problem.prepared(batches)):
        if (done := done + len(batch.transitions)) > skip:
            yield batch._replace(transitions=batch.transitions[skip - done :])


def rated(problem: Problem, batches: Iterable[Transitions]) -> Iterator[Batch]:
    """Batches with usable ratios. A function becomes a policy only once its log is open."""
    return (Batch(*pair) for pair in with_ratios(batches, lambda: problem.target))


def after(rows: int, batches: Iterable[Transitions]) -> Iterator[Transitions]:
    """All but the first rows."""
    for batch in batches:
        if rows < len(batch):
            yield batch[rows:]
        rows = max(rows - len(batch), 0)


def require_moderate(batch: Transitions) -> None:
    """Refuse numbers that a fit could not hold."""
    with np.errstate(over="ignore"):
        columns = batch.observation, batch.reward, batch.rho
    for (name, limit), column in zip(LARGEST.items(), columns, strict=True):
        if (size := float(max(column.max(), -column.min()))) > limit:
            raise WislstdError(
                f"One {name} has size {size:.3g}, over the limit of {limit:g}. Check the data, or "
                "rescale it."
            )


def require_usable_features(learner: Learner, width: int) -> None:
    """Try the features that were asked for on two made-up states, to refuse them at once."""
    if learner.features is None and learner.settings.features == "auto":
        return
    states = np.repeat([[0.0], [1.0]], width, axis=1)
    if learner.target.space is not None:
        states = np.clip(states, *bounds(learner.target.space))
    choice = FeatureChoice(states, learner.target, learner.settings.seed)
    features = learner.features or choice.named(learner.settings.features)
    dense = isinstance(features(states[:1]), np.ndarray)
    WISLSTD(features.n_features, storage="dense" if dense else "auto")

"""The true mean episode return: the sum of rewards within a horizon, with no discount."""

from typing import NamedTuple

from ..common.parallel import Workers
from ..experience import EnvSource
from ..policies import Policy, fingerprint
from .batches import STEP_BUDGET, Simulation
from .cache import cached
from .exact import proved_table
from .starts import measure_starts


class ReturnTruth(NamedTuple):
    mean: float
    standard_error: float


def measure_return(
    source: EnvSource,
    target: Policy,
    horizon: int,
    seed: int,
    *,
    n_starts: int | None = None,
    workers: Workers | None = None,
    cache: bool = True,
    exact: bool = True,
) -> ReturnTruth:
    """Over at most `horizon` steps, or until the environment cuts an episode itself.

    The other arguments are those of `measure_truth`.
    """

    def measure() -> dict[str, float]:
        if exact and (table := proved_table(source, target)):
            return {"mean": table.episode_return(target, horizon), "standard_error": 0.0}
        limited = source.ending_at(horizon)
        simulation = Simulation(limited, target, 1.0, seed, source.usable(workers), STEP_BUDGET)
        return dict(zip(ReturnTruth._fields, measure_starts(simulation, n_starts)[:2], strict=True))

    key = [
        "return",
        source.fingerprint,
        fingerprint(target),
        horizon,
        str(seed),
        str(n_starts),
        exact,
    ]
    usable = cache and source.cacheable and fingerprint(target) is not None
    return cached(key if usable else None, measure, ReturnTruth)

"""Ground truth by the best method that an environment allows."""

import time

import numpy as np

from ..common.errors import WislstdError
from ..common.memory import require_memory
from ..common.parallel import Workers
from ..common.seeds import generator
from ..common.spaces import width
from ..experience import EnvSource
from ..experience.live.lockstep import Lockstep
from ..policies import Policy, fingerprint
from .batches import STEP_BUDGET, Simulation
from .cache import cached
from .episodes import Visit, behavior_actor, sample_visits, target_actor, walk
from .exact import TransitionTable, proved_table
from .probes import measure_probes
from .result import Truth
from .rollouts import EndlessError, require_discount
from .starts import measure_starts

__all__ = ["is_slow", "measure_truth"]

WALK_STEPS = 8_000
EXACT_PROBES = 2_000
ROUGH_STARTS, ROUGH_PROBES, ROUGH_STEPS = 8, 16, 2_000
SLOW_SECONDS = 2e-4
"""At this time for a step, the whole truth takes minutes."""


def measure_truth(
    source: EnvSource,
    target: Policy,
    behavior: Policy,
    gamma: float,
    seed: int,
    *,
    purpose: str = "train",
    n_starts: int | None = None,
    n_probes: int | None = None,
    workers: Workers | None = None,
    cache: bool = True,
    exact: bool = True,
    rough: bool = False,
) -> Truth:
    """Measure the target's start value, and its values in states that the behavior visits.

    Args:
        source: The environment.
        target: The policy to evaluate.
        behavior: The policy whose visits give the probes.
        gamma: The discount. 1 needs a target that terminates.
        seed: Fixes the result, through streams that collection never uses.
        purpose: Another name gives other probes, and the same start value.
        n_starts: Rollouts from start states. By default, as many as a budget of steps allows.
        n_probes: Probe states. By default, likewise.
        workers: Where rollouts run. It does not change the result.
        cache: Whether to use the cache, where all that truth depends on has a fingerprint.
        exact: Whether to use a transition table, where there is a right one.
        rough: Whether to make only a few rollouts, for a first look.
    """
    if rough:
        n_starts, n_probes, cache = ROUGH_STARTS, ROUGH_PROBES, False
    require_discount(gamma)
    for name, count in (("n_starts", n_starts), ("n_probes", n_probes)):
        if count is not None:
            if count < 2:
                raise WislstdError(f"{name} must be 2 or more, not {count}.")
            row_bytes = 8 * (width(source.observation_space) + 8)
            require_memory(count * row_bytes, f"{count:,} rollouts", f"Lower {name}.")

    def measure() -> Truth:
        stream, actor = f"truth/probes/{purpose}", behavior_actor(behavior, target)
        rng = generator(seed, stream)
        episodes = walk(source, actor, ROUGH_STEPS if rough else WALK_STEPS, rng)
        if exact and (table := proved_table(source, target)) and table.explains(episodes):
            visits = sample_visits(episodes, n_probes or EXACT_PROBES, rng)
            return _exact_truth(table, target, gamma, visits)
        simulation = Simulation(
            source,
            target,
            gamma,
            seed,
            source.usable(workers),
            ROUGH_STEPS if rough else STEP_BUDGET,
        )
        start = measure_starts(simulation, n_starts)
        probes = measure_probes(simulation, actor, episodes, start.rollouts, stream, n_probes)
        return Truth(
            start_value=start.value,
            standard_error=start.standard_error,
            observations=probes.rows,
            values=probes.values,
            noise=float(probes.noise),
            tail_bound=float(max(probes.tail_bound, start.rollouts.tail_bounds.max())),
            method=probes.method,
        )

    policies = (
        [fingerprint(target), fingerprint(behavior)] if cache and source.cacheable else [None]
    )
    settings = [float(gamma), str(seed), purpose, str(n_starts), str(n_probes), exact]
    key = None if None in policies else [source.fingerprint, policies, settings]
    return cached(key, lambda: vars(measure()), Truth)


def is_slow(source: EnvSource, target: Policy) -> bool:
    """Whether the median of a few steps is slow."""
    actor, rng, seconds = target_actor(target), generator(0, "truth/timing"), []
    with source.copies(1) as envs:
        batch = Lockstep.start(envs, [0])
        for _ in range(20):
            action, began = actor(batch, rng), time.perf_counter()
            _, terminated, truncated = batch.step(action)
            seconds.append(time.perf_counter() - began)
            if (ended := terminated | truncated).any():
                batch.reset(ended)
    return bool(np.median(seconds) > SLOW_SECONDS)


def _exact_truth(
    table: TransitionTable, target: Policy, gamma: float, visits: list[Visit]
) -> Truth:
    values, possible = table.values(target, gamma), table.starts > 0
    probes = np.array([episode.rows[step] for episode, step in visits])
    if np.isnan(values[possible]).any() or np.isnan(values[probes]).any():
        raise EndlessError(
            "The target may never terminate, so it has no value at gamma = 1. Use a lower gamma."
        )
    return Truth(
        start_value=float(table.starts[possible] @ values[possible]),
        standard_error=0.0,
        observations=probes,
        values=values[probes[:, 0]],
        noise=0.0,
        tail_bound=0.0,
        method="exact values, from the environment's transition table",
    )

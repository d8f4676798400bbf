"""Collecting the behavior's experience, in rounds that each depend on their arguments alone."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import chain, islice, repeat
from numbers import Integral
from typing import TypeVar

import numpy as np

from ...common.arrays import Array
from ...common.errors import WislstdError
from ...common.parallel import Workers
from ...common.seeds import env_seeds, generator
from ...policies import Policy, act, needs_masks
from ..transitions import Transitions
from .lockstep import Lockstep
from .source import EnvSource

__all__ = ["ROUND_STEPS", "collect", "collect_rounds", "map_rounds", "round_sizes"]

Result = TypeVar("Result")

ROUND_STEPS = 25_000
FIRST_ROUNDS = (3_000, 4_000, 6_000, 9_000, 12_000, 16_000)
"""Short rounds let learning show early. Long ones batch the policy over more environments."""
MAX_ENVS = 64
ROUNDS_AHEAD = 32


def collect(
    source: EnvSource,
    behavior: Policy,
    targets: Sequence[Policy],
    steps: int,
    seed: int,
    round_number: int,
) -> list[Transitions]:
    """Run one round: exactly `steps` rows, in new episodes, with open ones flagged truncated.

    Returns:
        One batch for each target. They share every array but `target_prob`.
    """
    if steps < 1:
        raise WislstdError(f"The number of steps must be 1 or more, not {steps}.")
    rng = generator(seed, "collection", round_number)
    masked = any(map(needs_masks, [behavior, *targets]))
    history: list[dict[str, Array]] = []
    with source.copies(min(max(steps // source.episode_steps, 1), MAX_ENVS)) as envs:
        batch = Lockstep.start(envs, env_seeds(rng, len(envs)))
        age = np.zeros(len(envs), int)
        for _ in range(-(-steps // len(envs))):
            rows, masks = batch.rows, batch.masks() if masked else None
            choice = act(behavior, targets, rows, rng, masks)
            reward, terminated, truncated = batch.step(choice.action)
            age += 1
            truncated |= age >= source.episode_steps
            history.append(
                {
                    "observation": rows,
                    "action": choice.action,
                    "reward": reward,
                    "next_observation": batch.rows,
                    "terminated": terminated,
                    "truncated": truncated,
                    "behavior_prob": choice.behavior_prob,
                    "target_prob": choice.target_probs.T,
                    **({} if masks is None else {"action_mask": masks}),
                }
            )
            if (last := terminated | truncated).any():
                batch.reset(last)
                age[last] = 0

    # The last step may overshoot by a row in some environments.
    lengths = (steps - 1 - np.arange(len(envs))) // len(envs) + 1
    kept = np.arange(len(history)) < lengths[:, None]
    columns = {name: np.stack([step[name] for step in history], 1)[kept] for name in history[0]}
    ends = lengths.cumsum() - 1
    columns["truncated"][ends] |= ~columns["terminated"][ends]
    target_probs = np.ascontiguousarray(columns.pop("target_prob").T)
    shared = Transitions(**columns)
    return [replace(shared, target_prob=probs) for probs in target_probs]


def collect_rounds(
    source: EnvSource,
    behavior: Policy,
    targets: Sequence[Policy],
    total_steps: int,
    seed: int,
    first_round: int = 0,
    workers: Workers | None = None,
) -> Iterator[list[Transitions]]:
    """Collect `total_steps` more rows, in rounds numbered from `first_round`."""

    def one_round(number: int, steps: int) -> list[Transitions]:
        return collect(source, behavior, targets, steps, seed, number)

    return map_rounds(one_round, total_steps, first_round, source.usable(workers))


def map_rounds(
    function: Callable[[int, int], Result], total_steps: int, first_round: int, workers: Workers
) -> Iterator[Result]:
    """`function(round_number, steps)` for each round, in order, with bounded memory."""
    if not isinstance(total_steps, Integral) or total_steps < 0:
        raise WislstdError(f"The number of steps must be a whole number, not {total_steps!r}.")
    jobs = enumerate(round_sizes(total_steps, first_round), first_round)
    while window := list(islice(jobs, ROUNDS_AHEAD)):  # Workers must not outrun the reader.
        yield from workers.map(lambda job: function(*job), window)


def round_sizes(total_steps: int, first_round: int = 0) -> Iterator[int]:
    """The steps of each round."""
    sizes = chain(FIRST_ROUNDS[first_round:], repeat(ROUND_STEPS))
    while total_steps > 0:
        yield (size := min(next(sizes), total_steps))
        total_steps -= size

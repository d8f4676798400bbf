"""Following a policy in a learned model."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from ..common.arrays import Array, FloatArray, IntArray
from ..common.progress import shown
from .model import Dynamics
from .regression import MEMBERS

FADED = 0.02
"""A rollout stops once its episode has ended with all but this chance."""

Actor = Callable[[Array], Array]
"""From standardized states to encoded actions."""


class Imagined(NamedTuple):
    """Imagined steps. Termination is never drawn: each step has its chance of it instead."""

    rollout: IntArray
    step: IntArray
    state: Array
    action: Array
    reward: FloatArray
    ending: FloatArray
    next_state: Array


def imagine(
    model: Dynamics, actor: Actor, states: Array, steps: int, rng: np.random.Generator | None
) -> Iterator[Imagined]:
    """Yield each step of the rollouts from these states. Rollout i runs in member i mod 2.

    Its noise, which is left out without `rng`, depends on i and the step alone. So two targets
    meet the same luck, and rollouts i and i + 2 of every four meet the opposite.
    """
    count = len(states)
    running, alive = np.arange(count), np.ones(count)
    for step in range(steps):
        action, noise = actor(states), None
        if rng is not None:
            drawn = rng.integers(len(model.noises), size=count + MEMBERS)
            twin, member = running // MEMBERS % 2, running % MEMBERS
            noise = drawn[running // (2 * MEMBERS) * MEMBERS + member] ^ twin
        outcomes = model(running % MEMBERS, states, action)
        following = model.next_state(outcomes, noise)
        number = np.full(len(running), step)
        yield Imagined(running, number, states, action, outcomes.reward, outcomes.ending, following)
        alive = alive * (1 - outcomes.ending)
        if not (kept := alive > FADED).any():
            return
        states, alive, running = following[kept], alive[kept], running[kept]


def roll_out(
    model: Dynamics, actor: Actor, states: Array, steps: int, rng: np.random.Generator
) -> Imagined:
    """The same steps, one rollout after another."""
    columns = zip(*shown(imagine(model, actor, states, steps, rng), "Rollouts", steps), strict=True)
    joined = Imagined._make(map(np.concatenate, columns))
    order = np.argsort(joined.rollout, kind="stable")
    return Imagined._make(column[order] for column in joined)

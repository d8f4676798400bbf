"""The target's rows in a learned model, and the values V̂ that WIS-LSTD(λ) fits to them."""

import numpy as np

from ..common.arrays import Array
from ..common.seeds import generator
from ..dynamics.model import Dynamics
from ..dynamics.rollouts import roll_out
from ..estimators.scan import forward_scan
from .actors import ScaledActor
from .automatic_features import slopes_metric, smooth, turned_tiles
from .estimate import Question
from .holdout import Fit, Holdout, stage
from .model_free import RIDGE
from .sample import Sample
from .value_function import ValueFunction
from .value_network import ValueNetworks

IMAGINED_ROWS = 150_000
"""From the starts, for 100,000 real rows. Half as many more begin at logged states."""
PILOT_ROLLOUTS, MAX_STEPS = 16, 1000
IMAGINED_DECAY, IMAGINED_RIDGE = 0.95, 10.0
"""Imagined rows are the target's own, so a long trace costs nothing."""


def imagined_rows(
    data: Holdout,
    model: Dynamics,
    actor: ScaledActor,
    question: Question,
    seed: int,
    rng: np.random.Generator,
) -> tuple[Sample, int]:
    """The target's rows in the model, and how many of them begin at the starts."""
    sample, memory = data.sample, round(1 / max(1 - question.gamma, 1 / MAX_STEPS))
    starts = sample.observation[data.starts]
    steps = max(min(3 * memory, MAX_STEPS), question.horizon or 1)
    budget = IMAGINED_ROWS * min(len(sample) / 100_000, 1) ** 0.6 / max(sample.width / 50, 1)

    def rollouts(states: Array, length: int, purpose: str) -> Sample:
        act = actor.sampling(sample, generator(seed, purpose, 0))
        rows = roll_out(model, act, states, length, generator(seed, purpose, 1))
        return Sample.of_columns(
            observation=rows.state,
            next_observation=rows.next_state,
            action=rows.action,
            reward=rows.reward,
            rho=np.ones(len(rows.reward)),
            gamma_next=question.gamma * (1 - rows.ending),
            terminated=rows.ending == 1,
            last=np.append(rows.step[1:] == 0, True),
            start=rows.step == 0,
            step=rows.step if purpose == "starts" else np.full(len(rows.step), -1),
        )

    def from_starts(count: int, purpose: str) -> Sample:
        return rollouts(starts[np.arange(count) % len(starts)], steps, purpose)

    length = len(from_starts(PILOT_ROLLOUTS, "pilot")) / PILOT_ROLLOUTS
    count = max(round(budget / length), PILOT_ROLLOUTS)
    if 2 * count > len(starts):  # Every start can have its turn, and equally often.
        count = max(round(count / len(starts)), 1) * len(starts)
    first, brief = from_starts(count, "starts"), memory // 2 + 1
    logged = rng.integers(len(sample), size=round(budget / 2 / min(brief, length)) + 1)
    second = rollouts(sample.observation[logged], brief, "logged states")
    return Sample.join([first, second]), len(first)


def imagined_values(rows: Sample, seed: int, rng: np.random.Generator) -> Fit:
    """WIS-LSTD(λ) on tiles, on top of a network that was regressed on the returns."""
    few, base = rows[np.flatnonzero(rows.episode % 4 == 0)], ValueFunction(rows.best_constant())
    errors = few.td_errors(base(few.states))
    fit = Fit.of([base + stage(few, errors, smooth(rows.width, seed), IMAGINED_DECAY, RIDGE)], rows)
    networks = ValueNetworks(rows.observation, np.sign(rows.episode % 10), 1, rng)
    # Rollouts soon run together, so their first steps say the most.
    weights = (1 + forward_scan((~rows.last).astype(float), np.ones(len(rows))) / 10) ** -0.5
    for _ in range(2):
        returns = fit.values[0, : len(rows)] + rows.traced(rows.td_errors(fit.values[0]))
        fit = Fit.of(networks.fit(returns, weights), rows)
    metric = slopes_metric(fit.functions[0], rows.observation)
    tiles = turned_tiles(rows.observation, metric, (20, min(len(rows) / 500, 250)), 8, rng)
    added = stage(rows, rows.td_errors(fit.values[0]), tiles, IMAGINED_DECAY, IMAGINED_RIDGE)
    return fit + Fit.of([added], rows)

"""An ensemble of small networks for (s, a) → (s′, r, terminated), on standardized states."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from ..common.arrays import Array, BoolArray, FloatArray, IntArray
from ..common.training import updates_for
from .regression import CHUNK_ROWS, MEMBERS, Classifier, Regression

UPDATES = 1500
HIDDEN, WIDE_HIDDEN, WIDE = [64, 64, 64], [96, 96, 96], 12
"""More than `WIDE` inputs get the wider layers."""
ENDING_HIDDEN = [32, 32]
KEPT_RESIDUALS = 2048


class Observed(NamedTuple):
    """Real transitions, in float32, with actions encoded."""

    states: Array
    here: IntArray
    following: IntArray
    """Where in `states` each row begins and ends."""
    action: Array
    reward: FloatArray
    terminated: BoolArray
    fold: IntArray


class Outcomes(NamedTuple):
    """What a model expects of n rows."""

    reward: FloatArray
    ending: FloatArray
    """The chance of termination."""
    state: Array
    """The mean next state, if the episode goes on."""
    spread: Array
    """Its standard deviation."""


@dataclass(frozen=True, kw_only=True)
class Dynamics:
    """Next states are learned only from rows that go on, since those of the others may be junk."""

    moves: Regression
    """s′ − s, and then the reward, of a step that goes on."""
    last_reward: Regression
    endings: Classifier
    """It sees the mean next state too, where a goal is easiest to tell."""
    reward_shift: float
    reward_scale: float
    noises: Array
    """Held-out residuals in units of the spread. Rows 2i and 2i + 1 are opposite."""
    low: Array
    high: Array
    grid: Array
    """The step between whole numbers in a column that holds no others, and otherwise 0."""

    def __call__(self, member: IntArray, state: Array, action: Array) -> Outcomes:
        """The outcomes that each row's member expects."""
        reward, ending = np.empty((2, len(state)))
        moved, spread = np.empty((2, *state.shape), np.float32)
        for k in range(MEMBERS):
            own = np.flatnonzero(member == k)
            for first in range(0, len(own), CHUNK_ROWS):
                rows = own[first : first + CHUNK_ROWS]
                inputs = np.concatenate([here := state[rows], action[rows]], axis=1)
                mean, deviation = self.moves(k, inputs)
                moved[rows], spread[rows] = (there := here + mean[:, :-1]), deviation[:, :-1]
                ending[rows] = chance = self.endings(k, np.concatenate([inputs, there], axis=1))
                last = self.last_reward(k, inputs)[0][:, 0]
                reward[rows] = mean[:, -1] + chance * (last - mean[:, -1])
        return Outcomes(self.reward_shift + self.reward_scale * reward, ending, moved, spread)

    def next_state(self, outcomes: Outcomes, noise: IntArray | None) -> Array:
        """With these rows of `noises`, or none, and within the logged range."""
        state = outcomes.state
        if noise is not None:
            state = state + outcomes.spread * self.noises[noise]
        state = np.minimum(np.maximum(state, self.low), self.high)
        if (whole := self.grid > 0).any():
            low, grid = self.low[whole], self.grid[whole]
            state[:, whole] = low + np.rint((state[:, whole] - low) / grid) * grid
        return state


def fit_dynamics(data: Observed, grid: Array, rng: np.random.Generator) -> Dynamics:
    """One fit serves every target."""
    inputs, ends, fold = (
        np.hstack([data.states[data.here], data.action]),
        data.terminated,
        data.fold,
    )
    state = inputs[:, : len(grid)]
    shift, scale = float(data.reward.mean()), float(data.reward.std()) or 1.0
    reward = ((data.reward[:, None] - shift) / scale).astype(np.float32)
    hidden = WIDE_HIDDEN if inputs.shape[1] > WIDE else HIDDEN
    # An update costs more with more columns, so there are fewer.
    updates = updates_for(int((~ends).sum()), round(UPDATES / max(inputs.shape[1] / 50, 1) ** 0.7))
    changes = np.hstack([data.states[data.following], reward])
    changes[:, :-1] -= state
    moves = Regression.fit(inputs, changes, ~ends, fold, hidden, updates, rng)
    del changes
    few = updates_for(int(ends.sum()), UPDATES // 2)
    model = Dynamics(
        moves=moves,
        last_reward=Regression.fit(inputs, reward, ends, fold, ENDING_HIDDEN, few, rng),
        endings=Classifier([], 0.0, 0.0),
        reward_shift=shift,
        reward_scale=scale,
        noises=np.zeros((2, len(grid)), np.float32),
        low=data.states.min(axis=0),
        high=data.states.max(axis=0),
        grid=grid,
    )
    if ends.any():
        inputs = np.hstack([inputs, model(fold, state, data.action).state])
    del state
    endings = Classifier.fit(inputs, ends, fold, ENDING_HIDDEN, updates // 3, rng)
    noises = model.noises if ends.all() else _noises(model, data, rng)
    return replace(model, endings=endings, noises=noises)


def _noises(model: Dynamics, data: Observed, rng: np.random.Generator) -> Array:
    """The part of the residuals that the members' disagreement explains is error, not noise."""
    rows = rng.choice(np.flatnonzero(~data.terminated), KEPT_RESIDUALS)
    state, following = data.states[data.here[rows]], data.states[data.following[rows]]
    own, other = (model((data.fold[rows] + k) % MEMBERS, state, data.action[rows]) for k in (0, 1))
    unit = np.where(own.spread > 0, own.spread, np.inf)
    residuals, gaps = (following - own.state) / unit, (other.state - own.state) / unit
    error = np.abs(gaps).mean(axis=0) / np.maximum(np.abs(residuals).mean(axis=0), 1e-12)
    noises = residuals * np.sqrt(np.maximum(1 - error**2, 0))
    return np.stack([noises, -noises], axis=1).reshape(-1, noises.shape[1]).astype(np.float32)

"""The target as it acts in a learned model."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy.spatial import KDTree

from ..common.arrays import Array, FloatArray
from ..common.spaces import Space, bounds, categories
from ..dynamics.model import Dynamics
from ..dynamics.regression import CHUNK_ROWS, MEMBERS
from ..dynamics.rollouts import Actor, imagine
from ..policies import Policy, is_deterministic, needs_masks
from ..policies.sb3.model import ModelPolicy
from ..policies.sb3.network import Perceptron
from .sample import Sample
from .scaling import Scaler
from .value_function import ValueFunction

LOOKAHEAD_STEPS = 100
BLEND, BLENDED_EVERY = 0.1, 10
"""Smooth values take this share of what is left, so often. That tempers a chaotic task's luck."""


@dataclass(frozen=True)
class ActionCode:
    """Actions as a model's input: one-hot if they are discrete, and otherwise in [−2, 2]."""

    space: Space

    def __call__(self, actions: Any) -> Array:
        low, high, sizes = self._layout
        offsets = np.reshape(actions, (len(actions), -1)) - low
        if not sizes.any():
            return np.asarray(4 * offsets / (high - low) - 2, np.float32)
        code = np.zeros((len(offsets), sizes.sum()), np.float32)
        np.put_along_axis(code, offsets.astype(int) + sizes.cumsum() - sizes, 1, axis=1)
        return code

    @cached_property
    def _layout(self) -> tuple[FloatArray, FloatArray, Array]:
        return *bounds(self.space), categories(self.space)


@dataclass(frozen=True)
class ScaledActor:
    """A policy on standardized states."""

    policy: Policy
    scaler: Scaler
    code: ActionCode

    @property
    def can_be_saved(self) -> bool:
        """Whether it is one fixed action for each state, given by plain arrays."""
        policy = self.policy
        plain = isinstance(policy, ModelPolicy) and isinstance(policy.network, Perceptron)
        return plain and is_deterministic(policy) and not needs_masks(policy)

    def sampling(self, sample: Sample | None, rng: np.random.Generator) -> Actor:
        """An imagined state gets the action mask of the nearest state in the sample."""
        tree, masks = None, None
        if sample is not None and sample.action_mask is not None and needs_masks(self.policy):
            states, first = np.unique(sample.observation, axis=0, return_index=True)
            tree, masks = KDTree(states), sample.action_mask[first]

        def act(states: Array) -> Array:
            legal = None if tree is None or masks is None else masks[tree.query(states, eps=1)[1]]
            return self.code(self.policy.distribution(self.scaler.rows(states), legal).sample(rng))

        return act


@dataclass(frozen=True)
class Lookahead:
    """Values from rollouts in each member, with `function` for what lies beyond them."""

    model: Dynamics
    actor: ScaledActor
    function: ValueFunction
    gamma: float

    def __call__(self, states: Array) -> FloatArray:
        firsts = range(0, max(len(states), 1), CHUNK_ROWS)
        return np.concatenate([self._returns(states[i : i + CHUNK_ROWS]) for i in firsts])

    def _returns(self, states: Array) -> FloatArray:
        states, act = (
            states.repeat(MEMBERS, axis=0),
            self.actor.sampling(None, np.random.default_rng(0)),
        )
        returns, discount = np.zeros(len(states)), np.ones(len(states))
        for rows in imagine(self.model, act, states, LOOKAHEAD_STEPS, None):
            returns[rows.rollout] += discount[rows.rollout] * rows.reward
            discount[rows.rollout] *= self.gamma * (1 - rows.ending)
            states[rows.rollout] = rows.next_state
            if rows.step[0] % BLENDED_EVERY == BLENDED_EVERY - 1:
                returns[rows.rollout] += (
                    BLEND * discount[rows.rollout] * self.function(rows.next_state)
                )
                discount[rows.rollout] *= 1 - BLEND
        returns += discount * self.function(states)
        return np.asarray(returns.reshape(-1, MEMBERS).mean(axis=1))

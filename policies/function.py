"""A policy given as a function from observations to actions, or to their probabilities."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np
from gymnasium import spaces

from ..common.arrays import Array, BoolArray
from ..common.errors import WislstdError
from ..common.seeds import generator
from ..common.spaces import Space, bounds, categories, from_rows, width
from .actions import Blocks
from .distributions import Categorical, Distribution, PointMass

TRIAL_ROWS = 101
"""No observation or action is likely to have this size, so a batch's shape is unmistakable."""
CHECK_EVERY = 16


class Rule:
    """A function that is written for a batch of observations or for one, called on rows.

    Args:
        function: The user's.
        observations: Turns rows into the batch that it expects.
        components: The numbers in an action. Results of another size are probabilities.
        numbers: Turns what it returns into numbers.
    """

    def __init__(
        self,
        function: Callable[[Any], Any],
        observations: Callable[[Array], Any],
        components: int,
        numbers: Callable[[Array], Array] = np.asarray,
    ) -> None:
        self.description = function_name(function)
        self.batched: bool | None = None
        self._function, self._observations, self._numbers = function, observations, numbers
        self._components, self._calls = components, 0

    def __call__(self, rows: Array) -> Array:
        """Its results, shape (n, numbers). Now and then it runs twice, to see if it samples."""
        if self.batched is None:
            self._try(rows[np.arange(TRIAL_ROWS) * max(len(rows) // TRIAL_ROWS, 1) % len(rows)])
        results = self._results(rows, bool(self.batched))
        if self._calls % CHECK_EVERY == 0 and results.shape[1] == self._components:
            self._require_repeats(results, rows, bool(self.batched))
        self._calls += 1
        return self._numbers(results)

    def _try(self, rows: Array) -> None:
        """A function of one observation may run on a batch too, but then mixes up its rows."""
        failures = []
        for batched in (True, False):
            try:
                results = self._results(rows, batched)
            except Exception as error:  # It may fail in any way on the kind it is not written for.
                failures.append(" ".join(f"{type(error).__name__}: {error}".split())[:200])
                continue
            if acts := results.shape[1] == self._components:
                self._require_repeats(results, rows, batched)
            if not (batched and acts) or self._keeps_rows_apart(results, rows):
                self.batched = batched
                return
            failures.append("each row's result depends on the others")
        raise WislstdError(
            f"The {self.description} must return actions, or a batch's action probabilities. It "
            f"fails on a batch of observations ({failures[0]}) and on one ({failures[1]})."
        )

    def _keeps_rows_apart(self, results: Array, rows: Array) -> bool:
        try:
            order = generator(0, "rule").integers(len(rows), size=len(rows) // 2)
            return _alike(self._results(rows[order], True), results[order], share=0.97)
        except Exception:
            return False

    def _require_repeats(self, results: Array, rows: Array, batched: bool) -> None:
        if not _alike(self._results(rows, batched), results, share=1):
            raise WislstdError(
                f"The {self.description} gave two results for one observation, so it samples or "
                "keeps a memory. Make it deterministic, or return the actions' probabilities."
            )

    def _results(self, rows: Array, batched: bool) -> Array:
        batch = self._observations(rows.copy())
        if not batched:
            each = [_plain(self._function(_one(batch, row))) for row in range(len(rows))]
            return np.array([result.ravel() for result in each])
        result = _plain(self._function(batch))
        if len(rows) > 1 and result.shape[:1] != (len(rows),):
            raise WislstdError(f"it returned shape {result.shape} for {len(rows)} observations")
        return result.reshape(len(rows), -1)


class FunctionPolicy:
    """The size of the function's results tells actions from probabilities."""

    def __init__(self, function: Any, observation_space: Space, action_space: Space) -> None:
        self.observation_space, self.action_space = observation_space, action_space
        if not isinstance(function, Rule):
            function = Rule(function, partial(from_rows, observation_space), width(action_space))
        self._rule: Rule = function
        self.description = self._rule.description
        self.deterministic = isinstance(action_space, spaces.Box)
        """For discrete actions, it is known once the function has been called."""
        self._blocks = Blocks(action_space)
        self._sizes, self._low = categories(action_space), bounds(action_space)[0]

    def distribution(self, rows: Array, masks: BoolArray | None = None) -> Distribution:
        table, space = self._rule(rows), self.action_space
        if table.dtype.kind not in "biuf":
            raise WislstdError(f"The {self.description} returned {table[0, 0]!r}, not a number.")
        if table.shape[1] == width(space):
            self.deterministic = True
            return self._certain(table)
        if table.shape[1] != self._blocks.width or not self._rule.batched:
            raise WislstdError(
                f"The {self.description} returned {table.shape[1]} numbers for an observation. It "
                f"must return an action from {space}, or for discrete actions, take a batch of "
                "observations and return a row of probabilities for each."
            )
        return self._blocks.distribution(table, lambda block: Categorical(block).probs)

    def _certain(self, actions: Array) -> Distribution:
        space, choice = self.action_space, actions - self._low
        valid = np.isfinite(choice)
        if not isinstance(space, spaces.Box):
            valid &= (choice >= 0) & (choice < self._sizes) & (choice == choice.round())
        if not valid.all():
            action = actions[valid.all(axis=1).argmin()].tolist()
            raise WislstdError(
                f"The {self.description} returned {action}, which is not in {space}."
            )
        if isinstance(space, spaces.Box):
            return PointMass(actions, space)
        table = np.zeros((len(actions), self._blocks.width))
        columns = choice.astype(int) + self._sizes.cumsum() - self._sizes
        table[np.arange(len(actions))[:, None], columns] = 1
        return self._blocks.distribution(table, lambda block: block)


def function_name(function: Any) -> str:
    """How a function is described."""
    return f"function {getattr(function, '__name__', type(function).__name__)}"


def _one(batch: Any, row: int) -> Any:
    """One observation of a batch, as an environment gives it."""
    if isinstance(batch, Mapping):
        return {key: _one(part, row) for key, part in batch.items()}
    return tuple(_one(part, row) for part in batch) if isinstance(batch, tuple) else batch[row]


def _plain(result: Any) -> Array:
    if isinstance(result, tuple) and len(result) == 2 and result[1] is None:  # SB3's predict.
        result = result[0]
    return np.array(result.detach().cpu().numpy() if hasattr(result, "detach") else result)


def _alike(one: Array, other: Array, share: float) -> bool:
    """Whether this share of the rows agree, but for a float32 network's rounding."""
    if one.shape != other.shape:
        return False
    floats = one.dtype.kind == other.dtype.kind == "f"
    same = np.isclose(one, other, 1e-4, 1e-5, equal_nan=True) if floats else one == other
    return bool(same.all(axis=1).mean() >= share)

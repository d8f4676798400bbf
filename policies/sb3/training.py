"""What a model remembers of its training, held against the observations and returns of a run."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np
from gymnasium import spaces

from ...common.arrays import Array, FloatArray
from ...common.spaces import Space, bounds, categories, to_rows

RECENT_EPISODES = 20
FEWEST_EPISODES = 5
MOST_ROWS, MOST_COLUMNS = 5_000, 64


@dataclass(frozen=True, eq=False)
class Training:
    """Rows are in the model's own order, one for each environment that it was trained in."""

    name: str
    space: Space
    seen: Array | None
    """The network's last input."""
    original: Array | None
    """Under VecNormalize, the same before normalising. Without it, the observation before."""
    input_sizes: FloatArray | None
    """The root mean square of each of the network's inputs, as its optimizer recorded them."""
    returns: FloatArray
    lengths: FloatArray
    epsilon: float
    """The last exploration rate, of a DQN."""
    undecided: bool = False
    """Whether it may have been trained under a VecNormalize that is not at hand."""

    @classmethod
    def of(cls, name: str, data: Any, space: Space, moments: Mapping[Any, Any]) -> "Training":
        """From a model's attributes, and the state of its actor's optimizer."""
        seen, original = (
            to_rows(space, last) if isinstance(last, np.ndarray | dict) else None
            for last in (getattr(data, key, None) for key in ("_last_obs", "_last_original_obs"))
        )
        recorded: Any = getattr(data, "ep_info_buffer", None)
        episodes = [
            (episode["r"], episode["l"])
            for episode in (recorded if hasattr(recorded, "__iter__") else ())
            if isinstance(episode, dict) and {"r", "l"} <= episode.keys()
        ]
        returns, lengths = np.array(episodes[-RECENT_EPISODES:], float).reshape(-1, 2).T
        sizes, epsilon = _input_sizes(moments, space), getattr(data, "exploration_rate", 0.0)
        return cls(name, space, seen, original, sizes, returns, lengths, float(epsilon or 0))

    @property
    def has_returns(self) -> bool:
        """Whether it has enough to judge others by."""
        return len(self.returns) >= FEWEST_EPISODES

    @cached_property
    def unbounded(self) -> bool:
        """Whether it has observed anything in the space that NormalizeObservation declares."""
        acted = self.seen is not None or self.input_sizes is not None
        plain = isinstance(self.space, spaces.Box) and self.space.dtype == np.float32
        return acted and plain and bool(np.isinf(bounds(self.space)).all())

    def lost_normalization(self, rows: Array, space: Space) -> str | None:
        """Why the network's inputs cannot have been raw ones like these, from this space."""
        if not len(rows):
            return None
        rows = rows[:: len(rows) // MOST_ROWS + 1].astype(np.float64)
        real = None if self.seen is None else _could_be_real(self.seen, rows, self.space)
        sizes = np.sqrt(np.mean(rows**2, axis=0))
        standardized = self.inputs_were_standardized(sizes)
        if real and not standardized:
            return None
        wrapped = standardized or real is False
        if self.unbounded and np.isfinite(bounds(space)).any():
            low, high = bounds(space)
            outside = self.seen is not None and ((self.seen < low) | (self.seen > high)).any()
            wrapped |= bool(outside) or self._misfit(1) < self._misfit(sizes)
        if self.undecided and self.original is not None:
            control = _could_be_real(self.original, rows, self.space)
            if self.seen is None or real is False:
                lost = standardized if self.seen is None else control is not False
            else:
                lost = self._last_input_is_a_score(rows, lenient=standardized)
            if lost and not (self.unbounded and self.seen is None):
                return (
                    f"{self.name} was trained with VecNormalize, to judge by its inputs, but its "
                    "statistics were not found. Name their file with --vecnormalize, or pass "
                    "'none' if its observations were not normalised."
                )
        if self.unbounded and wrapped:
            return (
                f"{self.name} was trained on normalised observations, to judge by its inputs, as "
                "under NormalizeObservation or VecNormalize. Give it an environment with that "
                "wrapper, frozen, or its statistics with --vecnormalize; or pass 'none' there."
            )
        return None

    def inputs_were_standardized(self, raw_sizes: FloatArray) -> bool:
        """Whether every input was about 1 in size, which raw ones of these sizes are not."""
        if self.input_sizes is None or not len(found := np.log10(self.input_sizes[self._used])):
            return False
        spread = np.subtract(*np.quantile(found, [1 if len(found) < 6 else 0.75, 0]))
        even = spread < 0.35 and abs(np.median(found)) < 0.3
        # A task that declares no bounds often scales its own features, over more than one run sees.
        least = (0.45 if self.unbounded else 0.2) + 0.3 * (len(found) < 3)
        return bool(even and self._misfit(raw_sizes) > max(least, 2 * self._misfit(1)))

    def shortfall(self, returns: FloatArray, lengths: Array | None = None) -> str | None:
        """Why episodes with these returns cannot be from the policy and task of its training."""
        if not (self.has_returns and len(returns)):
            return None
        if lengths is not None:
            limit = np.sum(self.lengths == self.lengths.max())
            if limit > 1 and lengths.max() > self.lengths.max():
                return None  # It had another time limit.
            ends_early = 2 * limit < len(self.lengths)
            if ends_early and self.lengths.min() <= lengths.mean() <= self.lengths.max():
                return None  # It does what it did, and only the reward may differ.
        worst, typical = self.returns.min(), np.median(self.returns)
        margin = max(typical - worst, abs(worst) / 4) / 2 + 2 * returns.std() / len(returns) ** 0.5
        if returns.mean() >= worst - margin:
            return None
        return (
            f"The target earns {returns.mean():.4g} an episode here, but its last "
            f"{len(self.returns)} in training earned {worst:.4g} to {self.returns.max():.4g}. "
            "Check that the environment, its arguments and wrappers, and any VecNormalize "
            "statistics are those of its training."
        )

    @cached_property
    def _used(self) -> Array:
        return np.zeros(0, bool) if self.input_sizes is None else self.input_sizes > 1e-9

    def _misfit(self, sizes: FloatArray | float) -> float:
        """How many powers of ten the inputs' sizes were from these."""
        if self.input_sizes is None or not (used := self._used & (sizes > 0)).any():
            return np.inf
        ratio = self.input_sizes[used] / np.broadcast_to(sizes, used.shape)[used]
        return float(np.sqrt(np.mean(np.log10(ratio) ** 2)))

    def _last_input_is_a_score(self, rows: FloatArray, *, lenient: bool) -> bool:
        """Whether it is near the original's standard score, and out of these rows' range."""
        assert self.seen is not None
        assert self.original is not None
        changed = (self.seen != self.original).any(axis=0) & (np.ptp(rows, axis=0) > 0)
        rows, seen, original = (a[:, changed] for a in (rows, self.seen, self.original))
        score = (original - rows.mean(axis=0)) / rows.std(axis=0)
        low, high = rows.min(axis=0), rows.max(axis=0)
        beyond = np.maximum(low - seen, seen - high) - np.maximum(low - original, original - high)
        escaped = (((seen < low) | (seen > high)) & (beyond > (high - low) / 4)).any()
        reach = np.linalg.norm(seen - original) * (2 if lenient else 0.5)
        nearer = np.linalg.norm(seen - score) < reach
        return bool((escaped or nearer) if lenient else (escaped and nearer))


def _input_sizes(moments: Mapping[Any, Any], space: Space) -> FloatArray | None:
    """A weight's gradient is its bias's times the input, and optimizers keep both mean squares."""
    squares = [
        np.asarray(state[key].cpu(), np.float64)
        for _, state in sorted(moments.items())
        for key in ("exp_avg_sq", "square_avg")
        if key in state
    ]
    for weight, bias in pairwise(squares[:3]):  # log_std may come first.
        first = bias.ndim == 1 and weight.shape == (len(bias), *(space.shape or ()))
        if first and isinstance(space, spaces.Box) and weight.ndim == 2 and bias.sum() > 0:
            sizes: FloatArray = np.sqrt(weight.sum(axis=0) / bias.sum())
            return sizes
    return None


def _could_be_real(points: Array, rows: FloatArray, space: Space) -> bool | None:
    """Whether points obey the rows' exact laws, such as cos² + sin² = 1; None if there are none."""
    moving = (categories(space) == 0) & (np.ptp(rows, axis=0) > 0)
    whole = moving & (rows == rows.round()).all(axis=0)
    laws = [bool((points[:, whole] == points[:, whole].round()).all())] * int(whole.any())
    varied = np.flatnonzero(moving & ~whole)[:MOST_COLUMNS]
    varied = varied[[len(np.unique(rows[:, column])) > 100 for column in varied]]
    if len(varied) and len(np.unique(rows, axis=0)) > 20 * len(varied):
        both = np.vstack([rows, points])[:, varied]
        both = (both - both[: len(rows)].mean(axis=0)) / both[: len(rows)].std(axis=0)
        terms = np.hstack([np.ones((len(both), 1)), both, both**2])
        _, sizes, directions = np.linalg.svd(terms[: len(rows)], full_matrices=False)
        exact = directions[sizes < 1e-6 * np.sqrt(len(rows))]
        laws += [bool(np.abs(terms[len(rows) :] @ exact.T).max() < 1e-3)] if len(exact) else []
    return all(laws) if laws else None

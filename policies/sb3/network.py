"""An SB3 actor's forward pass in NumPy."""

from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np
from gymnasium import spaces

from ...common.arrays import Array
from ...common.errors import WislstdError
from ...common.network import Layer, forward
from ...common.spaces import Space, bounds, categories, parts, width


class Outputs(NamedTuple):
    """What a network computes for n rows."""

    scores: Array
    """Logits or action values; for Box actions, the mean before any clipping or squashing."""
    std: Array | None = None


class Network(Protocol):
    def __call__(self, rows: Array, /) -> Outputs:
        """Run on rows that are normalised already."""
        ...


@dataclass
class InputEncoder:
    """Rows to a network's float32 input, with Discrete and MultiDiscrete columns one-hot."""

    space: Space

    def __post_init__(self) -> None:
        space = self.space
        kinds = spaces.Discrete | spaces.MultiDiscrete
        hot = np.concatenate([np.full(width(one), isinstance(one, kinds)) for one in parts(space)])
        sizes = np.where(hot, categories(space), 1)
        self._hot, self._plain = np.flatnonzero(hot), np.flatnonzero(~hot)
        self._offsets, self._width = sizes.cumsum() - sizes, int(sizes.sum())
        self._highest = bounds(space)[1][hot]

    def __call__(self, rows: Array) -> Array:
        if not len(self._hot):
            return rows.astype(np.float32, copy=False)
        values = rows[:, self._hot]
        if not ((values >= 0) & (values <= self._highest)).all():
            raise WislstdError("A discrete observation lies outside the policy's space.")
        x = np.zeros((len(rows), self._width), np.float32)
        x[:, self._offsets[self._plain]] = rows[:, self._plain]
        x[np.arange(len(rows))[:, None], self._offsets[self._hot] + values.astype(np.intp)] = 1
        return x


@dataclass(frozen=True, kw_only=True)
class Perceptron:
    """Hidden layers and a linear head, in float32 as SB3 runs them."""

    encoder: InputEncoder
    hidden: tuple[Layer, ...]
    head: Layer
    limit: float | None = None
    """The scores are clipped to ±limit."""
    log_std: Layer | None = None
    log_std_range: tuple[float, float] = (-np.inf, np.inf)
    variance: Layer | None = None
    """gSDE: maps the squares of the last hidden layer to the variance."""

    def __call__(self, rows: Array) -> Outputs:
        x = forward(self.hidden, self.encoder(rows))
        scores = self.head(x)
        if self.limit is not None:
            scores = scores.clip(-self.limit, self.limit)
        if self.variance is not None:
            return Outputs(scores, np.sqrt(self.variance(x * x), dtype=np.float64))
        if self.log_std is not None:
            log_std = self.log_std(x).clip(*self.log_std_range)
            return Outputs(scores, np.exp(log_std, dtype=np.float64))
        return Outputs(scores)

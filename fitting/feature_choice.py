"""Feature maps sized from a sample of states, by name."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from gymnasium.spaces import Discrete

from ..common.arrays import FloatArray
from ..common.errors import WislstdError
from ..common.spaces import categories
from ..features import (
    Concatenation,
    FeatureMap,
    FourierBasis,
    NetworkFeatures,
    OneHot,
    RandomFourier,
    SampledTiles,
    TileCoding,
    data_ranges,
)
from .sample import thinned
from .target import Target

SIZES = {
    "tiles": ("tiles", "tilings"),
    "fourier": ("order", "coupling", "max_features"),
    "random-fourier": ("n_features", "bandwidth"),
    "network": (),
    "one-hot": (),
}
"""The kinds that have a name, and the sizes that each takes."""

MAX_ONE_HOT, MAX_LISTED = 1_000_000, 1024
RARE_ROWS, RARE_SHARE = 5, 0.05
"""Whole numbers are labels if few rows lie in states that were seen less often than this."""
MEASURED_ROWS = 50_000


def parse_features(text: str) -> list[tuple[str, dict[str, Any]]]:
    """The kinds and sizes in text such as `tiles:tiles=8x12,tilings=4+network`."""
    parsed = []
    for part in text.replace(" ", "").lower().split("+"):
        kind, _, sizes = part.partition(":")
        if kind not in SIZES:
            raise WislstdError(f"Unknown features {part!r}. Use auto, {', '.join(SIZES)}.")
        pairs = [size.partition("=")[::2] for size in sizes.split(",") if size]
        try:
            parsed.append((kind, {name: _size(kind, name, value) for name, value in pairs}))
        except ValueError:
            allowed = ", ".join(f"{name}=N" for name in SIZES[kind]) or "no sizes"
            raise WislstdError(
                f"Cannot read the features {part!r}: {kind} takes {allowed}."
            ) from None
    return parsed


def _size(kind: str, name: str, value: str) -> Any:
    SIZES[kind].index(name)
    if name == "tiles" and "x" in value:
        return [int(count) for count in value.split("x")]
    return float(value) if name == "bandwidth" else int(value)


@dataclass(frozen=True)
class FeatureChoice:
    """Builds maps that suit these states and this target."""

    states: FloatArray
    target: Target
    seed: int
    tiles_per_tiling: int = 100

    @cached_property
    def tabular(self) -> bool:
        """Whether states are labels, or whole numbers that are often repeated."""
        if any((part != part.round()).any() for part in (self.states[:100], self.states)):
            return False
        if isinstance(self.target.space, Discrete) or 0 < self._listed <= MAX_LISTED:
            return True
        seen = SampledTiles.one_per_state(self.states)
        counts = np.bincount(seen(self.states).indices.ravel())
        return bool(counts[counts < RARE_ROWS].sum() <= RARE_SHARE * len(self.states))

    def one_per_state(self, states: FloatArray) -> FeatureMap:
        """For all states of a small space, and otherwise for these."""
        listed = self.target.space is not None and 0 < self._listed <= MAX_LISTED
        return self._one_hot() if listed else SampledTiles.one_per_state(states)

    @cached_property
    def _listed(self) -> float:
        """The number of states in a discrete space, and otherwise 0."""
        space = self.target.space
        return 0.0 if space is None else float(categories(space).prod(dtype=float))

    @cached_property
    def _measured(self) -> FloatArray:
        most = min(MEASURED_ROWS, 50 * MEASURED_ROWS // self.states.shape[1])
        return np.asarray(thinned(self.states, most), np.float64)

    def named(self, text: str) -> FeatureMap:
        """The map that `text` names. "auto" is one-hot for tabular states, and otherwise tiles."""
        if text == "auto":
            text = "one-hot" if self.tabular else "tiles"
        makers: dict[str, Callable[..., FeatureMap]] = {
            "tiles": self._tiles,
            "fourier": lambda **sizes: FourierBasis(*data_ranges(self._measured), **sizes),
            "random-fourier": self._random_fourier,
            "network": self._network,
            "one-hot": self._one_hot,
        }
        maps = [makers[kind](**sizes) for kind, sizes in parse_features(text)]
        return maps[0] if len(maps) == 1 else Concatenation(maps)

    def quick(self, most: int) -> FeatureMap:
        """The "auto" map, or random Fourier features if its tiles are more than `most`."""
        if self.tabular or (self.states.shape[1] < 8 and self._tiles().n_features <= most):
            return self.named("auto")
        return self._random_fourier(256)

    def _random_fourier(self, n_features: int = 512, bandwidth: float | None = None) -> FeatureMap:
        bandwidth = 0.35 * self.states.shape[1] ** 0.5 if bandwidth is None else bandwidth
        states = self._measured
        spread = np.where(
            np.ptp(states, axis=0), np.clip(states, *data_ranges(states)).std(axis=0), 1
        )
        return RandomFourier(states.mean(axis=0), spread, n_features, bandwidth, self.seed)

    def _tiles(self, **sizes: Any) -> FeatureMap:
        width = self.states.shape[1]
        across = 8 if width >= 8 else int(np.clip(self.tiles_per_tiling ** (1 / width) - 1, 4, 32))
        sizes.setdefault("tiles", across)
        return TileCoding(*data_ranges(self._measured), **sizes)

    def _network(self) -> FeatureMap:
        if self.target.network is None:
            raise WislstdError(
                "network features need a target that is an SB3 model with tanh or ReLU layers "
                "and Box observations."
            )
        units = NetworkFeatures(self.target.network)(self.states[:: len(self.states) // 4096 + 1])
        return NetworkFeatures(self.target.network, float(np.sqrt(units.var(axis=0).mean())) or 1.0)

    def _one_hot(self) -> FeatureMap:
        if (
            self.target.space is not None
            and 0 < categories(self.target.space).prod(dtype=float) <= MAX_ONE_HOT
        ):
            return OneHot(self.target.space)
        if (self.states != self.states.round()).any():
            raise WislstdError("one-hot features need discrete observations. Use tiles or fourier.")
        return SampledTiles.one_per_state(self.states)

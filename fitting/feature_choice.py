"""Feature maps sized from a sample of states: by name, or as the tuner needs them."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from gymnasium.spaces import Discrete

from ..common.arrays import FloatArray
from ..common.errors import WislstdError
from ..common.seeds import generator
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
from .target import Target

SIZES = {
    "tiles": ("tiles", "tilings"),
    "fourier": ("order", "coupling", "max_features"),
    "random-fourier": ("n_features", "bandwidth"),
    "network": (),
    "one-hot": (),
}
"""The kinds that have a name, and the sizes that each takes."""

MAX_ONE_HOT = 1_000_000
ROWS_PER_STATE, FEW_LABELS = 5, 1000
MAX_COARSE_TILES = 600
ROWS_PER_COARSE_TILE, ROWS_PER_FINE_TILE = 50, 8
MAX_HIDDEN = 512
WIDTHS = np.geomspace(16, 0.002, 14)
"""Tile widths to measure, in standard deviations."""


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
        if (self.states != self.states.round()).any():
            return False
        distinct, single = self._seen_states().n_features, self.states.shape[1] == 1
        labels = isinstance(self.target.space, Discrete) or (single and distinct <= FEW_LABELS)
        return labels or ROWS_PER_STATE * distinct <= len(self.states)

    @cached_property
    def scale(self) -> FloatArray:
        """Each column's spread, which outliers do not decide."""
        spread = np.clip(self.states, *data_ranges(self.states)).std(axis=0)
        return np.where(np.ptp(self.states, axis=0) > 0, spread, 1.0)

    def named(self, text: str) -> FeatureMap:
        """The map that `text` names. "auto" is one-hot for tabular states, and otherwise tiles."""
        if text == "auto":
            text = "one-hot" if self.tabular else "tiles"
        makers: dict[str, Callable[..., FeatureMap]] = {
            "tiles": self._tiles,
            "fourier": lambda **sizes: FourierBasis(*data_ranges(self.states), **sizes),
            "random-fourier": self._random_fourier,
            "network": self._network,
            "one-hot": self._one_hot,
        }
        maps = [makers[kind](**sizes) for kind, sizes in parse_features(text)]
        return maps[0] if len(maps) == 1 else Concatenation(maps)

    def quick(self, most: int) -> FeatureMap:
        """The "auto" map, or random Fourier features if its tiles are more than `most`."""
        features = self.named("auto")
        return (
            features if self.tabular or features.n_features <= most else self._random_fourier(256)
        )

    @cached_property
    def coarse_tiles(self) -> FeatureMap:
        """Tiles that each hold many rows."""
        return self._turned_tiles(np.diag(1 / self.scale), 20, self._coarse_limit, 12, "coarse")

    def fine_tiles(self, metric: FloatArray) -> FeatureMap:
        """Tiles in `states @ metric`, from where the coarse ones stop to a few rows in each."""
        most = len(self.states) / ROWS_PER_FINE_TILE + 2
        return self._turned_tiles(metric, self._coarse_limit * 2 / 3, most, 20, "fine")

    def waves(self) -> FeatureMap:
        """Random Fourier features, with the target's last hidden layer if that is known."""
        small = (
            self.target.network is not None
            and len(self.target.network.layers[-1].bias) <= MAX_HIDDEN
        )
        return self.named("random-fourier:n_features=384" + "+network" * small)

    @property
    def _coarse_limit(self) -> float:
        return min(MAX_COARSE_TILES, len(self.states) / ROWS_PER_COARSE_TILE + 2)

    def _random_fourier(self, n_features: int = 512, bandwidth: float | None = None) -> FeatureMap:
        bandwidth = 0.35 * self.states.shape[1] ** 0.5 if bandwidth is None else bandwidth
        return RandomFourier(self.states.mean(axis=0), self.scale, n_features, bandwidth, self.seed)

    def _turned_tiles(
        self, metric: FloatArray, fewest: float, most: float, tilings: int, purpose: str
    ) -> FeatureMap:
        """Tilings from one in which the states fill `fewest` tiles to one with `most`."""
        rng, counts = generator(self.seed, f"{purpose} tiles"), [1]
        for width in WIDTHS:
            counts.append(SampledTiles.covering(self.states, metric, [width], rng).n_features)
            if counts[-1] > most:
                break
        measured = np.log(np.maximum.accumulate(counts[1:])), np.log(WIDTHS[: len(counts) - 1])
        widest, narrowest = np.exp(np.interp(np.log([min(fewest, most), most]), *measured))
        widths = np.geomspace(widest, narrowest, tilings)
        return SampledTiles.covering(self.states, metric, widths, rng)

    def _tiles(self, **sizes: Any) -> FeatureMap:
        width = self.states.shape[1]
        across = 8 if width >= 8 else int(np.clip(self.tiles_per_tiling ** (1 / width) - 1, 4, 32))
        sizes.setdefault("tiles", across)
        return TileCoding(*data_ranges(self.states), **sizes)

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
        return self._seen_states()

    def _seen_states(self) -> FeatureMap:
        return SampledTiles.one_per_state(self.states)

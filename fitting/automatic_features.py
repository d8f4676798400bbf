"""The feature maps of the automatic fit, on standardized states."""

from collections.abc import Callable

import numpy as np

from ..common.arrays import Array, FloatArray
from ..common.network import HiddenLayers
from ..features import Concatenation, FeatureMap, NetworkFeatures, RandomFourier, SampledTiles
from ..features.sampled_tiles import MAX_AXES
from .sample import thinned
from .scaling import FAR

WIDTHS = np.geomspace(16, 0.002, 14)
"""Tile widths to measure, in standard deviations."""
ROWS_PER_MEASURED_TILE = 30


def smooth(width: int, seed: int) -> FeatureMap:
    """The columns, and a few long waves."""
    waves = RandomFourier(np.zeros(width), np.ones(width), 32, 2 * width**0.5, seed)
    columns = NetworkFeatures(HiddenLayers(np.zeros(width), np.ones(width), FAR, ()))
    return Concatenation([columns, waves])


def slopes_metric(function: Callable[[Array], FloatArray], states: Array) -> FloatArray:
    """M such that `states @ M` is stretched along the directions in which a function changes."""
    width = states.shape[1]
    states = thinned(states, min(500, 10_000 // width))
    steps = 0.1 * np.eye(width, dtype=np.float32)[:, None]
    ahead, behind = (function((states + s).reshape(-1, width)) for s in (steps, -steps))
    slopes = (ahead - behind).reshape(width, -1)
    sizes, directions = np.linalg.eigh(slopes @ slopes.T / (np.abs(slopes).max() or 1.0) ** 2)
    shares = np.abs(sizes) / sizes.mean() if sizes.any() else np.ones(width)
    least = 0.1 * min(1, (4 / width) ** 2)  # No direction is ignored, unless there are many.
    return np.asarray(directions * np.sqrt(shares + least))[:, -MAX_AXES:]


def turned_tiles(
    states: Array,
    metric: FloatArray,
    counts: tuple[float, float],
    tilings: int,
    rng: np.random.Generator,
) -> FeatureMap:
    """Tilings in `states @ metric`, with from `counts[0]` to `counts[1]` tiles in use."""
    most = counts[1] + 2
    states, filled = thinned(states, round(ROWS_PER_MEASURED_TILE * most)), [1]
    for width in WIDTHS:
        filled.append(SampledTiles.covering(states, metric, [width], rng).n_features)
        if filled[-1] > most:
            break
    measured = np.log(np.maximum.accumulate(filled[1:])), np.log(WIDTHS[: len(filled) - 1])
    widest, narrowest = np.exp(np.interp(np.log([min(counts[0], most), most]), *measured))
    return SampledTiles.covering(states, metric, np.geomspace(widest, narrowest, tilings), rng)

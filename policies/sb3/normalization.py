"""VecNormalize's observation statistics, frozen."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from gymnasium import spaces

from ...common.arrays import Array, FloatArray
from ...common.errors import WislstdError
from ...common.spaces import Space, width


@dataclass(frozen=True)
class Normalization:
    """Rows ↦ clip((rows − shift) / scale, ±clip), with one entry of each for every column."""

    shift: FloatArray
    scale: FloatArray
    clip: FloatArray

    def __call__(self, rows: Array) -> FloatArray:
        scaled: FloatArray = (rows - self.shift) / self.scale
        return np.minimum(np.maximum(scaled, -self.clip, out=scaled), self.clip, out=scaled)


def freeze(source: Any, space: Space, name: str) -> Normalization | None:
    """Copy the statistics of a VecNormalize, or of a record read from its file.

    Returns:
        None if it leaves observations as they are.
    """
    try:
        if not source.norm_obs:
            return None
        if isinstance(space, spaces.Dict) != isinstance(source.obs_rms, dict):
            kind = "Dict" if isinstance(source.obs_rms, dict) else "plain"
            raise ValueError(f"they are for another model, which has {kind} observations")
        if isinstance(space, spaces.Dict):
            keys = getattr(source, "norm_obs_keys", None) or list(source.obs_rms)
            by_key = {key: source.obs_rms[key] for key in keys}
            if not by_key.keys() <= space.keys():
                raise ValueError(f"they are for the keys {keys}")
            columns = [_columns(source, by_key.get(key), part) for key, part in space.items()]
        else:
            columns = [_columns(source, source.obs_rms, space)]
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        raise WislstdError(
            f"{name} does not hold VecNormalize statistics for this model: {error}."
        ) from error
    return Normalization(*np.hstack(columns))


def _columns(source: Any, moments: Any, part: Space) -> FloatArray:
    if moments is None:
        return np.repeat([[0.0], [1.0], [np.inf]], width(part), axis=1)
    if np.shape(moments.mean) != part.shape or not isinstance(part, spaces.Box):
        raise ValueError(f"their shape is {np.shape(moments.mean)}, not {part.shape}")
    if not (np.isfinite([moments.mean, moments.var]).all() and np.min(moments.var) >= 0):
        raise ValueError("they are not finite")
    scale = np.sqrt(moments.var + source.epsilon).ravel()
    return np.array([np.ravel(moments.mean), scale, np.full(len(scale), float(source.clip_obs))])

"""VecNormalize's observation statistics, frozen."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from gymnasium import spaces

from ...common.arrays import Array, FloatArray
from ...common.errors import WislstdError
from ...common.spaces import Space, bounds, to_rows, width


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


def was_normalized(data: Any, space: Space, off_policy: bool) -> bool | None:
    """Whether a model's attributes show training under VecNormalize; None if they cannot tell."""
    if getattr(data, "wislstd_normalized", None) is not None:  # Set by `train_target`.
        return bool(data.wislstd_normalized)
    original = getattr(data, "_last_original_obs", None)
    if not off_policy:
        return original is not None or (False if getattr(data, "num_timesteps", 0) else None)
    # Off-policy algorithms always keep an original, so only the normalised copy can tell.
    # It is float32, and often leaves the bounds. A model's own environment is better evidence.
    if original is None or getattr(data, "_last_obs", None) is None or getattr(data, "env", None):
        return None
    seen, raw = to_rows(space, data._last_obs), to_rows(space, original)
    low, high = bounds(space)
    seen_outside, raw_outside = (((rows < low) | (rows > high)).any() for rows in (seen, raw))
    escaped = seen_outside and not raw_outside
    return True if escaped or seen.itemsize < raw.itemsize else None


def explains_last_observation(normalization: Normalization, data: Any, space: Space) -> bool:
    """Whether an off-policy model's last input is nearer the normalised original than the raw."""
    last = [getattr(data, name, None) for name in ("_last_obs", "_last_original_obs")]
    if any(observation is None for observation in last):
        return True
    seen, raw = (to_rows(space, observation) for observation in last)
    return bool(np.abs(normalization(raw) - seen).sum() <= np.abs(raw - seen).sum())

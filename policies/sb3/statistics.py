"""Choosing the VecNormalize statistics that a model was trained with, or none."""

import logging
import os
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from ...common.errors import WislstdError
from ...common.spaces import Space, bounds, to_rows
from . import locations
from .normalization import Normalization, freeze
from .saved import read_statistics
from .training import Training

logger = logging.getLogger(__name__)

HARMLESS_WRAPPERS = ("VecNormalize", "VecMonitor", "VecCheckNan", "VecVideoRecorder")
EXACT, CLOSE = 1e-4, 0.15
"""Root mean squared errors of a normalised observation: by rounding, and by drift in training."""


def live_statistics(env: Any) -> Any:
    """The VecNormalize among a model's vector wrappers, which must not include others."""
    found = None
    while "venv" in getattr(env, "__dict__", ()):
        name = type(env).__name__
        if name == "VecTransposeImage":
            raise WislstdError("Image observations are not supported: use a vector of state.")
        if name not in HARMLESS_WRAPPERS or (name == "VecNormalize" and found is not None):
            raise WislstdError(
                f"The model's environment has a {name}, which cannot be reproduced. If it changes "
                "neither observations nor actions, pass model.policy and vecnormalize instead."
            )
        found, env = env if name == "VecNormalize" else found, env.venv
    return found


def are_blank(live: Any, model: Any) -> bool:
    """Whether a trained model was loaded into a new VecNormalize, which has yet to learn."""
    if live is None or not (live.training and live.norm_obs) or model._last_obs is not None:
        return False
    moments = next(iter(live.obs_rms.values())) if isinstance(live.obs_rms, dict) else live.obs_rms
    return bool(moments.count < min(model.num_timesteps / 10, 100))


def given_statistics(source: Any, space: Space) -> Normalization | None:
    """Those of a VecNormalize or of its file. "none" has none."""
    if not isinstance(source, str | os.PathLike):
        return freeze(source, space, f"The {type(source).__name__}")
    if str(source) == "none":
        return None
    return freeze(read_statistics(Path(source)), space, str(source))


def was_normalized(data: Any, training: Training, off_policy: bool) -> bool | None:
    """Whether a model's attributes show training under VecNormalize; None if they cannot tell."""
    if getattr(data, "wislstd_normalized", None) is not None:  # Set by `train_target`.
        return bool(data.wislstd_normalized)
    seen, raw = training.seen, training.original
    if not off_policy:
        return raw is not None or (False if getattr(data, "num_timesteps", 0) else None)
    # Off-policy algorithms always keep an original, so only the normalised copy can tell.
    if seen is None or raw is None:
        return None
    if getattr(data, "env", None) and data.replay_buffer is not None and data.replay_buffer.size():
        return False  # It was trained in the environment that it holds, and not loaded into it.
    low, high = bounds(training.space)  # The copy is float32, and often leaves the bounds.
    seen_outside, raw_outside = (((rows < low) | (rows > high)).any() for rows in (seen, raw))
    return True if (seen_outside and not raw_outside) or seen.itemsize < raw.itemsize else None


def find_statistics(
    path: Path | None, training: Training, needed: bool | None
) -> tuple[Normalization | None, bool]:
    """The statistics beside a model's file, and whether that settles how it was trained."""
    file, own = locations.statistics_file(path) if path else (None, False)
    if file is not None and own:
        return given_statistics(file, training.space), True
    if needed is False:
        return None, True
    nearby = _readable(locations.small_pickles(path) if path else [], training.space)
    for other, (record, normalization) in nearby.items():
        if normalization and _error(normalization, training, record) < EXACT:
            if other != file:
                logger.warning("Using %s, which gives what %s last observed.", other, path)
            return normalization, True
    fitting = [other for other, (_, found) in nearby.items() if found and _fits(found, training)]
    if file is not None and (needed or file in fitting or (file in nearby and not nearby[file][1])):
        return given_statistics(file, training.space), True
    if needed or (fitting and training.original is not None):
        hint = f" It may be {fitting[0] if fitting else min(nearby)}." if nearby else ""
        raise WislstdError(
            f"{training.name} was trained with VecNormalize, but its statistics were not found. "
            "Name their file with --vecnormalize, or pass 'none' if its observations were not "
            f"normalised.{hint}"
        )
    if file is not None:
        read_statistics(file)  # A damaged file may be the model's own.
        logger.warning("Ignoring %s: it does not fit what %s last observed.", file, path)
    return None, False


def _readable(files: list[Path], space: Space) -> dict[Path, tuple[Any, Normalization | None]]:
    found = {}
    for file in files:
        with suppress(WislstdError):  # It holds something else, or is another model's.
            record = read_statistics(file)
            found[file] = record, freeze(record, space, "")
    return found


def _error(normalization: Normalization, training: Training, record: Any = None) -> float:
    """Between the model's last input, and the normalised original that it or the record kept."""
    originals = [training.original]
    with suppress(AttributeError, WislstdError):
        originals.append(to_rows(training.space, record.old_obs))
    errors = [
        np.sqrt(np.mean((normalization(raw) - training.seen) ** 2))
        for raw in originals
        if raw is not None and training.seen is not None and raw.shape == training.seen.shape
    ]
    return float(min(errors, default=np.inf))


def _fits(normalization: Normalization, training: Training) -> bool:
    """Whether the model's inputs suit statistics that may be from another time in its training."""
    sizes = np.hypot(normalization.shift, normalization.scale)
    if training.inputs_were_standardized(sizes):
        return True
    if training.seen is None or training.original is None:
        return training.input_sizes is None
    as_raw = np.sqrt(np.mean((training.original - training.seen) ** 2))
    return bool(_error(normalization, training) < min(CLOSE, as_raw / 2))

"""Which spaces a policy may have, and whether they match those that it is used with."""

import logging

import numpy as np
from gymnasium import spaces

from ..common.errors import WislstdError
from ..common.spaces import Space, bounds, categories, parts

logger = logging.getLogger(__name__)

UNBOUNDED = 1e38
"""Old files write the largest float32 for infinity."""


def require_action_space(space: Space) -> None:
    """Refuse an action space on which ratios are not defined."""
    if isinstance(space, spaces.Box):
        if not (space.is_bounded() and (space.low < space.high).all()):
            raise WislstdError(
                f"Box actions need finite bounds with low < high, not {_name(space)}."
            )
    elif not isinstance(space, spaces.Discrete | spaces.MultiDiscrete | spaces.MultiBinary):
        raise WislstdError(f"{type(space).__name__} action spaces are not supported.")


def require_model_spaces(observation_space: Space, action_space: Space) -> None:
    """Refuse the spaces on which an SB3 model cannot be reproduced."""
    require_action_space(action_space)
    for part in [*parts(observation_space), action_space]:
        if isinstance(part, spaces.Box) and len(part.shape) == 3 and part.dtype == np.uint8:
            raise WislstdError("Image observations are not supported: use a vector of state.")
        if np.any(getattr(part, "start", 0)):
            raise WislstdError(
                f"SB3 ignores the start of {_name(part)}. Shift the space to start at 0."
            )


def require_same_actions(own: Space, given: Space) -> None:
    """Refuse an action space that differs from the policy's in kind, shape or bounds."""
    if not (_same_layout(own, given) and _same_bounds(own, given)):
        raise WislstdError(
            f"The policy's action space is {_name(own)}, which does not match {_name(given)}. "
            "Use the environment that it was trained on."
        )


def require_same_observations(own: Space, given: Space, *, any_key_order: bool = False) -> None:
    """Refuse an observation space of another kind or shape. Bounds change between versions."""
    if any_key_order and isinstance(own, spaces.Dict) and isinstance(given, spaces.Dict):
        own, given = (spaces.Dict(sorted(space.spaces.items())) for space in (own, given))
    if not _same_layout(own, given):
        raise WislstdError(
            f"The policy's observation space is {_name(own)}, which does not match "
            f"{_name(given)}. Use the environment and wrappers that it was trained on."
        )


def notice_other_bounds(own: Space, given: Space) -> None:
    """Say so if two Boxes of one shape declare different bounds."""
    if isinstance(own, spaces.Box) and not _same_bounds(own, given):
        logger.warning(
            "The model was saved with other observation bounds than these. That is harmless if "
            "only the environment's version changed, and wrong if a wrapper rescaled them."
        )


def _same_layout(a: Space, b: Space) -> bool:
    if isinstance(a, spaces.Dict) or isinstance(b, spaces.Dict):
        keys = [list(space.keys()) if isinstance(space, spaces.Dict) else None for space in (a, b)]
        if keys[0] != keys[1]:
            return False
    shapes = [[part.shape for part in parts(space)] for space in (a, b)]
    return shapes[0] == shapes[1] and np.array_equal(categories(a), categories(b))


def _same_bounds(a: Space, b: Space) -> bool:
    first, second = (np.clip(bounds(space), -UNBOUNDED, UNBOUNDED) for space in (a, b))
    return bool(np.allclose(first, second, rtol=1e-6, atol=0))


def _name(space: Space) -> str:
    return " ".join(str(space).split())

"""Rebuilding a feature map from its saved config."""

from collections.abc import Callable, Mapping
from typing import Any

from ..common.errors import WislstdError
from .base import FeatureMap
from .concatenation import Concatenation
from .fourier import FourierBasis
from .network import NetworkFeatures
from .one_hot import OneHot
from .random_fourier import RandomFourier
from .sampled_tiles import SampledTiles
from .tiles import TileCoding

KINDS: dict[str, Callable[..., FeatureMap]] = {
    "tiles": TileCoding,
    "sampled-tiles": SampledTiles,
    "fourier": FourierBasis,
    "random-fourier": RandomFourier,
    "one-hot": OneHot,
    "network": NetworkFeatures.from_config,
    "concatenation": lambda maps: Concatenation([features_from_config(part) for part in maps]),
}
"""For each config's `kind`, what to call with its other entries."""


def features_from_config(config: Mapping[str, Any]) -> FeatureMap:
    """The inverse of a map's `config`."""
    try:
        settings = dict(config)
        if (kind := settings.pop("kind")) not in KINDS:
            raise WislstdError(f"Unknown features {kind!r}. Use one of {', '.join(KINDS)}.")
        return KINDS[kind](**settings)
    except WislstdError:
        raise
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        raise WislstdError(f"The description of the features is damaged: {error!r}") from error

"""Gymnasium observation wrappers over the feature maps."""

from .ranges import env_ranges
from .single import (
    FeatureObservation,
    FourierObservation,
    OneHotObservation,
    RandomFourierObservation,
    TileCodingObservation,
)
from .vector import (
    VectorFeatureObservation,
    VectorFourierObservation,
    VectorOneHotObservation,
    VectorRandomFourierObservation,
    VectorTileCodingObservation,
)

__all__ = [
    "FeatureObservation",
    "FourierObservation",
    "OneHotObservation",
    "RandomFourierObservation",
    "TileCodingObservation",
    "VectorFeatureObservation",
    "VectorFourierObservation",
    "VectorOneHotObservation",
    "VectorRandomFourierObservation",
    "VectorTileCodingObservation",
    "env_ranges",
]

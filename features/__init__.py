"""A batch of observations to a batch of features, dense or as active indices."""

from .base import FeatureMap
from .concatenation import Concatenation
from .fourier import FourierBasis
from .network import NetworkFeatures
from .one_hot import OneHot
from .random_fourier import RandomFourier
from .ranges import data_ranges
from .registry import features_from_config
from .sampled_tiles import SampledTiles
from .tiles import TileCoding

__all__ = [
    "Concatenation",
    "FeatureMap",
    "FourierBasis",
    "NetworkFeatures",
    "OneHot",
    "RandomFourier",
    "SampledTiles",
    "TileCoding",
    "data_ranges",
    "features_from_config",
]

"""Arrays in, weights out: WIS-LSTD(λ), the paper's other estimators, and baselines."""

from collections.abc import Callable

from .base import Estimator, StreamingEstimator
from .lstd import LSTD, OISLSTD, WISLSTD
from .rows import Rows
from .scan import effective_sample_size, emphasis, importance_weights, weighted_returns
from .start_value import (
    OrdinaryIS,
    PerDecisionIS,
    StartValueEstimator,
    WeightedDoublyRobust,
    WeightedIS,
)
from .supervised import OISLS, WISLS, ois, wis
from .td import ETD, GTD, TD

ESTIMATORS: dict[str, Callable[..., Estimator]] = {
    "wis-lstd": WISLSTD,
    "ois-lstd": OISLSTD,
    "td": TD,
    "gtd": GTD,
    "etd": ETD,
}
"""Value-function estimators by name. Each is built from the number of features."""

START_VALUE_ESTIMATORS: dict[str, type[StartValueEstimator]] = {
    "ois": OrdinaryIS,
    "wis": WeightedIS,
    "pdis": PerDecisionIS,
    "wdr": WeightedDoublyRobust,
}

__all__ = [
    "ESTIMATORS",
    "ETD",
    "GTD",
    "LSTD",
    "OISLS",
    "OISLSTD",
    "START_VALUE_ESTIMATORS",
    "TD",
    "WISLS",
    "WISLSTD",
    "Estimator",
    "OrdinaryIS",
    "PerDecisionIS",
    "Rows",
    "StartValueEstimator",
    "StreamingEstimator",
    "WeightedDoublyRobust",
    "WeightedIS",
    "effective_sample_size",
    "emphasis",
    "importance_weights",
    "ois",
    "weighted_returns",
    "wis",
]

"""Fitted objects as JSON values and arrays, and back. Only the listed classes can be built."""

from dataclasses import fields, is_dataclass
from typing import Any

from gymnasium import Space

from ..assessment.evidence import Evidence
from ..common.network import Layer
from ..common.spaces import space_from_json, space_to_json
from ..dynamics.model import Dynamics
from ..dynamics.regression import Classifier, Regression
from ..estimators import WISLSTD
from ..features import features_from_config
from ..fitting.actors import ActionCode, Lookahead, ScaledActor
from ..fitting.clock import Clock, TimedTable
from ..fitting.correction import Correction
from ..fitting.estimate import Estimate
from ..fitting.holdout import CrossFitted, Trial
from ..fitting.horizon import Limit
from ..fitting.model_prior import ModelPrior
from ..fitting.scaling import Scaler, StateIndex
from ..fitting.value_function import ValueFunction
from ..policies.sb3.model import ModelPolicy
from ..policies.sb3.network import InputEncoder, Perceptron
from ..policies.sb3.normalization import Normalization

CLASSES = (
    *(Estimate, Evidence, Correction, CrossFitted, Trial, Limit, Clock, TimedTable),
    *(Scaler, StateIndex, ModelPrior, Dynamics, Regression, Classifier, Layer),
    *(Lookahead, ScaledActor, ActionCode, ModelPolicy, Perceptron, InputEncoder, Normalization),
)
"""Their names and those of their fields are part of the file format."""


def _estimator(n_features: int, state: dict[str, Any]) -> WISLSTD:
    (estimator := WISLSTD(n_features)).restore(state)
    return estimator


BUILDERS: dict[str, Any] = {kind.__name__: kind for kind in CLASSES} | {
    "features": lambda config: features_from_config(config),
    "values": lambda constant, terms, limits: ValueFunction(constant, dict(terms), tuple(limits)),
    "space": lambda config: space_from_json(config),
    "estimator": _estimator,
}


def encoded(value: Any, seen: dict[int, int] | None = None) -> Any:
    """An object is `{"$record": kind, **fields}`, and `{"$same": n}` is the nth to be finished."""
    seen = {} if seen is None else seen
    if id(value) in seen:
        return {"$same": seen[id(value)]}
    if (described := _described(value)) is not None:
        record = {name: encoded(part, seen) for name, part in described[1].items()}
        seen[id(value)] = len(seen)
        return {"$record": described[0], **record}
    if isinstance(value, dict):
        return {name: encoded(part, seen) for name, part in value.items()}
    return [encoded(part, seen) for part in value] if isinstance(value, list | tuple) else value


def decoded(value: Any, made: list[Any] | None = None) -> Any:
    """The inverse of `encoded`."""
    made = [] if made is None else made
    if isinstance(value, list):
        return [decoded(part, made) for part in value]
    if not isinstance(value, dict):
        return value
    if "$same" in value:
        return made[value["$same"]]
    parts = {name: decoded(part, made) for name, part in value.items()}
    if "$record" not in parts:
        return parts
    made.append(BUILDERS[parts.pop("$record")](**parts))
    return made[-1]


def _described(value: Any) -> tuple[str, dict[str, Any]] | None:
    if isinstance(value, CLASSES):
        names = getattr(value, "_fields", ())
        if is_dataclass(value):
            names = [field.name for field in fields(value) if field.metadata.get("saved", True)]
        return type(value).__name__, {name: getattr(value, name) for name in names}
    if isinstance(value, ValueFunction):
        return "values", vars(value) | {"terms": list(value.terms.items())}
    if isinstance(value, WISLSTD):
        return "estimator", {"n_features": value.n_features, "state": value.state()}
    if isinstance(value, Space):
        return "space", {"config": space_to_json(value)}
    return ("features", {"config": value.config()}) if hasattr(value, "n_features") else None

"""Off-policy evaluation of Stable-Baselines3 policies with WIS-LSTD(λ).

Names are imported when they are first used, so that importing the package is quick.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .agents.agent import PolicyEvaluationAgent, load
    from .agents.callback import EvaluationCallback
    from .common.errors import SolveError, WislstdError
    from .common.parallel import Workers
    from .reporting.result import Result
    from .studies.compare import compare

__all__ = [
    "EvaluationCallback",
    "PolicyEvaluationAgent",
    "Result",
    "SolveError",
    "WislstdError",
    "Workers",
    "compare",
    "load",
]

_HOMES = {
    "EvaluationCallback": "agents.callback",
    "PolicyEvaluationAgent": "agents.agent",
    "Result": "reporting.result",
    "SolveError": "common.errors",
    "WislstdError": "common.errors",
    "Workers": "common.parallel",
    "compare": "studies.compare",
    "load": "agents.agent",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f".{_HOMES[name]}", __name__), name)


def __dir__() -> list[str]:
    return __all__

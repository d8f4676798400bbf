"""The settings of an evaluation: one record behind the commands, the agent and saved runs."""

import math
from dataclasses import dataclass
from numbers import Integral, Real

from .errors import WislstdError

MAX_HORIZON = 20_000


@dataclass(frozen=True, kw_only=True)
class Settings:
    """What to estimate, and how. Whatever is left unset is chosen from the data."""

    gamma: float = 0.99
    """The discount of the start value."""
    horizon: int | None = None
    """The steps over which the episode return is summed. By default, the time limit."""
    features: str = "auto"
    """auto, tiles, fourier, random-fourier, network or one-hot; or as in tiles:tiles=9+network."""
    trace_decay: float | None = None
    """λ: 0 bootstraps after one step, 1 uses whole returns."""
    ridge: float | None = None
    """The paper's ε. Setting it gives exactly the paper's estimator, on one set of features."""
    emphasis: float | None = None
    """From 0 to 1: how far the fit leans toward states that the target's own actions led to."""
    estimator: tuple[str, ...] = ()
    """Baselines to run beside WIS-LSTD: ois-lstd, td, gtd, etd, ois, wis, pdis, wdr."""
    step_size: float | None = None
    """The step size of td, gtd and etd; by default 0.05, 0.03 and 0.005."""
    curve_every: int | None = None
    """Steps between the dashboard's points. By default 1,000, and more as a run gets long."""
    seed: int = 0
    """The same seed gives the same result."""

    def __post_init__(self) -> None:
        _require_range("gamma", self.gamma, 1)
        highs = {"trace_decay": 1, "emphasis": 1, "ridge": math.inf, "step_size": math.inf}
        for name, high in highs.items():
            if getattr(self, name) is not None:
                _require_range(name, getattr(self, name), high)
        _require_whole("seed", self.seed, 0)
        for name in ("curve_every", "horizon"):
            if getattr(self, name) is not None:
                _require_whole(name, getattr(self, name), 1)
        if (self.horizon or 0) > MAX_HORIZON:
            raise WislstdError(f"horizon must be at most {MAX_HORIZON:,}, not {self.horizon}.")
        names = [self.estimator] if isinstance(self.estimator, str) else self.estimator
        object.__setattr__(self, "estimator", tuple(dict.fromkeys(names)))


def _require_whole(name: str, value: object, least: int) -> None:
    if not isinstance(value, Integral) or int(value) < least:
        raise WislstdError(f"{name} must be a whole number, {least} or more, not {value!r}.")


def _require_range(name: str, value: object, high: float) -> None:
    if not (isinstance(value, Real) and math.isfinite(value) and 0 <= float(value) <= high):
        allowed = "be a finite number, 0 or more" if math.isinf(high) else f"lie in [0, {high}]"
        raise WislstdError(f"{name} must {allowed}, not {value!r}.")

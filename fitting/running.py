"""Running a plan: WIS-LSTD(λ) and any baselines, on the same features and the same rows."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from ..common.arrays import FloatArray
from ..common.errors import SolveError, WislstdError
from ..common.settings import Settings
from ..estimators import ESTIMATORS, LSTD, START_VALUE_ESTIMATORS, WISLSTD, Estimator, emphasis
from .plan import Plan
from .sample import Steps
from .value_function import ValueFunction

MAIN = "wis-lstd"
MAX_SENT_FEATURES = 2048
"""A larger A takes longer to send from a worker than to build at home."""

Outcome = ValueFunction | float | SolveError
"""What an estimator gives: values, a start value alone, or the reason why it has neither."""


def baseline_names(settings: Settings) -> tuple[list[str], list[str]]:
    """The baselines asked for: those that learn values, and those that give a start value."""
    known = [*ESTIMATORS, *START_VALUE_ESTIMATORS]
    if unknown := [name for name in settings.estimator if name not in known]:
        raise WislstdError(f"Unknown estimator {unknown[0]!r}. Choose from {', '.join(known)}.")
    names = [name for name in settings.estimator if name != MAIN]
    return [n for n in names if n in ESTIMATORS], [n for n in names if n not in ESTIMATORS]


def takes_ridge(name: str) -> bool:
    """Whether an estimator is a least-squares one."""
    kind = ESTIMATORS[name]
    return isinstance(kind, type) and issubclass(kind, LSTD)


def make_estimator(name: str, n_features: int, ridge: Any = None, **rates: Any) -> Estimator:
    """A least-squares estimator takes the ridge, and any other the rates. None is its default."""
    given = {"ridge": ridge} if takes_ridge(name) else rates
    return ESTIMATORS[name](n_features, **{k: v for k, v in given.items() if v is not None})


class Stream:
    """Memory does not grow with the rows. `control` is the v of doubly robust baselines."""

    def __init__(self, plan: Plan, settings: Settings, control: ValueFunction | None) -> None:
        self.plan, self.control = plan, control
        self.rows, self._carry = 0, 0.0
        n, ridge = plan.features.n_features, plan.ridge
        ridges = ridge * plan.features.penalty if plan.penalized else ridge
        valued, start_only = baseline_names(settings)
        self.main = WISLSTD(n, ridges)
        self._valued: dict[str, Estimator] = {MAIN: self.main}
        self._valued |= {
            name: make_estimator(name, n, ridges, step_size=settings.step_size) for name in valued
        }
        self._start_only = {name: START_VALUE_ESTIMATORS[name]() for name in start_only}
        self._all: dict[str, Any] = {**self._valued, **self._start_only}

    @property
    def splits(self) -> bool:
        """Whether workers should run the plan on their own episodes, for `merge` to add up."""
        alone = len(self._valued) == 1 and not self._start_only
        return alone and self.plan.features.n_features <= MAX_SENT_FEATURES

    def add(self, steps: Steps) -> None:
        """Learn from the next rows."""
        plan = self.plan
        interest, self._carry = emphasis(steps.rho, steps.last, plan.emphasis, self._carry)
        learners = [(estimator, plan.trace_decay) for estimator in self._valued.values()]
        steps.feed(learners, plan.features, steps.td_errors(plan.base(steps.states)), interest)
        values: list[FloatArray] = []
        if self.control is not None:
            at_states = self.control(steps.states)
            values = [at_states[: len(steps)], at_states[steps.following]]
        for estimator in self._start_only.values():
            estimator.update_batch(steps.reward, steps.rho, steps.gamma_next, steps.last, *values)
        self.rows += len(steps)

    def merge(self, estimator: WISLSTD, rows: int) -> None:
        """Add the A and b that another stream's `main` has for other episodes."""
        self.main.merge(estimator)
        self.rows += rows

    def function(self, name: str = MAIN) -> ValueFunction:
        """One estimator's values."""
        weights = np.asarray(self._valued[name].weights)
        return self.plan.base + ValueFunction(0.0, {self.plan.features: weights})

    def outcomes(self, *, main: bool) -> dict[str, Outcome]:
        """The outcome of each baseline, and if asked, of WIS-LSTD."""
        outcomes: dict[str, Outcome] = {}
        for name in list(self._all)[0 if main else 1 :]:
            try:
                valued = name in self._valued
                outcomes[name] = self.function(name) if valued else self._start_only[name].value
            except SolveError as error:
                outcomes[name] = error
        return outcomes

    def state(self) -> dict[str, Any]:
        """All that was learned, with the plan."""
        learned = {name: estimator.state() for name, estimator in self._all.items()}
        return {"plan": self.plan.config(), "rows": self.rows, "carry": self._carry, **learned}

    def restore(self, state: Mapping[str, Any]) -> None:
        """Continue where `state` was taken, on the same plan."""
        self.rows, self._carry = state["rows"], state["carry"]
        for name, estimator in self._all.items():
            estimator.restore(state[name])

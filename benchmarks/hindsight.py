"""The value error of the best single setting, picked with the ground truth in hand."""

import json
from contextlib import suppress

import numpy as np
from tasks import CACHE, Task

from wislstd.common.archive import write_json
from wislstd.common.errors import SolveError
from wislstd.estimators import WISLSTD
from wislstd.fitting.feature_choice import FeatureChoice
from wislstd.fitting.sample import Sample
from wislstd.fitting.stages import TOLERANCE
from wislstd.fitting.target import Target

FEATURES = ("tiles", "fourier", "random-fourier")
TRACE_DECAYS = (0.0, 0.6, 0.8, 0.9)
RIDGES = (1000.0, 100.0, 10.0, 1.0, 0.1, 0.01)


def best_value_error(task: Task, seed: int) -> float:
    """Over features × λ × ridge, each shrinking toward the best constant. Cached."""
    if not (path := CACHE / "hindsight" / f"{task.name}-{seed}.json").exists():
        write_json(path, min(_value_errors(task, seed)))
    return float(json.loads(path.read_bytes()))


def _value_errors(task: Task, seed: int) -> list[float]:
    steps, truth = Sample.of(task.data(seed), task.gamma), task.truth()
    choice, constant = FeatureChoice(steps.states, Target(), seed), steps.best_constant()
    td_errors = steps.td_errors(np.full(len(steps.states), constant))
    errors = []
    for features in map(choice.named, ["one-hot"] if choice.tabular else FEATURES):
        tolerance = TOLERANCE if features.n_features > 1024 else None
        learners = [(WISLSTD(features.n_features, tolerance=tolerance), d) for d in TRACE_DECAYS]
        steps.feed(learners, features, td_errors, np.ones(len(steps)))
        at_probes = features(truth.observations)
        for estimator, _ in learners:
            for ridge in RIDGES[: 4 if tolerance else None]:  # Iteration crawls below a ridge of 1.
                with suppress(SolveError):
                    weights = estimator.solve(ridge * features.penalty)
                    errors.append(truth.value_error(constant + at_probes @ weights))
    return errors

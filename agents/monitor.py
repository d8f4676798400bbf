"""Turning a learner's progress into TensorBoard's curves and pictures."""

import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from ..common.errors import WislstdError
from ..fitting.learner import Learner
from ..fitting.running import MAIN, Outcome
from ..fitting.value_function import ValueFunction
from ..reporting import Dashboard, Result, estimate_against_truth, value_surface
from ..reporting.dashboard import event_files
from ..truth import Truth
from .report import condition

PLOTTED_STATES = 10_000
HYPERPARAMETERS = (
    *("env", "target", "stochastic", "behavior", "epsilon", "steps", "gamma", "seed"),
    *("features", "trace_decay", "ridge", "emphasis"),
)
ALARM = "UNRELIABLE/reasons"
"""Its capitals put it first among TensorBoard's cards."""


class Point(NamedTuple):
    """One point of one estimator's curve."""

    run: str
    tag: str
    step: int
    value: float


class Monitor:
    """WIS-LSTD's run is the folder itself, and each baseline's is a folder inside it.

    With no folder, it does nothing.

    Attributes:
        history: Every point so far. Those of a loaded agent are written anew.
    """

    _learner: Learner
    _truth: Truth | None

    def __init__(self, folder: str | Path | None) -> None:
        self.folder = None if folder is None else Path(folder).expanduser()
        self.history: list[Point] = []
        self._boards: dict[str, Dashboard] = {}
        self._latest: dict[tuple[str, str], int] = {}
        self._clock: tuple[float, int] | None = None
        self._concluded: tuple[int, bool] | None = None
        self._require_unused()

    @contextmanager
    def watching(self, learner: Learner, truth: Truth | None) -> Iterator[None]:
        """Record the learner's outcomes while the block runs."""
        if self.folder is not None:
            self._learner, self._truth = learner, truth
            if not self._boards:
                self._require_unused()
                restored, self.history = self.history, []
                for run, tag, step, value in restored:
                    self._record(run, step, {tag: value})
            learner.watcher = self._show
        try:
            yield
        finally:
            learner.watcher = None
        self._flush()

    def start(self, rows: int) -> None:
        """Measure throughput from now."""
        self._clock = time.perf_counter(), rows

    def count(self) -> None:
        """Record the data so far."""
        if self.folder is None:
            return
        tally, now = self._learner.tally, time.perf_counter()
        points = {
            "data/effective_sample_size": tally.effective_sample_size(),
            "data/mean_ratio": tally.mean_ratio()[0],
            "data/largest_ratio": tally.largest_ratio,
            "data/episodes": tally.starts.seen,
        }
        if self._clock is not None:
            points["time/steps_per_second"] = (tally.rows - self._clock[1]) / (now - self._clock[0])
        self.start(tally.rows)
        self._record(MAIN, tally.rows, points)

    def conclude(self, result: Result) -> None:
        """Record the final values, the verdict, the settings and the pictures, once."""
        moment = result.settings["steps"], result.truth is not None
        if self.folder is None or moment == self._concluded:
            return
        self._concluded, learner, board = moment, self._learner, self._board(MAIN)
        self._show(learner.rows, {MAIN: learner.function(), **learner.baselines()})
        points = {
            "start_value/low": result.interval[0],
            "start_value/high": result.interval[1],
            "fit/reliable": not result.reasons,
            "fit/effective_sample_size": result.diagnostics["effective_sample_size"],
        }
        if result.reasons or (MAIN, ALARM) in self._latest:
            points[ALARM] = len(result.reasons)
        self._record(MAIN, learner.rows, points)
        board.text("verdict", learner.rows, str(result))
        shown = {name: result.settings[name] for name in HYPERPARAMETERS}
        board.hyperparameters({"verdict": result.verdict, **shown})
        for name, figure in pictures(learner, self._truth).items():
            board.figure(f"pictures/{name}", learner.rows, figure)

    def _show(self, rows: int, outcomes: Mapping[str, Outcome]) -> None:
        learner, truth = self._learner, self._truth
        for run, outcome in outcomes.items():
            points: dict[str, float | None] = {}
            if isinstance(outcome, ValueFunction):
                starts = learner.values(learner.tally.start_states, outcome)
                points["start_value/estimate"] = float(starts.mean())
                if truth is not None:
                    at_probes = learner.values(truth.observations, outcome)
                    points["value_error/rmse"] = truth.value_error(at_probes)
            elif isinstance(outcome, float):
                points["start_value/estimate"] = outcome
            else:
                self._board(run).text("failure", rows, str(outcome))
            if truth is not None and (estimate := points.get("start_value/estimate")) is not None:
                points["start_value/error"] = abs(estimate - truth.start_value)
            if truth is not None and run == MAIN:
                points["start_value/truth"] = truth.start_value
                points["value_error/noise_floor"] = truth.noise
                points["value_error/constant_guess"] = truth.constant_error
            if run == MAIN:
                points["fit/condition"] = condition(learner)
            self._record(run, rows, points)
        self._flush()

    def _record(self, run: str, step: int, points: Mapping[str, float | None]) -> None:
        """A later fit replays the sample from its start. Only its new points are kept."""
        for tag, value in points.items():
            if value is not None and step > self._latest.get((run, tag), 0):
                self._latest[run, tag] = step
                self.history.append(Point(run, tag, step, float(value)))
                self._board(run).scalar(tag, step, value)

    def _board(self, run: str) -> Dashboard:
        if run not in self._boards:
            assert self.folder is not None
            self._boards[run] = Dashboard(self.folder if run == MAIN else self.folder / run)
        return self._boards[run]

    def _flush(self) -> None:
        for board in self._boards.values():
            board.flush()

    def _require_unused(self) -> None:
        if self.folder is not None and event_files(self.folder):
            raise WislstdError(f"{self.folder} holds another run's dashboard. Name a new folder.")


def pictures(learner: Learner, truth: Truth | None) -> dict[str, Any]:
    """The figures of a fit, by name."""
    states = learner.tally.witnesses().observation
    states = states[:: len(states) // PLOTTED_STATES + 1]
    figures = {"value_surface": value_surface(states, learner.values(states))}
    if truth is not None:
        scatter = estimate_against_truth(learner.values(truth.observations), truth.values)
        figures["estimate_against_truth"] = scatter
    return figures

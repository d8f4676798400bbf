"""Turning a learner's progress into TensorBoard's curves and pictures."""

import time
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from ..estimators import WISLSTD
from ..experience import Transitions
from ..reporting import Dashboard, Result, estimate_against_truth, value_surface
from ..truth import Truth
from .learner import Learner
from .stream import MAIN, Outcome
from .value_function import ValueFunction

PLOTTED_STATES = 10_000


class Monitor:
    """WIS-LSTD's run is the folder itself, and each baseline's is a folder inside it.

    Attributes:
        history: Every point so far, as [run, tag, step, value]. A resumed run writes them anew.
    """

    _learner: Learner
    _truth: Truth | None
    _stack: ExitStack

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.history: list[list[Any]] = []
        self._boards: dict[str, Dashboard] = {}
        self._latest: dict[tuple[str, str], int] = {}
        self._clock = 0.0, 0

    @contextmanager
    def watching(self, learner: Learner, truth: Truth | None) -> Iterator[None]:
        """Record the learner's outcomes while the block runs."""
        self._learner, self._truth, self._clock = learner, truth, (time.monotonic(), learner.rows)
        with ExitStack() as self._stack:
            self._boards = {}
            if not self._latest:
                restored, self.history = self.history, []
                for run, tag, step, value in restored:
                    self._record(run, step, {tag: value})
            learner.watcher = self._show
            try:
                yield
            finally:
                learner.watcher = None

    def add(self, batch: Transitions, learned: WISLSTD | None) -> None:
        """Pass a batch to the learner, and record the data so far."""
        self._learner.add(batch, learned)
        tally, (then, rows), now = self._learner.tally, self._clock, time.monotonic()
        self._clock = now, tally.rows
        points = {
            "data/effective_sample_size": tally.effective_sample_size(),
            "data/mean_ratio": tally.mean_ratio()[0],
            "data/largest_ratio": tally.largest_ratio,
            "data/episodes": tally.starts.seen,
            "time/steps_per_second": (tally.rows - rows) / max(now - then, 1e-9),
        }
        self._record(MAIN, tally.rows, points)

    def conclude(self, result: Result) -> None:
        """Record the final values, the verdict, the settings and the pictures."""
        learner, board = self._learner, self._board(MAIN)
        self._show(learner.rows, {MAIN: learner.function(), **learner.baselines()})
        points = {
            "start_value/low": result.interval[0],
            "start_value/high": result.interval[1],
            "fit/reliable": not result.reasons,
            "fit/effective_sample_size": result.diagnostics["effective_sample_size"],
        }
        self._record(MAIN, learner.rows, points)
        board.text("verdict", learner.rows, str(result))
        board.hyperparameters(result.settings)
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
                points["fit/condition"] = learner.condition()
            self._record(run, rows, points)

    def _record(self, run: str, step: int, points: Mapping[str, float | None]) -> None:
        """A later fit replays the sample from its start. Only its new points are kept."""
        for tag, value in points.items():
            if value is not None and step > self._latest.get((run, tag), 0):
                self._latest[run, tag] = step
                self.history.append([run, tag, step, float(value)])
                self._board(run).scalar(tag, step, value)
        if run in self._boards:
            self._boards[run].flush()

    def _board(self, run: str) -> Dashboard:
        if run not in self._boards:
            board = Dashboard(self.folder if run == MAIN else self.folder / run)
            self._boards[run] = self._stack.enter_context(board)
        return self._boards[run]


def pictures(learner: Learner, truth: Truth | None) -> dict[str, Any]:
    """The figures of a fit, by name."""
    states = learner.tally.witnesses().observation
    states = states[:: len(states) // PLOTTED_STATES + 1]
    figures = {"value_surface": value_surface(states, learner.values(states))}
    if truth is not None:
        scatter = estimate_against_truth(learner.values(truth.observations), truth.values)
        figures["estimate_against_truth"] = scatter
    return figures

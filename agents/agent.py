"""The agent that users hold: experience in, values, an interval and a verdict out."""

import logging
from collections.abc import Callable, Iterable, Mapping
from dataclasses import fields, replace
from pathlib import Path
from typing import Any, Self

import numpy as np

from ..common.arrays import FloatArray
from ..common.errors import WislstdError
from ..common.parallel import Workers
from ..common.seeds import generator
from ..common.settings import Settings
from ..common.spaces import to_rows, width
from ..experience import LogSource, Transitions, log_space
from ..features import FeatureMap
from ..features.base import checked_rows
from ..fitting.target import Target
from ..reporting import Result
from ..truth import Truth, is_slow
from .batches import Batch, batches_after, live_batches, require_moderate, require_usable_features
from .learner import Learner
from .loop import Loop
from .monitor import Monitor
from .problem import Problem, saved_arguments
from .report import report
from .saving import AGENT_FILE, Saved, require_free

__all__ = ["PolicyEvaluationAgent", "load"]

logger = logging.getLogger(__name__)

LOOP_ROWS = 1_000
"""The steps of a user's loop that are taken in at a time."""

Progress = Callable[[int], object]
"""Is told the number of rows in each batch, after the agent has taken it."""


class PolicyEvaluationAgent:
    """Learns a target policy's value function with WIS-LSTD(λ) while a behavior policy acts.

    Args:
        env: An id, instance or factory. A feature wrapper on it gives the features. Leave it
            out to learn from a log.
        target: An SB3 model, its path, a `Policy`, or a function from a batch of observations
            to action probabilities. Leave it out if the log has `target_prob`.
        features: As in `Settings`, or a feature map.
        tensorboard_log: A new folder for TensorBoard's events.
        truth: Whether that dashboard measures ground truth, where there is an environment.
        workers: Where collection and rollouts run. It does not change the result.
        **options: The fields of `Settings`, and the arguments of `Problem.load`.

    Example:
        >>> agent = PolicyEvaluationAgent("MountainCar-v0", "model.zip").learn(100_000)
        >>> agent.predict([[-0.5, 0.0]]), agent.result().interval
    """

    def __init__(
        self,
        env: Any = None,
        target: Any = None,
        *,
        features: str | FeatureMap = "auto",
        tensorboard_log: str | Path | None = None,
        truth: bool = True,
        workers: Workers | None = None,
        **options: Any,
    ) -> None:
        given = {f.name: options.pop(f.name) for f in fields(Settings) if f.name in options}
        settings = Settings(features=str(features), **given)
        self.problem = problem = Problem.load(env, target, **options)
        feature_map = None if problem.source is None else problem.source.feature_map
        if feature_map is not None and features != "auto":
            raise WislstdError("The environment's wrapper gives the features. Do not set both.")
        self.learner = Learner(
            settings,
            Target.of(problem.target),
            feature_map if isinstance(features, str) else features,
        )
        if self.learner.target.space is not None:
            require_usable_features(self.learner, width(self.learner.target.space))
        self.workers = workers or Workers()
        self.truth: Truth | None = None
        """Set by `evaluate`, or by a dashboard. It only ever scores the estimate."""
        self.warns = True
        """Whether an unreliable result is also logged as a warning, once."""
        self._monitor = Monitor(tensorboard_log)
        self._watched = tensorboard_log is not None
        self._rough_truth: Truth | None = None
        self._wants_truth = truth and self._watched and problem.source is not None
        self._env, self._rounds, self._warned_at = env, 0, 0
        self._loop: Loop | None = None
        self._own_files: set[Path] = set()

    @property
    def settings(self) -> Settings:
        """As they were given. `result().settings` has the chosen values too."""
        return self.learner.settings

    @property
    def num_timesteps(self) -> int:
        """The transitions taken so far."""
        return self.learner.rows + (len(self._loop.recorder) if self._loop else 0)

    def learn(self, total_timesteps: int, progress: Progress | None = None) -> Self:
        """Let the behavior take this many more steps, and fit the values."""
        if not (total_timesteps >= 0 and float(total_timesteps).is_integer()):
            raise WislstdError(f"total_timesteps must be a whole number, not {total_timesteps!r}.")
        self._begin()
        self.learner.end_episode()
        steps = int(total_timesteps)
        for batch in live_batches(self.problem, self.learner, steps, self._rounds, self.workers):
            self._rounds += 1
            self._learn([batch], progress)
        return self._fitted()

    def learn_from_log(
        self,
        log: LogSource,
        *,
        columns: Mapping[str, Any] | None = None,
        estimate_behavior: bool = False,
        skip: int = 0,
        progress: Progress | None = None,
    ) -> Self:
        """Learn from logged transitions.

        Args:
            log: Anything that `read_log` takes: files, a Minari dataset, arrays or a data frame.
            columns: The log's names for our columns.
            estimate_behavior: Estimate behavior probabilities that were never logged.
            skip: The number of leading rows that were learned already.
            progress: Is told the size of each batch.
        """
        self._begin()
        if not skip:
            self.learner.end_episode()
        if (target := self.learner.target).space is None:
            self.learner.target = replace(target, space=log_space(log))
        batches = self.problem.read(log, columns, estimate_behavior)
        prepared = self.problem.prepared(batches, estimate_behavior)
        self._learn(batches_after(skip, prepared), progress)
        return self._fitted()

    def add(self, batch: Transitions) -> None:
        """Take transitions that have `target_prob`. They are fitted when values are asked for."""
        self._begin()
        self._learn([(batch, None)])

    def act(self, observation: Any, action_mask: Any = None) -> Any:
        """The behavior's action for your own loop: a batch, if `env` is a vector environment."""
        return self._own_loop().act(observation, action_mask)

    def observe(
        self,
        observation: Any,
        action: Any,
        reward: Any,
        next_observation: Any,
        terminated: Any,
        truncated: Any,
        info: Any = None,
        *,
        behavior_prob: Any = None,
        action_mask: Any = None,
    ) -> None:
        """Take one step of your own loop. An action not from `act` needs its `behavior_prob`."""
        loop = self._own_loop()
        step = observation, action, reward, next_observation, terminated, truncated
        loop.observe(step, behavior_prob, action_mask, info)
        if len(loop.recorder) >= LOOP_ROWS:
            self._take_loop()

    def predict(self, observations: Any) -> FloatArray:
        """The target's values at a batch of raw observations, shape (n,)."""
        self._take_loop()
        if (space := self.learner.target.space) is not None:
            rows = to_rows(space, observations)
        else:
            rows = np.asarray(observations)
            rows = rows.reshape(len(rows), -1) if rows.ndim and rows.size else rows
        return self.learner.function()(checked_rows(rows, self.learner.sample.width))

    @property
    def weights(self) -> FloatArray:
        """θ of a run on one feature map: the values are `feature_map(rows) @ weights`."""
        features, function = self.feature_map, self.learner.function()
        return function.terms[features] + function.constant * features.unit

    @property
    def feature_map(self) -> FeatureMap:
        """The features of a run that has a feature wrapper, `features` or `ridge`."""
        self._take_loop()
        if len(maps := list(self.learner.function().terms)) != 1:
            raise WislstdError("The automatic fit has several feature maps. Set features for one.")
        return maps[0]

    def evaluate(self, **sizes: Any) -> Result:
        """Measure ground truth, and return the result scored against it. See `measure_truth`."""
        self.truth = self._measure(**sizes)
        return self.result()

    def result(self) -> Result:
        """The start value, its interval and verdict, and all that was chosen."""
        self._begin()
        if self.truth is None and self._wants_truth:
            self.truth = self._measure()
        self._monitor.show(self.learner, self.learner.start(self._watched), self.truth)
        result = report(self.learner, self.problem.origin, self.truth)
        self._monitor.conclude(self.learner, result, self.truth)
        if result.reasons and self.warns and self._warned_at != self.learner.rows:
            self._warned_at = self.learner.rows
            logger.warning("The estimate is unreliable. %s", " ".join(result.reasons))
        return result

    def save(self, folder: str | Path) -> None:
        """Write agent.npz, from which `wislstd.load` predicts, reports and goes on learning."""
        require_free(path := Path(folder).expanduser() / AGENT_FILE, self._own_files)
        self._take_loop()
        self._own_files.add(path.resolve())
        Saved(path, self.learner, self.problem.origin, self._rounds, self._monitor.history).write()

    @classmethod
    def restored(cls, saved: Saved, env: Any, target: Any, **options: Any) -> Self:
        """The saved agent, with this environment and target. See `load`."""
        for name in options.keys() & vars(saved.learner.settings).keys():
            kept = getattr(saved.learner.settings, name)
            if options.pop(name) != kept:
                raise WislstdError(f"The agent was saved with {name} {kept!r}, which must stay.")
        if target is not None:
            options = saved_arguments(saved.origin, env, options)
        agent = cls(env, target, **options)
        agent.problem.follow(saved.origin)
        agent.learner, agent._rounds = saved.learner, saved.rounds
        agent.learner.target = replace(saved.learner.target, policy=agent.problem.target)
        agent._monitor.history = saved.curves
        agent._own_files.add(saved.path.resolve())
        return agent

    def _begin(self) -> None:
        """Measure any truth that the curves need, off the clock."""
        self._take_loop()
        if self._wants_truth and not (self.truth or self._rough_truth):
            if is_slow(*self.problem.live()[:2]):  # The whole truth would keep the curves waiting.
                self._rough_truth = self._measure(rough=True)
            else:
                self.truth = self._measure()
        self._monitor.start(self.learner.rows)

    def _learn(self, batches: Iterable[Batch], progress: Progress | None = None) -> None:
        for batch, learned in batches:
            require_moderate(batch)
            if self.learner.target.space is None and not self.learner.rows:
                require_usable_features(self.learner, batch.observation.shape[1])
            snapshots = self.learner.add(batch, learned, self._watched)
            self._monitor.show(self.learner, snapshots, self.truth or self._rough_truth)
            if progress is not None:
                progress(len(batch))

    def _fitted(self) -> Self:
        """Fit now, for the warning and the dashboard. Else a solve waits until it is needed."""
        if self._watched or not self.learner.plain:
            self.result()
        return self

    def _measure(self, **sizes: Any) -> Truth:
        return self.problem.truth(self.settings.gamma, self.settings.seed, self.workers, **sizes)

    def _own_loop(self) -> Loop:
        if self._loop is None:
            rng = generator(self.settings.seed, "loop", self.learner.rows)
            self._begin()
            self._loop = Loop(self.problem, self._env, rng)
        return self._loop

    def _take_loop(self) -> None:
        if self._loop is not None and (batch := self._loop.take()):
            self.learner.end_episode()
            self._learn([(batch, None)])


def load(
    folder: str | Path, env: Any = None, target: Any = None, **options: Any
) -> PolicyEvaluationAgent:
    """Open a saved agent or a run's folder. No code from it is run.

    To go on learning live, or to `evaluate`, give the environment and the target again. The
    options are those of `PolicyEvaluationAgent`, and default to the saved ones.
    """
    return PolicyEvaluationAgent.restored(Saved.read(folder), env, target, **options)

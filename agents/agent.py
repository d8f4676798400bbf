"""The agent that users hold: experience in, values, an interval and a verdict out."""

import logging
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import fields, replace
from pathlib import Path
from typing import Any, Self

import numpy as np

from ..common.arrays import FloatArray
from ..common.errors import SolveError, WislstdError
from ..common.parallel import Workers
from ..common.seeds import generator
from ..common.settings import Settings
from ..common.spaces import batch_of_rows, width
from ..experience import LogSource, Transitions, log_space
from ..features import FeatureMap
from ..features.base import checked_rows
from ..fitting.sample import SAMPLE_ROWS, thinned
from ..fitting.target import Target
from ..reporting import Result
from ..truth import Truth
from .batches import live_batches, log_batches, rated, require_moderate, require_usable_features
from .learner import Batch, Learner
from .loop import Loop
from .monitor import Monitor
from .problem import Problem, saved_arguments, trained_limit
from .report import assessments, report
from .saving import AGENT_FILE, Saved, require_free
from .scoring import Truths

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
        target: An SB3 model, its path, a `Policy`, or a function from observations to
            actions or to their probabilities. Leave it out if the log has `target_prob`.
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
        if (source := problem.source) is not None:
            self.learner.time_limit = source.time_limit
            self.learner.cut_at = None if source.time_limit else source.episode_steps
        else:
            self.learner.trained_limit = trained_limit(target)
        self.workers = workers or Workers()
        self.warns = True
        """Whether an unreliable result is also logged as a warning, once."""
        self._monitor, self._watched = Monitor(tensorboard_log), tensorboard_log is not None
        self._truths = Truths({} if truth and self._watched and source else None)
        self._env, self._rounds, self._warned_at = env, 0, 0
        self._loop: Loop | None = None
        self._observed = 0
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
        self.begin()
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
            estimate_behavior: Disregard any logged behavior probabilities, and estimate them.
            skip: The number of leading rows that were learned already.
            progress: Is told the size of each batch.
        """
        self.begin()
        learner, lead = self.learner, min(skip, self.learner.rows_in_order)
        room = SAMPLE_ROWS - (learner.rows - skip + lead)
        if not skip or (skip == lead and room > 0):
            learner.end_episode()
        if learner.target.space is None:
            learner.target = replace(learner.target, space=log_space(log))
        given = log, columns, estimate_behavior, room, self.settings.seed, lead, skip
        self._learn(log_batches(self.problem, *given), progress)
        return self._fitted()

    def add(self, batch: Transitions | Batch) -> None:
        """Take transitions that have `target_prob`. They are fitted when values are asked for."""
        self.begin()
        self._learn([batch] if isinstance(batch, Batch) else rated(self.problem, [batch]))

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
        self._observed += 1 if np.ndim(reward) == 0 else len(reward)
        if self._observed >= LOOP_ROWS:
            self._take_loop(finished_only=True)

    def predict(self, observations: Any) -> FloatArray:
        """The target's values at a batch of raw observations, shape (n,), or at one, shape (1,)."""
        self._take_loop()
        rows = batch_of_rows(self.learner.target.space, observations, self.learner.sample.width)
        return self.learner.function()(checked_rows(rows, self.learner.sample.width))

    @property
    def weights(self) -> FloatArray:
        """θ of a run on one feature map: the values are `feature_map(rows) @ weights`."""
        features, function = self.feature_map, self.learner.running.function()
        return function.terms[features] + function.constant * features.unit

    @property
    def feature_map(self) -> FeatureMap:
        """The features of a run that has a feature wrapper, `features` or `ridge`."""
        self._take_loop()
        running = self.learner.running
        if not self.learner.plain or running.features is None or running.base.terms:
            raise WislstdError("The automatic fit has several feature maps. Set features for one.")
        return running.features

    @property
    def truth(self) -> Truth | None:
        """Set by `evaluate`, or by a dashboard. It only ever scores the estimate."""
        return self._truths.values

    def evaluate(self, **sizes: Any) -> Result:
        """Measure ground truth, and return the result scored against it. See `measure_truth`."""
        self.problem.live()
        self._truths = Truths(sizes)
        return self.result()

    def result(self) -> Result:
        """The start value and episode return, how far each can be trusted, and all choices."""
        self.begin()
        learner, truths = self.learner, self._truths
        self._monitor.show(learner, learner.start(self._watched), truths.for_curves)
        if self.problem.target is not None:
            learner.doubts = self.problem.doubts(thinned(learner.sample.observation, 20_000))
        found = assessments(learner, bool(self.problem.origin["log"]))
        estimate = learner.estimate()
        truths.complete(
            self.problem, self.settings, self.workers, estimate.values_cut_at, estimate.horizon
        )
        result = report(learner, found, self.problem.origin, truths)
        self._monitor.conclude(learner, result, truths.values)
        if result.reasons and self.warns and self._warned_at != learner.rows:
            self._warned_at = learner.rows
            logger.warning("The estimate is unreliable. %s", " ".join(result.reasons))
        return result

    def save(self, folder: str | Path) -> None:
        """Write agent.npz, from which `wislstd.load` predicts, reports and goes on learning."""
        self._take_loop()
        if self.learner.rows and self.learner.target.policy is not None:
            with suppress(SolveError):  # The fit needs the target, which is not saved.
                self.learner.estimate()
        self.checkpoint(folder)

    def checkpoint(self, folder: str | Path) -> None:
        """Save without fitting, for a run that will go on with its target."""
        require_free(path := Path(folder).expanduser() / AGENT_FILE, self._own_files)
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
        saved.learner.time_limit = saved.learner.time_limit or agent.learner.time_limit
        saved.learner.cut_at = saved.learner.cut_at or agent.learner.cut_at
        agent.learner, agent._rounds = saved.learner, saved.rounds
        agent.learner.target = replace(saved.learner.target, policy=agent.problem.target)
        agent._monitor.history = saved.curves
        agent._own_files.add(saved.path.resolve())
        return agent

    def begin(self) -> None:
        """Measure any truth that the curves need, off the clock. Learning calls it too."""
        self._take_loop()
        if self._watched:
            self._truths.begin(self.problem, self.settings, self.workers)
        self._monitor.start(self.learner.rows)

    def _learn(self, batches: Iterable[Batch], progress: Progress | None = None) -> None:
        learner = self.learner
        for batch in batches:
            require_moderate(batch.transitions)
            if learner.target.policy is None and self.problem.target is not None:
                learner.target = Target.of(self.problem.target)
            if learner.target.space is None and not learner.rows:
                require_usable_features(learner, batch.transitions.observation.shape[1])
            self._monitor.show(learner, learner.add(batch, self._watched), self._truths.for_curves)
            if progress is not None:
                progress(len(batch.transitions))

    def _fitted(self) -> Self:
        """Fit now, for the warning and the dashboard. Else a solve waits until it is needed."""
        if self._watched or not self.learner.plain:
            self.result()
        return self

    def _own_loop(self) -> Loop:
        if self._loop is None:
            rng = generator(self.settings.seed, "loop", self.learner.rows)
            self.begin()
            self._loop = Loop(self.problem, self._env, rng)
        return self._loop

    def _take_loop(self, finished_only: bool = False) -> None:
        self._observed = 0
        if self._loop is not None and (batch := self._loop.take(finished_only)):
            self.learner.end_episode()
            self._learn(rated(self.problem, [batch]))


def load(
    folder: str | Path, env: Any = None, target: Any = None, **options: Any
) -> PolicyEvaluationAgent:
    """Open a saved agent or a run's folder. No code from it is run.

    To go on learning live, or to `evaluate`, give the environment and the target again. The
    options are those of `PolicyEvaluationAgent`, and default to the saved ones.
    """
    return PolicyEvaluationAgent.restored(Saved.read(folder), env, target, **options)

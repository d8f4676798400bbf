"""The agent that users hold: experience in, values, an interval and a verdict out."""

import logging
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict, fields
from pathlib import Path
from typing import Any, Self

import numpy as np

from ..common.archive import read_archive, write_archive
from ..common.arrays import FloatArray
from ..common.errors import WislstdError
from ..common.network import HiddenLayers
from ..common.parallel import Workers
from ..common.settings import Settings
from ..common.spaces import space_from_json, space_to_json, to_rows
from ..estimators import WISLSTD
from ..experience import ROUND_STEPS, LogSource, Transitions, collect, log_space, map_rounds
from ..features import FeatureMap, features_from_config
from ..features.base import checked_rows
from ..policies import hidden_layers
from ..reporting import Result
from ..truth import Truth
from .learner import SAMPLE_ROWS, Learner
from .loop import Loop
from .monitor import Monitor
from .problem import Problem
from .report import report

logger = logging.getLogger(__name__)

AGENT_FILE = "agent.npz"
FORMAT_VERSION = 1
ABOUT_DATA = ("log", "columns", "behavior_estimated")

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
        tensorboard_log: A folder for TensorBoard's events.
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
        self.settings = Settings(features=str(features), **given)
        self.problem = problem = Problem.load(env, target, **options)
        feature_map = None if problem.source is None else problem.source.feature_map
        if feature_map is not None and features != "auto":
            raise WislstdError("The environment's wrapper gives the features. Do not set both.")
        self.learner = Learner(
            self.settings,
            None if problem.target is None else problem.target.observation_space,
            None if problem.target is None else hidden_layers(problem.target),
            feature_map if isinstance(features, str) else features,
        )
        self.workers = workers or Workers()
        self.truth: Truth | None = None
        """Set by `evaluate`, or by a dashboard. It only ever scores the estimate."""
        self.monitor = None if tensorboard_log is None else Monitor(Path(tensorboard_log))
        self._wants_truth = truth and problem.source is not None
        self._env, self._rounds = env, 0
        self._loop: Loop | None = None
        self.warns = True
        """Whether an unreliable result is also logged as a warning, once."""
        self._warned_at = 0

    @property
    def num_timesteps(self) -> int:
        """The transitions taken so far."""
        return self.learner.rows + (len(self._loop.recorder) if self._loop else 0)

    def learn(self, total_timesteps: int, progress: Progress | None = None) -> Self:
        """Let the behavior take this many more steps, and fit the values."""
        return self._learn(self._live_batches(total_timesteps), progress)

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
        if not skip:
            self.learner.end_episode()
        self.learner.space = self.learner.space or log_space(log)
        batches = self.problem.read(log, columns, estimate_behavior)
        prepared = _after(skip, self.problem.prepared(batches, estimate_behavior))
        return self._learn(((batch, None) for batch in prepared), progress)

    @contextmanager
    def learning(self) -> Iterator[Callable[[Transitions, WISLSTD | None], None]]:
        """Yield a function that takes batches, as `Learner.add` does, and fit them at the end."""
        self._take_loop()
        if (monitor := self.monitor) is None:
            yield self.learner.add
            if self.learner.automatic:
                self.result()  # For its warning. Other settings are solved only when asked for.
            return
        if self.truth is None and self._wants_truth:
            self.truth = self.problem.truth(self.settings.gamma, self.settings.seed, self.workers)
        with monitor.watching(self.learner, self.truth):
            yield monitor.add
            monitor.conclude(self.result())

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
        if len(loop.recorder) >= ROUND_STEPS:
            self._take_loop()

    def predict(self, observations: Any) -> FloatArray:
        """The target's values at a batch of raw observations, shape (n,)."""
        self._take_loop()
        if (space := self.learner.space) is not None:
            rows = to_rows(space, observations)
        else:
            rows = np.asarray(observations)
            rows = rows.reshape(len(rows), -1) if rows.ndim and rows.size else rows
        return self.learner.values(checked_rows(rows, self.learner.width))

    def evaluate(self, **sizes: Any) -> Result:
        """Measure ground truth, and return the result scored against it. See `measure_truth`."""
        settings = self.settings
        self.truth = self.problem.truth(settings.gamma, settings.seed, self.workers, **sizes)
        return self.result()

    def result(self) -> Result:
        """The start value, its interval and verdict, and all that was chosen."""
        self._take_loop()
        result = report(self.learner, self.problem.origin, self.truth)
        if result.reasons and self.warns and self._warned_at != self.learner.rows:
            self._warned_at = self.learner.rows
            logger.warning("The estimate is unreliable. %s", " ".join(result.reasons))
        return result

    def save(self, folder: str | Path) -> None:
        """Write agent.npz, from which `wislstd.load` predicts, reports and goes on learning."""
        self._take_loop()
        learner = self.learner
        content = {
            "settings": asdict(self.settings),
            "origin": self.problem.origin,
            "space": learner.space and space_to_json(learner.space),
            "features": learner.features and learner.features.config(),
            "network": learner.network and asdict(learner.network),
            "learner": learner.state(),
            "rounds": self._rounds,
            "curves": self.monitor.history if self.monitor else [],
        }
        write_archive(Path(folder) / AGENT_FILE, "agent", FORMAT_VERSION, content)

    def restore(self, folder: str | Path) -> Self:
        """Become the saved agent, but keep this one's environment and policies, if it has any."""
        path = Path(folder) if Path(folder).is_file() else Path(folder) / AGENT_FILE
        if not path.is_file():
            raise WislstdError(f"{folder} holds no saved agent ({AGENT_FILE}).")
        saved = read_archive(path, "agent", FORMAT_VERSION)
        try:
            self._restore(saved)
        except WislstdError:
            raise
        except (AttributeError, LookupError, TypeError, ValueError) as error:
            raise WislstdError(f"{path} is damaged: {error!r}") from error
        return self

    def _restore(self, saved: Mapping[str, Any]) -> None:
        prints = [origin["target_fingerprint"] for origin in (saved["origin"], self.problem.origin)]
        if all(prints) and prints[0] != prints[1]:
            raise WislstdError("The target is not the policy that this agent was evaluating.")
        learner = Learner(
            Settings(**saved["settings"]),
            saved["space"] and space_from_json(saved["space"]),
            saved["network"] and HiddenLayers.from_dict(saved["network"]),
            saved["features"] and features_from_config(saved["features"]),
        )
        learner.restore(saved["learner"])
        self.settings, self.learner = learner.settings, learner
        self._rounds = saved["rounds"]
        kept = saved["origin"] if self.problem.target is None else ABOUT_DATA
        self.problem.origin.update({name: saved["origin"][name] for name in kept})
        if self.monitor is not None:
            self.monitor.history = saved["curves"]

    def _learn(
        self, batches: Iterable[tuple[Transitions, WISLSTD | None]], progress: Progress | None
    ) -> Self:
        with self.learning() as take:
            for batch, learned in batches:
                take(batch, learned)
                if progress is not None:
                    progress(len(batch))
        return self

    def _live_batches(self, steps: int) -> Iterator[tuple[Transitions, WISLSTD | None]]:
        """Rounds of collection. Once the sample is full, workers also learn their own."""
        source, target, behavior = self.problem.live()
        seed, workers = self.settings.seed, source.usable(self.workers)
        self.learner.end_episode()

        def rounds(steps: int, learn: Callable[[Transitions], WISLSTD] | None) -> Iterator[Any]:
            def one_round(number: int, size: int) -> tuple[Transitions, WISLSTD | None]:
                (batch,) = collect(source, behavior, [target], size, seed, number)
                return batch, learn(batch) if learn else None

            for outcome in map_rounds(one_round, steps, self._rounds, workers):
                self._rounds += 1
                yield outcome

        missing = max(SAMPLE_ROWS - self.learner.rows, 0)
        to_fill = steps if workers == Workers() else -(-missing // ROUND_STEPS) * ROUND_STEPS
        yield from rounds(min(steps, to_fill), None)
        if steps > to_fill:
            yield from rounds(steps - to_fill, self.learner.splitter())

    def _own_loop(self) -> Loop:
        if self._loop is None:
            self._loop = Loop(self.problem, self._env, self.settings.seed)
        return self._loop

    def _take_loop(self) -> None:
        if self._loop is not None and len(self._loop.recorder):
            self.learner.end_episode()
            self.learner.add(self._loop.take())


def load(
    folder: str | Path, env: Any = None, target: Any = None, **options: Any
) -> PolicyEvaluationAgent:
    """Open a saved agent or a run's folder. No code from it is run.

    To go on learning live, or to `evaluate`, give the environment and the target again.
    """
    return PolicyEvaluationAgent(env, target, **options).restore(folder)


def _after(rows: int, batches: Iterable[Transitions]) -> Iterator[Transitions]:
    for batch in batches:
        if rows < len(batch):
            yield batch[rows:]
        rows = max(rows - len(batch), 0)

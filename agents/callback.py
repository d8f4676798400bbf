"""Evaluating a Stable-Baselines3 model while it trains."""

import logging
from typing import Any

from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.logger import Logger

from ..common.errors import WislstdError
from ..common.global_generators import preserved_global_generators
from ..experience import EnvSource
from ..reporting import Result
from .agent import PolicyEvaluationAgent

logger = logging.getLogger(__name__)


class EvaluationCallback(BaseCallback):
    """Logs the current policy's value under `wislstd/`, in the model's own logger.

    Training is bit for bit what it would have been without the callback.

    Args:
        env: An id, a factory or an instance that training does not use.
        eval_freq: The training steps between evaluations, over all environments.
        steps: The behavior's steps in each evaluation.
        truth: Whether to log ground truth and value error too, which takes longer.
        **options: As for `PolicyEvaluationAgent`. `gamma` is the model's unless it is given.

    Attributes:
        results: Each evaluation, by training step.
    """

    def __init__(
        self,
        env: Any,
        eval_freq: int = 20_000,
        steps: int = 20_000,
        truth: bool = False,
        **options: Any,
    ) -> None:
        super().__init__()
        if min(eval_freq, steps) < 1:
            raise WislstdError("eval_freq and steps must be 1 or more.")
        if "tensorboard_log" in options:
            raise WislstdError("The callback writes to the model's run. Set tensorboard_log there.")
        self._env, self._env_kwargs = env, options.pop("env_kwargs", None)
        self._every, self._steps, self._truth, self._options = eval_freq, steps, truth, options
        self._previous = 0
        self.results: dict[int, Result] = {}

    def _init_callback(self) -> None:
        """Unlike the start of training, this also reaches another callback's child."""
        self._previous = self.model.num_timesteps
        training = [self.training_env.unwrapped, *getattr(self.training_env.unwrapped, "envs", ())]
        given = getattr(self._env, "unwrapped", None)
        if any(given is env.unwrapped for env in training):
            raise WislstdError("Give the callback an environment of its own, or an id.")
        with preserved_global_generators():
            if not isinstance(self._env, EnvSource):
                self._env = EnvSource(self._env, self._env_kwargs)
            self._agent()  # Wrong options are refused now, before any training can be lost.

    def _on_step(self) -> bool:
        due = self.num_timesteps // self._every > self._previous // self._every
        self._previous = self.num_timesteps
        if due:
            try:
                with preserved_global_generators():
                    self._evaluate()
            except WislstdError as error:  # An early policy may have no value. Training goes on.
                logger.warning("No estimate at step %d. %s", self.num_timesteps, error)
        return True

    def _agent(self) -> PolicyEvaluationAgent:
        options: dict[str, Any] = {"gamma": getattr(self.model, "gamma", 0.99)} | self._options
        agent = PolicyEvaluationAgent(self._env, self.model, **options)
        agent.warns = False
        return agent

    def _evaluate(self) -> None:
        agent = self._agent().learn(self._steps)
        result = agent.evaluate(cache=False) if self._truth else agent.result()
        self.results[self.num_timesteps] = result
        points = {
            "start_value": result.start_value,
            "low": result.interval[0],
            "high": result.interval[1],
            "reliable": float(not result.reasons),
        }
        if (earned := result.episode_return) is not None:
            points |= {
                "episode_return": earned["estimate"],
                "episode_return_low": earned["interval"][0],
                "episode_return_high": earned["interval"][1],
                "episode_return_reliable": float(not earned["reasons"]),
            }
            points |= {"episode_return_truth": earned["truth"]["mean"]} if earned["truth"] else {}
        if result.truth is not None and result.value_error is not None:
            points |= {"truth": result.truth["start_value"], "value_error": result.value_error}
        # Through a logger of its own, so that the model's pending records stay as they are.
        own = Logger(self.logger.dir, self.logger.output_formats)
        for name, value in points.items():
            own.record(f"wislstd/{name}", value)
        own.record("time/total_timesteps", self.num_timesteps, exclude="tensorboard")
        own.dump(self.num_timesteps)

"""One run of d3rlpy's FQE, in the environment that fqe.py builds.

    python fqe_worker.py PROBLEM.npz UPDATES RESULT.txt

Sampling, networks and the training loop are d3rlpy's. Its defaults are changed where that serves
it: a squared loss, standardised observations and a rate of 10⁻³.
"""

import sys
from pathlib import Path

import d3rlpy
import numpy as np
import torch
from d3rlpy.dataset import Episode, InfiniteBuffer, ReplayBuffer, Transition, TransitionMiniBatch
from d3rlpy.models.torch.q_functions import mean_q_function
from d3rlpy.ope import FQE, DiscreteFQE, FQEConfig
from d3rlpy.preprocessing import StandardObservationScaler


class LoggedRows:
    """A transition picker that takes each row as logged, with the target's next action.

    d3rlpy's own drops a truncated episode's last row, for want of its next observation.
    """

    def __init__(self, problem: dict[str, np.ndarray]) -> None:
        self.next_observations = problem["next_observation"]
        self.next_actions = problem["next_action"]
        self.terminals = problem["terminated"].ravel().tolist()

    def __call__(self, episode: Episode, index: int) -> Transition:
        return Transition(
            observation=episode.observations[index],
            action=episode.actions[index],
            reward=episode.rewards[index],
            next_observation=self.next_observations[index],
            next_action=self.next_actions[index],
            terminal=self.terminals[index],
            interval=1,
            rewards_to_go=episode.rewards[index:],
        )


class Precomputed:
    """Stands in for the target algorithm: its actions are those that came with the batch."""

    actions: torch.Tensor

    @property
    def impl(self) -> "Precomputed":
        return self

    def predict_best_action(self, next_observations: torch.Tensor) -> torch.Tensor:
        return self.actions


def start_value(problem: dict[str, np.ndarray], choices: int, updates: int) -> float:
    """The mean of Q(s, π(s)) over the starts. `choices` is 0 for continuous actions."""
    observations, target = problem["observation"], Precomputed()

    class Evaluation(DiscreteFQE if choices else FQE):
        def update(self, batch: TransitionMiniBatch) -> dict[str, float]:
            target.actions = torch.from_numpy(batch.next_actions)
            return super().update(batch)

    # As one terminated episode, every row is a transition. The picker knows the real endings.
    rows = Episode(observations, problem["action"], problem["reward"], terminated=True)
    dataset = ReplayBuffer(
        InfiniteBuffer(),
        transition_picker=LoggedRows(problem),
        episodes=[rows],
        action_space=d3rlpy.ActionSpace.DISCRETE if choices else d3rlpy.ActionSpace.CONTINUOUS,
        action_size=choices or problem["action"].shape[1],
    )
    scaler = StandardObservationScaler(observations.mean(axis=0), observations.std(axis=0))
    config = FQEConfig(learning_rate=1e-3, gamma=0.99, observation_scaler=scaler)
    evaluation = Evaluation(target, config, device="cpu:0")
    evaluation.fit(
        dataset,
        n_steps=updates,
        n_steps_per_epoch=updates,
        logger_adapter=d3rlpy.logging.NoopAdapterFactory(),
        show_progress=False,
    )
    return float(evaluation.predict_value(problem["start"], problem["start_action"]).mean())


def main(problem_path: str, updates: str, result_path: str) -> None:
    torch.set_num_threads(1)
    d3rlpy.seed(0)
    # The discrete Q function's loss is Huber's, with no option. The continuous one's is squared.
    mean_q_function.compute_huber_loss = lambda value, target: (value - target) ** 2
    columns = dict(np.load(problem_path))
    choices = int(columns.pop("choices"))
    problem = {name: rows.reshape(len(rows), -1).astype("f4") for name, rows in columns.items()}
    Path(result_path).write_text(str(start_value(problem, choices, int(updates))))


if __name__ == "__main__":
    main(*sys.argv[1:])

"""Rank a DQN's checkpoints from its own replay buffer, with no new episodes."""

from pathlib import Path
from tempfile import TemporaryDirectory

from stable_baselines3 import DQN

import wislstd

model = DQN("MlpPolicy", "CartPole-v1", learning_rate=2e-3, target_update_interval=100, seed=0)
model.exploration_schedule = lambda _: 0.3  # Exploration is what lets one log judge many policies.

with TemporaryDirectory() as folder:
    checkpoints = []
    for _ in range(3):
        model.learn(2_500, reset_num_timesteps=False)
        checkpoints.append(Path(folder, f"step-{model.num_timesteps}.zip"))
        model.save(checkpoints[-1])

    # The environment is optional. It adds the truth, to show how the estimates did.
    ranking = wislstd.compare(checkpoints, log=model.replay_buffer, env="CartPole-v1")
print(ranking)

"""The paper's WIS-LSTD(λ), fed one step at a time from a plain Gymnasium loop."""

import gymnasium as gym
import numpy as np

from wislstd.estimators import WISLSTD
from wislstd.features import TileCoding

GAMMA, TRACE_DECAY, EPSILON = 0.99, 0.75, 0.2


def target(observation):
    """Push the car the way that it is already going."""
    return 2 if observation[1] > 0 else 0


env, rng = gym.make("MountainCar-v0"), np.random.default_rng(0)
tiles = TileCoding(env.observation_space.low, env.observation_space.high, tiles=10, tilings=8)
estimator = WISLSTD(tiles.n_features, ridge=1.0)

observation, _ = env.reset(seed=0)
for _ in range(30_000):
    action = rng.integers(3) if rng.random() < EPSILON else target(observation)
    following, reward, terminated, truncated, _ = env.step(action)
    rho = (action == target(observation)) / (1 - EPSILON + EPSILON / 3)  # π(a|s) / μ(a|s)
    phi, last = tiles(np.array([observation, following])), terminated or truncated
    estimator.update(phi[0], reward, phi[1], rho, GAMMA * (not terminated), TRACE_DECAY, last)
    observation = env.reset()[0] if last else following

# Check it by running the target itself, which the estimator never needed.
starts, returns = [], []
for _ in range(50):
    observation, _ = env.reset()
    starts.append(observation)
    total, discount, terminated = 0.0, 1.0, False
    while not terminated:
        observation, reward, terminated, _, _ = env.step(target(observation))
        total, discount = total + discount * reward, discount * GAMMA
    returns.append(total)

estimate, truth = np.mean(tiles(np.array(starts)) @ estimator.weights), np.mean(returns)
print(f"WIS-LSTD says {estimate:.1f}, and the target's own episodes give {truth:.1f}.")

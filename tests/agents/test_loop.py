import gymnasium as gym
import numpy as np
import pytest
from gymnasium.vector import AutoresetMode

from wislstd import PolicyEvaluationAgent, WislstdError
from wislstd.scripts.demo import TARGET

LAKE = "FrozenLake-v1"
SAFE_PATH = (1, 0, 0, 0, 1, 0, 0, 0, 2, 1, 0, 0, 0, 2, 2, 0)
"""Without slipping, it goes through states 0, 4, 8, 9, 13 and 14 to the goal."""


def walk(agent, env, steps, choose=None):
    state, _ = env.reset(seed=0)
    for step in range(steps):
        action, given = (choose and choose(step)) or (agent.act(state), None)
        following, reward, terminated, truncated, _ = env.step(action)
        agent.observe(state, action, reward, following, terminated, truncated, behavior_prob=given)
        state = env.reset()[0] if terminated or truncated else following


def assert_exact(agent):
    assert agent.predict([14, 13, 9, 8, 4, 0]) == pytest.approx(0.9 ** np.arange(6), abs=1e-3)


@pytest.fixture
def target(lake):
    return type(lake)(SAFE_PATH)


@pytest.mark.parametrize("every", [None, 1, 2], ids=["agent's", "user's", "mixed"])
def test_a_loop_learns_exact_values_whoever_picks_the_actions(target, every):
    env, rng = gym.make(LAKE, is_slippery=False), np.random.default_rng(0)
    agent = PolicyEvaluationAgent(env, target, gamma=0.9)
    walk(agent, env, 5000, lambda step: every and step % every == 0 and (rng.integers(4), 0.25))
    assert agent.num_timesteps == 5000
    assert_exact(agent)
    assert agent.result().diagnostics["mean_ratio"] == pytest.approx(1, abs=0.1)


@pytest.mark.parametrize("mode", list(AutoresetMode))
def test_a_vector_loop_learns_exact_values_in_every_autoreset_mode(target, mode):
    arguments = {"is_slippery": False, "max_episode_steps": 8}
    envs = gym.make_vec(LAKE, 4, "sync", {"autoreset_mode": mode}, **arguments)
    agent = PolicyEvaluationAgent(envs, target, gamma=0.9)
    states, _ = envs.reset(seed=0)
    for _ in range(400):
        actions = agent.act(states)
        following, *outcome = envs.step(actions)
        agent.observe(states, actions, outcome[0], following, *outcome[1:])
        states, ended = following, outcome[1] | outcome[2]
        if mode is AutoresetMode.DISABLED and ended.any():
            states, _ = envs.reset(options={"reset_mask": ended})
    assert_exact(agent)
    assert agent.result().start_value == pytest.approx(0.9**5, abs=1e-3)


def test_a_loop_takes_continuous_actions():
    from stable_baselines3 import SAC

    env = gym.make("Pendulum-v1")
    agent = PolicyEvaluationAgent(env, SAC("MlpPolicy", env, buffer_size=1, seed=0), epsilon=0.5)
    walk(agent, env, 600)
    facts = agent.result().diagnostics
    assert (facts["largest_ratio"], facts["episodes"]) == (2, 3)


def test_a_loop_reaches_the_dashboard(lake, curves, tmp_path):
    env = gym.make(LAKE)
    agent = PolicyEvaluationAgent(env, lake, tensorboard_log=tmp_path)
    walk(agent, env, 1000)
    error = agent.result().value_error
    assert curves(tmp_path / "final-fit")["value_error/rmse"][-1] == (1000, pytest.approx(error))


def test_an_action_from_elsewhere_needs_its_probability():
    agent, state = PolicyEvaluationAgent("MountainCar-v0", TARGET), np.float32([-0.5, 0])
    other = (agent.act(state) + 1) % 3
    with pytest.raises(WislstdError, match="give its behavior_prob"):
        agent.observe(state, other, -1, state + 0.001, False, False)
    assert agent.num_timesteps == 0

"""The agent, its own-loop interface, its callback and ground truth, against bare steps."""

import itertools
import sys
import timeit
from collections.abc import Iterator
from unittest import mock

import gymnasium as gym
from processes import measured
from tasks import ACROBOT, CAR, SHARED
from timing import Row, best_time

from wislstd import EvaluationCallback, PolicyEvaluationAgent

STEPS = 100_000
TARGETS = {CAR: SHARED / "zoo/dqn/MountainCar-v0_1", ACROBOT: SHARED / "zoo/ppo/Acrobot-v1_1"}
FIXED = {"trace_decay": 0.75, "ridge": 1.0}
TILES = {CAR: "tiles:tiles=10,tilings=8", ACROBOT: "tiles:tiles=3,tilings=8"}
LARGE = "tiles:tiles=9,tilings=16"


def bare_step(env_id: str, policy=lambda observation: 2 * int(observation[-1] > 0)) -> float:
    """Seconds for a step of `gym.make(env_id)`, with the resets that it needs."""
    env, count = gym.make(env_id), STEPS // 10

    def loop():
        observation, _ = env.reset(seed=0)
        for _ in range(count):
            observation, _, terminated, truncated, _ = env.step(policy(observation))
            if terminated or truncated:
                observation, _ = env.reset()

    return best_time(loop, 3) / count


def learning_time(env_id: str, features: str, repeats: int = 1) -> float:
    """Seconds for `learn` and the solve, with the policy already loaded."""
    policy = PolicyEvaluationAgent(env_id, TARGETS[env_id]).problem.target

    def learn():
        agent = PolicyEvaluationAgent(env_id, policy, features=features, **FIXED).learn(STEPS)
        agent.predict([policy.observation_space.low])

    return best_time(learn, repeats)


def own_loop_step(env_id: str, count: int = 5000) -> float:
    """Seconds for a step of a loop that calls `act` and `observe`."""
    env = gym.make(env_id)
    agent = PolicyEvaluationAgent(env, TARGETS[env_id], features=TILES[env_id], **FIXED)

    def loop():
        observation, _ = env.reset(seed=0)
        for _ in range(count):
            action = agent.act(observation)
            following, reward, terminated, truncated, _ = env.step(action)
            agent.observe(observation, action, reward, following, terminated, truncated)
            observation = env.reset()[0] if terminated or truncated else following

    return best_time(loop, 3) / count


def callback_row(steps: int = 20_480) -> Row:
    from stable_baselines3 import PPO

    def seconds(callback):
        model = PPO("MlpPolicy", ACROBOT, seed=0)
        return timeit.timeit(lambda: model.learn(steps, callback), number=1)

    PPO("MlpPolicy", ACROBOT).learn(2048, EvaluationCallback(ACROBOT, 2048, 2000))  # Warms up.
    ratio = seconds(EvaluationCallback(ACROBOT)) / seconds(None)
    return Row("PPO with the callback's defaults", "PPO alone", ratio)


def learning_rows() -> Iterator[Row]:
    from stable_baselines3 import DQN, PPO

    models = {
        CAR: DQN("MlpPolicy", CAR, policy_kwargs={"net_arch": [256, 256]}),  # The Zoo's sizes.
        ACROBOT: PPO("MlpPolicy", ACROBOT),
    }
    for env_id in (CAR, ACROBOT):
        work, ours = f"`learn`, fixed tiles, {env_id}", learning_time(env_id, TILES[env_id])
        yield Row(work, "as many bare steps", ours / bare_step(env_id) / STEPS)
        predict = models[env_id].predict
        plain = bare_step(env_id, lambda seen: predict(seen, deterministic=True)[0])  # noqa: B023
        yield Row(work, "a loop with `model.predict`", plain * STEPS / ours, faster=True)
        ratio = own_loop_step(env_id) / plain
        yield Row(f"`act` and `observe` in your own loop, {env_id}", "that loop", ratio)


def large_rows() -> Iterator[Row]:
    code = (
        f"import wislstd; agent = wislstd.PolicyEvaluationAgent({ACROBOT!r}, "
        f"{str(TARGETS[ACROBOT])!r}, features={LARGE!r}, **{FIXED}).learn({STEPS})\n"
        "print((agent.weights != 0).sum())"
    )
    _, _, peak, output = measured([sys.executable, "-c", code])
    work = f"`learn`, {int(output):,} tile features in use, {ACROBOT}"
    ratio = learning_time(ACROBOT, LARGE, 1) / bare_step(ACROBOT) / STEPS
    yield Row(work, "as many bare steps", ratio)
    yield Row(f"{work}: the process's peak memory", "1 GB", peak)


def truth_rows() -> Iterator[Row]:
    for env_id, target in TARGETS.items():
        problem = PolicyEvaluationAgent(env_id, target).problem
        kind, calls = type(gym.make(env_id).unwrapped), itertools.count()

        def measure(problem=problem):
            problem.truth(0.99, 0, None, cache=False)

        def counted(env, action, step=kind.step, calls=calls):
            next(calls)
            return step(env, action)

        with mock.patch.object(kind, "step", counted):
            measure()
        ratio = best_time(measure, 1) / next(calls) / bare_step(env_id)
        yield Row(f"Monte Carlo truth, {env_id}", "its bare steps", ratio)


def rows() -> Iterator[Row]:
    yield from learning_rows()
    yield from large_rows()
    yield from truth_rows()
    yield callback_row()

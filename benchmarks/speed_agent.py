"""The agent, the commands and the logs, against bare environment steps and each other."""

import itertools
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from unittest import mock

import gymnasium as gym
from tasks import SHARED
from timing import Row, best_time

from wislstd import PolicyEvaluationAgent
from wislstd.experience import Transitions, read_log, write_log
from wislstd.scripts.demo import TARGET

STEPS = 100_000
CAR, ACROBOT = "MountainCar-v0", "Acrobot-v1"
TARGETS = {CAR: SHARED / "zoo/dqn/MountainCar-v0_1", ACROBOT: SHARED / "zoo/ppo/Acrobot-v1_1"}
FIXED = {"trace_decay": 0.75, "ridge": 1.0}
TILES = {CAR: "tiles:tiles=10,tilings=8", ACROBOT: "tiles:tiles=3,tilings=8"}
LARGE = "tiles:tiles=14,tilings=16"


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


def learning_time(env_id: str, features: str, repeats: int = 3) -> float:
    """Seconds for `learn` and the solve, with the policy already loaded."""
    policy = PolicyEvaluationAgent(env_id, TARGETS[env_id]).problem.target

    def learn():
        agent = PolicyEvaluationAgent(env_id, policy, features=features, **FIXED).learn(STEPS)
        agent.predict([policy.observation_space.low])

    return best_time(learn, repeats)


def learning_rows() -> Iterator[Row]:
    from stable_baselines3 import DQN, PPO

    models = {
        CAR: DQN("MlpPolicy", CAR, policy_kwargs={"net_arch": [256, 256]}),  # The Zoo's sizes.
        ACROBOT: PPO("MlpPolicy", ACROBOT),
    }
    for env_id, limit in ((CAR, 2), (ACROBOT, 1.4)):
        work, ours = f"`learn`, fixed tiles, {env_id}", learning_time(env_id, TILES[env_id])
        yield Row(work, "as many bare steps", ours / bare_step(env_id) / STEPS, limit)
        predict = models[env_id].predict
        plain = bare_step(env_id, lambda seen: predict(seen, deterministic=True)[0])  # noqa: B023
        yield Row(work, "a loop with `model.predict`", plain * STEPS / ours, 4, faster=True)


def large_rows() -> Iterator[Row]:
    code = (
        f"import wislstd; agent = wislstd.PolicyEvaluationAgent({ACROBOT!r}, "
        f"{str(TARGETS[ACROBOT])!r}, features={LARGE!r}, **{FIXED}).learn({STEPS})\n"
        "print((agent.learner.stream().main.weights != 0).sum())"
    )
    _, peak, output = measured([sys.executable, "-c", code])
    work = f"`learn`, {int(output):,} tile features in use, {ACROBOT}"
    ratio = learning_time(ACROBOT, LARGE, 1) / bare_step(ACROBOT) / STEPS
    yield Row(work, "as many bare steps", ratio, 3)
    yield Row(f"{work}: the process's peak memory", "1 GB", peak, 1)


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
        ratio = best_time(measure, 2) / next(calls) / bare_step(env_id)
        yield Row(f"Monte Carlo truth, {env_id}", "its bare steps", ratio, 1.5)


def dashboard_row(folder: Path) -> Row:
    """Whole processes, so that importing TensorBoard and matplotlib counts."""
    seconds = {True: [], False: []}
    for number, logs in enumerate([True, False] * 3):
        board = str(folder / f"board-{number}") if logs else None
        code = (
            f"import wislstd; agent = wislstd.PolicyEvaluationAgent({CAR!r}, "
            f"{str(TARGETS[CAR])!r}, tensorboard_log={board!r}).learn({STEPS})\n"
            "agent.truth or agent.evaluate()"
        )
        cache = {"WISLSTD_CACHE": str(folder / f"cache-{number}")}
        seconds[logs].append(measured([sys.executable, "-c", code], cache)[0])
    ratio = min(seconds[True]) / min(seconds[False])
    return Row("A default run with TensorBoard and pictures", "the same without", ratio, 1.1)


def scaling_rows(folder: Path) -> Iterator[Row]:
    fixed = ["--features", TILES[CAR], "--trace-decay", "0.75", "--ridge", "1", "--no-truth"]
    one = Transitions.join(list(read_log(SHARED / "logs/mountaincar-dqn.npz")))
    one.truncated[-1] = True
    inputs = {"live steps": [["--env", CAR, "--target", TARGET, "--steps", n] for n in (3e5, 3e6)]}
    for suffix in ("parquet", "csv"):
        paths = [folder / f"{copies}.{suffix}" for copies in (10, 100)]
        for path in paths:
            write_log(path, [one] * int(path.stem))
        inputs[f"{suffix} rows"] = [["--log", path] for path in paths]
    for name, pair in inputs.items():
        (short, small, _), (long, large, _) = (
            measured(command("train", *given, *fixed, "--out", tempfile.mkdtemp(dir=folder)))
            for given in pair
        )
        sizes = ("3 million", "300,000") if name == "live steps" else ("10 million", "1 million")
        work = f"`wislstd train`, fixed tiles, {sizes[0]} {name}"
        yield Row(work, sizes[1], long / short, 11)
        yield Row(f"{work}: peak memory", f"that of {sizes[1]}", large / small, 1.25)
        yield Row(f"{work}: peak memory", "1 GB", large, 1)


def startup_rows() -> Iterator[Row]:
    def seconds(arguments):
        return min(measured(arguments)[0] for _ in range(3))

    theirs = seconds([sys.executable, "-c", "import stable_baselines3"])
    for work, arguments in {
        "`import wislstd`": [sys.executable, "-c", "import wislstd"],
        "`wislstd --help`": command("--help"),
        "`wislstd train --help`": command("train", "--help"),
    }.items():
        yield Row(work, "`import stable_baselines3`", seconds(arguments) / theirs, round(1 / 6, 3))


def command(*arguments) -> list[str]:
    words = [str(int(word) if isinstance(word, float) else word) for word in arguments]
    return [sys.executable, "-m", "wislstd.scripts.main", *words]


def measured(arguments: list[str], variables=None) -> tuple[float, float, str]:
    """A process's wall seconds, peak gigabytes and output."""
    # A child's peak starts at its parent's size, so a small process in between measures it.
    relay = (
        "import resource, subprocess, sys, time; began = time.perf_counter(); "
        "subprocess.run(sys.argv[1:], check=True); print(time.perf_counter() - began, "
        "resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    )
    environment = os.environ | (variables or {})
    output = subprocess.check_output([sys.executable, "-c", relay, *arguments], env=environment)
    *printed, last = output.decode().splitlines()
    seconds, peak = map(float, last.split())
    return seconds, peak * (1 if sys.platform == "darwin" else 1024) / 1e9, "\n".join(printed)


def rows() -> Iterator[Row]:
    yield from startup_rows()
    yield from learning_rows()
    yield from large_rows()
    yield from truth_rows()
    with tempfile.TemporaryDirectory() as folder:
        yield dashboard_row(Path(folder))
        yield from scaling_rows(Path(folder))

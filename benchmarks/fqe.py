"""d3rlpy's fitted Q evaluation (FQE), as a baseline for accuracy and CPU time.

    python benchmarks/fqe.py LOG TARGET

d3rlpy pins an older gymnasium, so it runs in an environment of its own, built on first use.
"""

import argparse
import importlib.util
import os
import resource
import subprocess
import sysconfig
import tempfile
import venv
from pathlib import Path

import numpy as np
from gymnasium.spaces import Discrete

from wislstd.common.arrays import Array
from wislstd.experience import read_log
from wislstd.policies import load_policy

D3RLPY = "d3rlpy==2.8.1"
UPDATES = 22_500
ENVIRONMENT = Path(__file__).resolve().parent / ".cache" / "d3rlpy"
WORKER = Path(__file__).with_name("fqe_worker.py")
ONE_THREAD = dict.fromkeys(["OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"], "1")
COLUMNS = "observation", "action", "reward", "next_observation", "terminated", "truncated"


def fqe(
    log_path: str | Path, target_path: str | Path, updates: int = UPDATES
) -> tuple[float, float]:
    """A deterministic target's start value at γ = 0.99, and the worker process's CPU seconds.

    The seconds include importing d3rlpy, but not reading the log or computing the target's actions.
    """
    python = _python()
    with tempfile.TemporaryDirectory() as folder:
        problem, result = Path(folder, "problem.npz"), Path(folder, "result.txt")
        np.savez(problem, **_problem(log_path, target_path))
        before = _child_seconds()
        done = subprocess.run(
            [python, WORKER, problem, str(updates), result],
            env=os.environ | ONE_THREAD,
            capture_output=True,
            text=True,
        )
        if done.returncode:
            raise RuntimeError(f"The FQE worker failed:\n{done.stderr}")
        return float(result.read_text()), _child_seconds() - before


def _problem(log_path: str | Path, target_path: str | Path) -> dict[str, Array]:
    """The log's columns, its start states, and the target's actions there and at next states."""
    target, rng = load_policy(target_path), np.random.default_rng(0)
    space = target.action_space
    batches = list(
        read_log(
            log_path,
            observation_space=target.observation_space,
            action_space=space,
            behavior_optional=True,
        )
    )
    log = {name: np.concatenate([getattr(batch, name) for batch in batches]) for name in COLUMNS}
    start = log["observation"][np.append(True, (log["terminated"] | log["truncated"])[:-1])]
    return log | {
        "start": start,
        "start_action": target.distribution(start).sample(rng),
        "next_action": target.distribution(log["next_observation"]).sample(rng),
        "choices": np.array(space.n if isinstance(space, Discrete) else 0),
    }


def _python() -> Path:
    """The environment's interpreter. It borrows our torch, and its own packages come first."""
    python, stamp = ENVIRONMENT / "bin" / "python", ENVIRONMENT / D3RLPY
    if not stamp.exists():
        if (torch := importlib.util.find_spec("torch")) is None:
            raise RuntimeError("Install torch first, or d3rlpy brings gigabytes of CUDA with it.")
        venv.create(ENVIRONMENT, clear=True, symlinks=True, with_pip=True)
        packages = Path(sysconfig.get_path("purelib", "venv", {"base": ENVIRONMENT}))
        (packages / "borrowed.pth").write_text(f"{Path(torch.origin).parents[1]}\n")
        install = [python, "-m", "pip", "install", "--quiet", "--no-warn-conflicts", D3RLPY]
        subprocess.run(install, check=True)
        stamp.touch()
    return python


def _child_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Estimate a start value with d3rlpy's FQE.")
    parser.add_argument("log_path")
    parser.add_argument("target_path")
    parser.add_argument("--updates", type=int, default=UPDATES)
    value, seconds = fqe(**vars(parser.parse_args()))
    print(f"Start value {value:.2f} in {seconds:.1f} CPU seconds")

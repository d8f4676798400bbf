import errno
import itertools
import json
import os
import shutil
import signal
import subprocess
import sys

import numpy as np
import pytest

import wislstd
from wislstd.agents.learner import SAMPLE_ROWS, Learner

STEPS, STATES = SAMPLE_ROWS + 110_000, np.arange(16)
KILLED = """
import itertools, os, signal, sys
import wislstd.studies.train as train
from wislstd.scripts.main import main

train.CHECKPOINT_SECONDS, train.CHECKPOINT_SHARE = 0, 1e9
writes = itertools.count(1)
os.fsync = lambda _: next(writes) == int(sys.argv[1]) and os.kill(os.getpid(), signal.SIGKILL)
main(sys.argv[2:])
"""
"""A command that dies in the middle of writing its nth file."""


@pytest.fixture(autouse=True)
def _checkpoint_every_batch(monkeypatch):
    monkeypatch.setattr("wislstd.studies.train.CHECKPOINT_SECONDS", 0)
    monkeypatch.setattr("wislstd.studies.train.CHECKPOINT_SHARE", 1e9)


@pytest.fixture(scope="module")
def live(lake_file):
    return "--env", "FrozenLake-v1", "--target", lake_file, "--steps"


@pytest.fixture(scope="module", params=["live", "log"])
def job(request, command, live, tmp_path_factory):
    """A long run's arguments, and its folder if it is never stopped."""
    folder, data = tmp_path_factory.mktemp("whole"), (*live, STEPS)
    if request.param == "log":
        command("collect", *data, out=folder / "log.npz")
        data = "--log", folder / "log.npz", "--features", "one-hot", "--estimator", "etd"
    command("train", *data, out=folder / "run")
    return ("train", *data), folder / "run"


@pytest.fixture
def assert_same_run(curves):
    def check(one, other):
        assert (one / "result.json").read_text() == (other / "result.json").read_text()
        assert np.array_equal(*(wislstd.load(run).predict(STATES) for run in (one, other)))
        assert curves(one) == curves(other)
        assert len(list(one.rglob("*"))) == len(list(other.rglob("*")))

    return check


def fail(monkeypatch, owner, name, call, error):
    """Make the nth call of a function raise, after it has done its work."""
    calls, real = itertools.count(1), getattr(owner, name)

    def failing(*arguments):
        done = real(*arguments)
        if next(calls) == call:
            raise error
        return done

    monkeypatch.setattr(owner, name, failing)


def test_a_run_stopped_by_ctrl_c_again_and_again_ends_the_same(
    command, job, assert_same_run, tmp_path, monkeypatch, capsys
):
    (arguments, whole), reached = job, []
    for batches in (1, 2, 4) if "--log" in arguments else (1, 3, 11, 3):
        with monkeypatch.context() as patch, pytest.raises(SystemExit, match="130"):  # noqa: PT012
            fail(patch, Learner, "add", batches, KeyboardInterrupt)
            command(*arguments, out=tmp_path)
        arguments = "train", "--resume"
        reached += [wislstd.load(tmp_path).num_timesteps] if batches > 1 else []
    assert reached[0] < SAMPLE_ROWS <= reached[-1] < STEPS
    assert "--resume" in capsys.readouterr().err
    command(*arguments, out=tmp_path)
    assert_same_run(tmp_path, whole)


def test_a_run_killed_while_it_writes_ends_the_same(command, job, assert_same_run, tmp_path):
    arguments, whole = job
    # The options, a checkpoint within the sample and one beyond it; for the log, the result too.
    for write in (1, 4, 4, 4) if "--log" in arguments else (4, 13):
        line = [sys.executable, "-c", KILLED, write, *arguments, "--resume", "--out", tmp_path]
        assert subprocess.run(list(map(str, line))).returncode == -signal.SIGKILL
    assert wislstd.load(tmp_path).num_timesteps > SAMPLE_ROWS
    command("train", "--resume", out=tmp_path)
    assert_same_run(tmp_path, whole)


@pytest.fixture
def stopped(command, live, tmp_path, monkeypatch):
    """A run that found the disk full at its second checkpoint."""
    with monkeypatch.context() as patch:
        fail(patch, os, "fsync", 3, OSError(errno.ENOSPC, os.strerror(errno.ENOSPC)))
        with pytest.raises(SystemExit, match=r"agent.npz: No space left.* --resume"):
            command("train", *live, 50_000, "--no-truth", out=tmp_path / "run")
    return tmp_path / "run"


def test_a_full_disk_leaves_the_last_checkpoint_whole(command, stopped):
    assert wislstd.load(stopped).num_timesteps == 3000
    assert not list(stopped.glob(".*"))
    assert command("train", "--resume", out=stopped)["settings"]["steps"] == 50_000


def test_only_the_same_job_resumes(command, stopped, live, lake, tmp_path):
    def refused(message, *arguments, **changes):
        (stopped / "options.json").write_text(json.dumps(saved | changes))
        with pytest.raises(SystemExit, match=message):
            command("train", *arguments, out=stopped)

    saved = json.loads((stopped / "options.json").read_text())
    other = str(type(lake)([1] * 16).save(tmp_path / "other.zip"))
    refused("pass --resume", *live, 50_000)
    refused("begun with gamma 0.99", "--resume", "--gamma", 0.5)
    refused("Upgrade", "--resume", version=2)
    refused("Cannot resume", "--resume", options=None)
    refused("not the policy", "--resume", options=saved["options"] | {"target": other})
    imports = {"env": "this:FrozenLake-v1", "trust": True}
    refused("imports a module", "--resume", options=saved["options"] | imports)


def test_a_log_that_changed_is_not_resumed(command, live, tmp_path):
    for seed in (0, 1):
        command("collect", *live, 500, "--seed", seed, out=tmp_path / f"{seed}.npz")
    command("train", "--log", tmp_path / "0.npz", out=tmp_path / "run")
    shutil.copy(tmp_path / "1.npz", tmp_path / "0.npz")
    with pytest.raises(SystemExit, match="has changed"):
        command("train", "--resume", out=tmp_path / "run")


def test_resuming_a_finished_run_only_reports_it(command, live, tmp_path, capsys):
    command("train", *live, 500, out=tmp_path)
    printed, files = capsys.readouterr().out, {p: p.stat().st_mtime_ns for p in tmp_path.iterdir()}
    command("train", "--resume", out=tmp_path)
    assert capsys.readouterr().out == printed
    assert {path: path.stat().st_mtime_ns for path in tmp_path.iterdir()} == files

import os
import subprocess
import sys
from dataclasses import fields
from pathlib import Path

import pytest

from wislstd.scripts.main import COMMANDS
from wislstd.studies.options import HELP_GROUPS

SCRIPTS = Path(__file__).parents[2] / "scripts"


def python(*arguments, **variables):
    line = [sys.executable, *map(str, arguments)]
    return subprocess.run(line, capture_output=True, text=True, env=os.environ | variables)


@pytest.mark.parametrize("name", COMMANDS)
def test_help_imports_nothing_heavy_and_prints_in_any_encoding(name):
    script = SCRIPTS / f"{name.replace('-', '_')}.py"
    done = python("-X", "importtime", script, "--help", PYTHONIOENCODING="ascii")
    assert done.returncode == 0
    assert done.stdout.startswith(f"usage: wislstd {name}")
    assert not {"torch", "numba", "gymnasium"} & set(done.stderr.split())


def test_the_main_options_come_first(command, capsys):
    with pytest.raises(SystemExit):
        command("train", "--help")
    text = capsys.readouterr().out
    places = [text.index(f"--{name} ") for name in ("out", "target", "env", "log", "gamma", "jobs")]
    assert places == sorted(places)
    assert "Skip ground truth" in text


@pytest.mark.parametrize("options", HELP_GROUPS)
def test_the_groups_of_the_help_hold_each_option_once(options):
    grouped = [field.name for group in HELP_GROUPS[options].values() for field in fields(group)]
    assert sorted(grouped) == sorted(field.name for field in fields(options))


def test_the_scripts_are_the_commands(command, lake_file, tmp_path):
    log, run = tmp_path / "log.csv", tmp_path / "run"
    command("collect", "--env", "FrozenLake-v1", "--target", lake_file, "--steps", 500, out=log)
    assert "Start value" in python(SCRIPTS / "train.py", "--log", log, "--out", run).stdout
    assert "Start value" in python(SCRIPTS / "evaluate.py", run).stdout
    refused = python(SCRIPTS / "evaluate.py", tmp_path / "no\x1b[2Jrun")
    assert refused.returncode == 1
    assert refused.stderr.endswith("no [2Jrun holds no saved agent (agent.npz).\n")
    assert refused.stderr.count("\n") == 1


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("fit", "not a command"),
        ("train --out run --gamma 2", "gamma must lie in"),
        ("train --out run --steps 0", "steps must be"),
        ("train --out run --log a.csv --steps 5", "for live runs"),
        ("train --out run --log a.csv --columns reward", "takes pairs"),
        ("train --out run --resume", "no run to resume"),
        ("train --out run", "Name the environment"),
    ],
)
def test_wrong_options_are_named(command, line, message, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(SystemExit) as refusal:
        command(*line.split())
    assert refusal.value.code
    assert message in f"{refusal.value.code}{capsys.readouterr()}"
    assert not list(tmp_path.iterdir())


def test_the_demo_takes_the_first_free_folder(command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "runs/demo").mkdir(parents=True)
    command("demo", "--steps", 1000)
    assert (tmp_path / "runs/demo-2/result.json").is_file()

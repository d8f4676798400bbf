"""Files of format version 1. Commit 2762074 wrote them, and gave the numbers in expected.json.

To keep them small, "streamed" was made with a sample of 800 rows, and "stopped" with rounds of
1,000. "unsolved" was saved before any value was asked for.
"""

import json
import shutil
from pathlib import Path

import pytest

import wislstd
from wislstd.scripts.demo import TARGET

RUNS = Path(__file__).parents[1] / "fixtures/runs-v1"
EXPECTED = json.loads((RUNS / "expected.json").read_text())
STATES = [[-0.5, 0.0], [-0.9, 0.02], [0.3, 0.04]]


@pytest.fixture
def runs(tmp_path, monkeypatch):
    shutil.copytree(RUNS, tmp_path, dirs_exist_ok=True)
    shutil.copy(TARGET, tmp_path / "model.zip")
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.mark.parametrize("name", EXPECTED)
def test_it_gives_the_same_values_also_once_saved_anew_and_goes_on_learning(runs, name):
    wislstd.load(name).save("anew")
    for agent in (wislstd.load(name), wislstd.load("anew")):
        result, expected = agent.result(), EXPECTED[name]
        assert agent.predict(STATES) == pytest.approx(expected["values"], rel=1e-6)
        assert result.start_value == pytest.approx(expected["start_value"], rel=1e-6)
        assert result.interval[0] <= result.start_value <= result.interval[1]
        baselines = {name: one["start_value"] for name, one in result.baselines.items()}
        assert baselines == pytest.approx(expected["baselines"], rel=1e-6)
    more = wislstd.load("anew", "MountainCar-v0", TARGET).learn(2000).result()
    assert more.settings["steps"] == 3200
    assert more.start_value != result.start_value
    assert -100 < more.start_value < -50


def test_a_stopped_run_resumes_and_a_finished_one_is_reported(runs, command, capsys):
    with pytest.raises(SystemExit, match="begun with horizon None"):
        command("train", "--resume", "--horizon", 5, out=runs / "stopped")
    assert command("train", "--resume", out=runs / "stopped")["settings"]["steps"] == 2000
    command("train", "--resume", out=runs / "automatic")
    assert f"{EXPECTED['automatic']['start_value']:.4g}" in capsys.readouterr().out

"""The scripts in examples/ run, and come close to their own ground truth."""

import runpy
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).parents[1] / "examples"


def run(name):
    return runpy.run_path(str(EXAMPLES / f"{name}.py"))


def test_the_papers_estimator_comes_close_to_the_targets_own_episodes():
    names = run("paper_estimator")
    assert names["estimate"] == pytest.approx(names["truth"], rel=0.05)


def test_checkpoints_get_their_returns_from_a_replay_buffer():
    readings = run("rank_checkpoints")["ranking"].readings("episode_return")
    assert len(readings) == 3
    for one in readings.values():
        low, high = one["interval"]
        assert one["reasons"] or one["estimate"] == pytest.approx(one["truth"], rel=0.1)
        assert 0.97 * low < one["truth"] < 1.03 * high  # The truth has noise of its own.
    assert any(not one["reasons"] for one in readings.values())


def test_a_rule_in_a_custom_environment_gets_its_thirty_day_return():
    earned = run("custom_environment")["result"].episode_return
    assert (earned["horizon"], earned["verdict"]) == (30, "reliable")
    assert earned["estimate"] == pytest.approx(earned["truth"]["mean"], rel=0.04)

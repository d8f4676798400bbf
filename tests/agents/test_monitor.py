import re
from pathlib import Path

import pytest

import wislstd
from wislstd import PolicyEvaluationAgent, WislstdError
from wislstd.scripts.demo import TARGET

LAKE = "FrozenLake-v1"


def test_the_final_fit_is_shown_beside_the_running_curves(lake, curves, events, tmp_path):
    result = PolicyEvaluationAgent(LAKE, lake, tensorboard_log=tmp_path).learn(60_000).result()
    points, tags = curves(tmp_path), events(tmp_path).Tags()
    for tag, value in {
        "start_value/truth": lake.values()[0],
        "start_value/low": result.interval[0],
        "data/largest_ratio": 1 / (0.7 + 0.3 / 4),
        "fit/reliable": 1,
    }.items():
        assert points[tag][-1] == (60_000, pytest.approx(value))
    final = curves(tmp_path / "final-fit")
    assert final["value_error/rmse"] == [(60_000, pytest.approx(result.value_error))]
    assert final["start_value/estimate"] == [(60_000, pytest.approx(result.start_value))]
    errors = [value for _, value in points["value_error/rmse"]]
    assert len(errors) >= 5
    assert errors[-1] < errors[0]
    assert "UNRELIABLE/reasons" not in points
    assert len(events(tmp_path).Scalars("time/steps_per_second")) == 7
    assert sorted(tags["images"]) == ["pictures/estimate_against_truth", "pictures/value_surface"]
    manual = (Path(__file__).parents[2] / "docs/dashboard.md").read_text("utf-8")
    assert {*tags["scalars"], *tags["images"]} <= set(re.findall(r"`([^`\n]+)`", manual))


def test_an_unreliable_run_leads_with_that_until_it_is_reliable(lake, curves, events, tmp_path):
    agent = PolicyEvaluationAgent(LAKE, lake, tensorboard_log=tmp_path).learn(100)
    assert min(points := curves(tmp_path)) == "UNRELIABLE/reasons"
    assert points["UNRELIABLE/reasons"] == [(100, len(agent.result().reasons))]
    (text,) = events(tmp_path).Tensors("verdict")
    assert text.tensor_proto.string_val[0].split()[0] == b"UNRELIABLE"
    agent.learn(60_000)
    assert curves(tmp_path)["UNRELIABLE/reasons"][-1] == (60_100, 0)


def test_the_dashboard_does_not_change_the_result(tmp_path):
    plain, watched = (
        PolicyEvaluationAgent("MountainCar-v0", TARGET, tensorboard_log=folder, truth=False)
        for folder in (None, tmp_path)
    )
    assert plain.learn(3000).result() == watched.learn(3000).result()


def test_baselines_overlay_and_one_that_diverges_is_reported(lake, curves, events, tmp_path):
    options = {"estimator": ("ois-lstd", "td", "wis"), "step_size": 1e4}
    agent = PolicyEvaluationAgent(LAKE, lake, tensorboard_log=tmp_path, **options)
    result = agent.learn(30_000).result()
    main, rival = (curves(run)["value_error/rmse"] for run in (tmp_path, tmp_path / "ois-lstd"))
    assert [step for step, _ in main] == [step for step, _ in rival]
    assert rival[-1][1] == pytest.approx(result.baselines["ois-lstd"]["value_error"])
    assert curves(tmp_path / "wis")["start_value/estimate"][-1][0] == 30_000
    assert "diverged" in result.baselines["td"]["failure"]
    assert events(tmp_path / "td").Tensors("failure")
    without = PolicyEvaluationAgent(LAKE, lake, estimator="ois-lstd").learn(30_000).result()
    assert (result.start_value, result.interval) == (without.start_value, without.interval)


def test_a_folder_takes_one_runs_events(lake, tmp_path):
    first, second = (PolicyEvaluationAgent(LAKE, lake, tensorboard_log=tmp_path) for _ in "12")
    first.learn(100)
    with pytest.raises(WislstdError, match="another run's dashboard"):
        second.learn(100)
    with pytest.raises(WislstdError, match="another run's dashboard"):
        PolicyEvaluationAgent(LAKE, lake, tensorboard_log=tmp_path)


def test_a_loaded_agent_brings_its_curves_to_a_new_folder(lake, curves, tmp_path):
    agent = PolicyEvaluationAgent(LAKE, lake, tensorboard_log=tmp_path / "old").learn(1000)
    agent.save(tmp_path / "old")
    wislstd.load(tmp_path / "old", LAKE, lake, tensorboard_log=tmp_path / "new").learn(1000)
    agent.learn(1000)
    assert curves(tmp_path / "new") == curves(tmp_path / "old")

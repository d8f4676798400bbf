import json
import shutil

import pytest

LAKE = "--env", "FrozenLake-v1"


def evaluation(run):
    return json.loads((run / "evaluation/result.json").read_text())


def test_a_run_is_scored_on_fresh_probes_and_left_as_it_was(command, lake_file, tmp_path):
    options = "--stochastic", "--epsilon", 0.1, "--env-kwargs", '{"is_slippery": false}'
    trained = command(
        "train", *LAKE, "--target", lake_file, *options, "--steps", 5000, out=tmp_path
    )
    command("evaluate", tmp_path, "--probes", 50)
    scored = evaluation(tmp_path)
    assert scored | {"truth": trained["truth"], "value_error": trained["value_error"]} == trained
    assert scored["truth"]["start_value"] == trained["truth"]["start_value"]
    assert scored["truth"]["probes"] == 50
    assert json.loads((tmp_path / "result.json").read_text()) == trained
    plots = {path.stem for path in tmp_path.glob("evaluation/*.png")}
    assert plots == {"estimate_against_truth", "value_surface"}


def test_a_log_run_gets_its_truth_once_the_environment_is_named(command, lake, lake_file, tmp_path):
    log, run = tmp_path / "log.npz", tmp_path / "run"
    command("collect", *LAKE, "--target", lake_file, "--steps", 2000, out=log)
    command("train", "--log", log, out=run)
    command("evaluate", run)
    assert evaluation(run)["truth"] is None
    with pytest.raises(SystemExit, match="--target"):
        command("evaluate", run, *LAKE)
    command("evaluate", run, *LAKE, "--target", lake_file)
    assert evaluation(run)["truth"]["start_value"] == pytest.approx(lake.values()[0])


def test_a_target_may_move_but_not_change(command, lake, lake_file, tmp_path):
    target, run = shutil.copy(lake_file, tmp_path / "model.zip"), tmp_path / "run"
    command("train", *LAKE, "--target", target, "--steps", 500, "--no-truth", out=run)
    type(lake)([1] * 16).save(target)
    with pytest.raises(SystemExit, match="not the policy"):
        command("evaluate", run)
    command("evaluate", run, "--target", lake_file)
    assert evaluation(run)["truth"]["start_value"] == pytest.approx(lake.values()[0])

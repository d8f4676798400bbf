import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

from wislstd import PolicyEvaluationAgent, WislstdError
from wislstd.scripts.demo import TARGET

CAR = "--env", "MountainCar-v0", "--target", TARGET, "--steps", 3000, "--seed", 4
ESTIMATE = "start_value", "interval", "verdict", "reasons", "diagnostics"


@pytest.fixture(scope="module")
def live(command, tmp_path_factory):
    return command("train", *CAR, "--no-truth", out=tmp_path_factory.mktemp("live"))


@pytest.fixture(scope="module")
def lake_log(command, lake_file, tmp_path_factory):
    path = tmp_path_factory.mktemp("log") / "lake.npz"
    command("collect", "--env", "FrozenLake-v1", "--target", lake_file, "--steps", 20_000, out=path)
    return path


@pytest.fixture
def arrays(lake_log):
    return {name: column.ravel() for name, column in np.load(lake_log).items()}


@pytest.mark.parametrize("suffix", ["npz", "parquet", "csv"])
def test_a_collected_log_repeats_the_live_run_in_every_format(command, live, suffix, tmp_path):
    command("collect", *CAR, out=(log := tmp_path / f"car.{suffix}"))
    logged = command("train", "--log", log, "--target", TARGET, "--seed", 4, out=tmp_path / "run")
    assert [logged[key] for key in ESTIMATE] == [live[key] for key in ESTIMATE]
    assert (logged["truth"], logged["value_error"]) == (None, None)


def test_arrays_and_data_frames_give_what_the_file_gives(lake_log, arrays):
    expected = PolicyEvaluationAgent().learn_from_log(lake_log).result()
    frame = pd.DataFrame(arrays).rename(columns={"reward": "r"})
    for log, columns in [(arrays, None), (frame, {"reward": "r"})]:
        result = PolicyEvaluationAgent().learn_from_log(log, columns=columns).result()
        assert result.start_value == pytest.approx(expected.start_value, abs=1e-12)
        assert result.interval == pytest.approx(expected.interval, abs=1e-12)


def test_a_named_target_replaces_the_logs_own(lake, lake_file, arrays):
    arrays["target_prob"] = arrays["behavior_prob"]
    low, high = PolicyEvaluationAgent(target=lake_file).learn_from_log(arrays).result().interval
    behaviors_own = PolicyEvaluationAgent().learn_from_log(arrays).result().start_value
    assert behaviors_own < low < lake.values()[0] < high


def test_a_log_without_a_target_imports_no_torch(lake_log, tmp_path):
    code = "import sys, wislstd.scripts.main as m; m.main(); assert 'torch' not in sys.modules"
    arguments = "train", "--log", lake_log, "--out", tmp_path
    subprocess.run([sys.executable, "-c", code, *arguments], check=True, capture_output=True)


def test_estimated_behavior_is_said_in_the_result(command, lake, arrays, tmp_path, capsys):
    del arrays["behavior_prob"]
    np.savez(log := tmp_path / "log.npz", **arrays)
    result = command("train", "--log", log, out=tmp_path / "run")
    assert result["settings"]["behavior_estimated"]
    assert "probabilities estimated" in capsys.readouterr().out
    assert result["interval"][0] < lake.values()[0] < result["interval"][1]


def test_wrong_probabilities_do_not_look_sound(arrays):
    arrays["behavior_prob"] = arrays["behavior_prob"] / 2
    result = PolicyEvaluationAgent().learn_from_log(arrays).result()
    assert result.verdict == "unreliable"
    assert "ratios average" in result.reasons[0]


@pytest.mark.parametrize(("column", "factor"), [("reward", 1e99), ("behavior_prob", 1e-3)])
def test_extreme_numbers_give_strict_json(command, arrays, column, factor, tmp_path):
    np.savez(log := tmp_path / "log.npz", **arrays | {column: arrays[column] * factor})
    arguments = "--log", log, "--trace-decay", 0, "--estimator", "ois", "pdis", "td"
    result = command("train", *arguments, out=tmp_path / "run")
    assert result["interval"][0] <= result["start_value"] <= result["interval"][1]


@pytest.mark.parametrize(("column", "factor"), [("reward", 1e300), ("behavior_prob", 1e-320)])
def test_numbers_that_would_overflow_are_refused(arrays, column, factor):
    with pytest.raises(WislstdError, match="over the limit"):
        PolicyEvaluationAgent().learn_from_log(arrays | {column: arrays[column] * factor})


@pytest.mark.slow
@pytest.mark.parametrize(
    "name", ["mountaincar-dqn", "acrobot-ppo", "pendulum-sac", "mountaincar-dqn-uniform"]
)
def test_each_real_logs_interval_holds_its_truth(shared, name):
    result = PolicyEvaluationAgent().learn_from_log(shared / f"logs/{name}.npz").result()
    truth = np.load(shared / f"logs/{name}.truth.npz")["start_value"]
    assert result.interval[0] < truth < result.interval[1]
    assert result.reasons or not name.endswith("uniform")

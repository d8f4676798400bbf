"""The main job, at full size and with defaults, on agents whose true values are known."""

import json
import math

import pytest

pytestmark = pytest.mark.slow


@pytest.mark.parametrize(
    ("agent", "start_error", "value_error"),
    [("dqn/MountainCar-v0_1", 0.01, 2), ("ppo/Acrobot-v1_1", 0.03, 12)],
)
def test_defaults_come_close_to_the_known_value(
    command, shared, tmp_path, agent, start_error, value_error
):
    known = json.loads((shared / "zoo/values.json").read_text())[agent]
    command("train", "--env", known["env"], "--target", shared / "zoo" / agent, out=tmp_path)
    result = json.loads((tmp_path / "result.json").read_text())
    truth = result["truth"]
    noise = math.hypot(truth["standard_error"], known["standard_error"])
    assert abs(truth["start_value"] - known["start_value"]) < 4 * noise
    assert result["start_value"] == pytest.approx(truth["start_value"], rel=start_error)
    assert result["value_error"] < value_error
    assert result["verdict"] == "reliable"

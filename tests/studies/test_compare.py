import json
import shutil

import pytest
from stable_baselines3 import PPO

from wislstd.scripts.demo import TARGET

LAKE = "--env", "FrozenLake-v1"


@pytest.fixture(scope="module")
def rivals(lake, lake_file, tmp_path_factory):
    """Three files with their exact values: a worse policy, the best, and its twin."""
    folder, worse = tmp_path_factory.mktemp("rivals"), type(lake)([1, *lake.BEST[1:8], *[1] * 8])
    files = worse.save(folder / "worse.zip"), lake_file, shutil.copy(lake_file, folder / "twin.zip")
    return files, {"worse": worse.values()[0], "best": lake.values()[0], "twin": lake.values()[0]}


def comparison(folder):
    return json.loads((folder / "comparison.json").read_text(), parse_constant=pytest.fail)


def test_targets_are_ranked_with_intervals_on_their_differences(
    command, rivals, curves, tmp_path, capsys
):
    files, exact = rivals
    command("compare", *LAKE, "--targets", *files, "--epsilon", 0.1, out=tmp_path)
    found, printed = comparison(tmp_path), capsys.readouterr().out
    assert list(found["results"]) == ["best", "twin", "worse"]
    assert (found["rank_correlation"], found["regret"]) == pytest.approx((1, 0))
    for pair in found["differences"]:
        gap = exact[pair["higher"]] - exact[pair["lower"]]
        assert pair["interval"][0] < gap < pair["interval"][1]
        assert pair["separated"] == (gap > 0)
    assert "cannot separate best from twin" in printed
    assert "twin beats worse" in printed
    for name, result in found["results"].items():
        assert curves(tmp_path / name)["start_value/truth"][-1][1] == pytest.approx(exact[name])
        assert result["settings"]["epsilon"] == 0.1
    assert (tmp_path / "comparison.png").is_file()
    command("evaluate", tmp_path / "worse")


@pytest.mark.parametrize("jobs", [1, 2])
def test_on_a_log_each_target_gets_what_train_gives_it(command, jobs, tmp_path):
    files, log = (TARGET, tmp_path / "untrained.zip"), tmp_path / "log.parquet"
    PPO("MlpPolicy", "MountainCar-v0", seed=0).save(files[1])
    command("collect", "--env", "MountainCar-v0", "--target", TARGET, "--steps", 2000, out=log)
    command("compare", "--log", log, "--targets", *files, "--jobs", jobs, out=tmp_path / "all")
    found = comparison(tmp_path / "all")
    assert (found["rank_correlation"], found["regret"]) == (None, None)
    for file in files:
        alone = command("train", "--log", log, "--target", file, out=tmp_path / file.stem)
        assert found["results"][file.stem] == alone


def test_an_unreliable_comparison_leads_with_that(command, rivals, tmp_path, capsys):
    command("compare", *LAKE, "--targets", *rivals[0][:2], "--steps", 150, out=tmp_path)
    assert capsys.readouterr().out.startswith("UNRELIABLE")
    assert not comparison(tmp_path)["differences"][0]["separated"]


def test_a_refused_comparison_leaves_nothing(command, rivals, tmp_path):
    files = rivals[0]
    for arguments, message in [
        ((files[0], *LAKE), "two or more"),
        ((files[0], files[0], *LAKE), "each once"),
        ((*files[:2], "--env", "CartPole-v1"), "observation space"),
        ((*files, "--log", "missing.npz"), "neither a file"),
    ]:
        with pytest.raises(SystemExit, match=message):
            command("compare", "--targets", *arguments, out=tmp_path / "out")
        assert not list(tmp_path.iterdir())

import json

import pytest

from wislstd.scripts.demo import TARGET

CAR = "train", "--env", "MountainCar-v0", "--target", TARGET


@pytest.fixture
def train(lake_file):
    return "train", "--env", "FrozenLake-v1", "--target", lake_file


def test_a_run_prints_and_saves_its_choices(command, train, lake, tmp_path, capsys):
    result = command(*train, "--steps", 50_000, out=tmp_path)
    printed, settings = capsys.readouterr().out, result["settings"]
    assert result["truth"]["start_value"] == pytest.approx(lake.values()[0])
    assert result["interval"][0] < lake.values()[0] < result["interval"][1]
    assert result["value_error"] < result["truth"]["constant_error"] / 2
    assert (result["verdict"], result["reasons"], settings["epsilon"]) == ("reliable", [], 0.3)
    assert sorted(settings["automatic"]) == ["emphasis", "features", "ridge", "trace_decay"]
    for name in ("trace_decay", "ridge", "emphasis"):
        assert f"{name.replace('_', ' ')} {settings[name]:g} (chosen)" in printed
    assert settings["feature_description"] in printed
    assert str(tmp_path) in printed


@pytest.mark.parametrize(
    "options",
    [
        "--stochastic --seed 5 --gamma 0.9",
        "--behavior soft:3 --features one-hot --trace-decay 0.4 --estimator wis etd",
        '--epsilon 0.1 --ridge 2 --env-kwargs {"is_slippery":false}',
    ],
)
def test_the_saved_settings_repeat_the_run(command, train, options, tmp_path):
    result = command(*train, "--steps", 2000, *options.split(), out=tmp_path / "first")
    settings = result["settings"]
    names = "env target behavior epsilon steps gamma seed features trace_decay ridge emphasis"
    again = ["--env-kwargs", json.dumps(settings["env_kwargs"]), "--estimator"]
    again += [*settings["estimator"], *["--stochastic"] * settings["stochastic"]]
    for name in set(names.split()) - set(settings["automatic"]):
        if settings[name] is not None:
            again += [f"--{name.replace('_', '-')}", settings[name]]
    assert command("train", *again, out=tmp_path / "again") == result


def test_the_truth_changes_nothing_but_the_scores(command, tmp_path):
    arguments = *CAR, "--steps", 4000, "--gamma", 0.9
    scored = command(*arguments, out=tmp_path / "scored")
    blind = command(*arguments, "--no-truth", out=tmp_path / "blind")
    assert scored["value_error"] is not None
    scored["episode_return"]["truth"] = None
    assert blind == scored | {"truth": None, "value_error": None}


@pytest.mark.parametrize("steps", [1, 10, 100])
def test_a_tiny_run_is_unreliable_or_refused(command, train, steps, tmp_path):
    for position, job in enumerate([train, CAR, (*CAR, "--features", "fourier", "--ridge", 1)]):
        try:
            outcome = command(*job, "--steps", steps, "--no-truth", out=tmp_path / str(position))
        except SystemExit as refusal:
            outcome = {"verdict": "unreliable", "reasons": [refusal.code]}
        assert outcome["verdict"] == "unreliable"
        assert "Collect more" in " ".join(outcome["reasons"])


@pytest.mark.parametrize("extra", [(), ("--resume",)])
def test_a_used_folder_is_left_alone(command, train, extra, tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    with pytest.raises(SystemExit, match="not empty"):
        command(*train, *extra, out=tmp_path)
    assert [path.name for path in tmp_path.iterdir()] == ["notes.txt"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--env CartPole-v1", "observation space"),
        ("--env Nowhere-v0", "Cannot make"),
        ("--behavior missing.zip", "No model at"),
        ("--estimator guess", "Unknown estimator"),
        ("--env-kwargs [1]", "JSON object"),
        ("--log missing.csv", "neither a file"),
        ("--ridge 0 --steps 2000", "singular"),
    ],
)
def test_a_refusal_is_one_line_and_leaves_nothing(command, train, options, message, tmp_path):
    with pytest.raises(SystemExit, match=rf"^wislstd: error: [^\n]*{message}[^\n]*$"):
        command(*train, *options.split(), out=tmp_path / "runs/one")
    assert not list(tmp_path.iterdir())

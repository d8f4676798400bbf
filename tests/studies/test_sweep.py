import csv
import json
import subprocess
import sys
import time
from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
from scipy import stats
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from tensorboard.plugins.hparams.metadata import parse_session_start_info_plugin_data

from wislstd.agents.problem import Problem
from wislstd.common.errors import WislstdError
from wislstd.estimators import TD
from wislstd.experience import Transitions, collect_rounds
from wislstd.fitting.sample import Sample
from wislstd.scripts.main import main
from wislstd.studies.sweep import cells as sweep_cells
from wislstd.studies.sweep import jobs as running
from wislstd.studies.sweep import sweep
from wislstd.studies.sweep_options import SweepOptions
from wislstd.studies.train import train

POLE, LAKE, FOURIER = "CartPole-v1", "FrozenLake-v1", "fourier:order=1"
SCORES = ("start_value", "start_error", "value_error")


def leaning(shares):
    """A policy with the same action probabilities in every state."""
    return lambda observations: np.tile(shares, (len(observations), 1))


def pole(out, **options):
    given = {"env": POLE, "target": leaning([0.6, 0.4]), "steps": 3000, "truth": False}
    return SweepOptions(out=out, **given | {"features": FOURIER, "gamma": 0.9} | options)


def lake(out, **options):
    given = {"env": LAKE, "target": leaning([0.1, 0.4, 0.4, 0.1]), "steps": 3000}
    return SweepOptions(out=out, **given | options)


def read(folder, name="results.csv"):
    with (folder / name).open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def numbers(folder):
    return [[float(row[name] or "nan") for name in SCORES] for row in read(folder, "curves.csv")]


def write_log(path, factor=1.0):
    problem = Problem.load(POLE, leaning([0.6, 0.4]))
    rounds = collect_rounds(problem.source, problem.behavior, [problem.target], 3000, 0)
    data = Transitions.join([batch for (batch,) in rounds])
    np.savez(path, **replace(data, target_prob=data.target_prob * factor).columns())
    return str(path)


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    out = tmp_path_factory.mktemp("sweep")
    grid = {"trace_decay": (0.0, 0.5), "ridge": (0.1, 1000.0), "step_size": (0.05, 50.0)}
    return out, sweep(lake(out, estimator=("wis-lstd", "td", "pdis"), seed=(0, 1, 2), **grid))


@pytest.mark.parametrize(("steps", "emphasis"), [(3000, 0.5), (30_000, None)])
def test_a_cell_is_what_train_gives(tmp_path, steps, emphasis):
    names = ("ois-lstd", "td", "gtd", "etd", "ois", "wis", "pdis")
    options = pole(
        tmp_path / "sweep",
        estimator=("wis-lstd", *names),
        features="tiles:tiles=3,tilings=2+random-fourier:n_features=8",
        trace_decay=(0.0, 0.6),
        ridge=(0.5, 20.0),
        step_size=0.01,
        seed=(1, 4),
        steps=steps,
        emphasis=emphasis,
        curves=False,
    )
    cells = {
        one.setting.estimator: one.curves[4][-1].start_value
        for one in sweep(options).series
        if one.setting.trace_decay in (None, 0.6) and one.setting.ridge in (None, 0.5)
    }
    values = {"features": options.features[0], "trace_decay": 0.6, "ridge": 0.5, "seed": 4}
    run = train(
        replace(options.single(estimator=names, step_size=0.01, **values), out=tmp_path / "a")
    )
    expected = {name: scores["start_value"] for name, scores in run.baselines.items()}
    assert cells == pytest.approx({"wis-lstd": run.start_value, **expected}, rel=1e-9)


def test_auto_and_wdr_are_what_train_gives_by_default(tmp_path):
    options = lake(tmp_path / "sweep", estimator=("auto", "wdr"), seed=3)
    auto, wdr = (one.finals[0] for one in sweep(options).series)
    run = train(replace(options.single(estimator="wdr", seed=3), out=tmp_path / "run"))
    expected = run.start_value, run.value_error, run.baselines["wdr"]["start_value"]
    assert (auto.start_value, auto.value_error, wdr.start_value) == pytest.approx(expected)


def test_a_log_gives_the_live_estimates_and_no_errors(tmp_path):
    sweep(pole(tmp_path / "live"))
    log = (write_log(tmp_path / "log.npz"),)
    result = sweep(SweepOptions(log=log, features=FOURIER, gamma=0.9, out=tmp_path / "log"))
    np.testing.assert_allclose(numbers(tmp_path / "log"), numbers(tmp_path / "live"), rtol=1e-9)
    assert {(row["behavior"], row["value_error"]) for row in read(tmp_path / "log")} == {
        ("log", "")
    }
    assert "no setting is best" in str(result)


def test_a_log_with_wrong_probabilities_does_not_look_sound(tmp_path):
    log = (write_log(tmp_path / "log.npz", factor=0.5),)
    result = sweep(SweepOptions(log=log, features=FOURIER, out=tmp_path / "out"))
    assert str(result).startswith("UNRELIABLE")


def test_experience_truth_and_features_are_made_once(tmp_path, monkeypatch):
    calls = []
    for owner, name in ((running, "collect_rounds"), (Problem, "truth"), (Sample, "_featurized")):

        def counted(*arguments, inner=getattr(owner, name), name=name, **keywords):  # noqa: B008
            calls.append(name)
            return inner(*arguments, **keywords)

        monkeypatch.setattr(owner, name, counted)
    grid = {"estimator": ("wis-lstd", "td"), "features": (FOURIER, "one-hot"), "curves": False}
    grid |= {"trace_decay": (0.0, 0.5), "ridge": (1.0, 2.0), "step_size": 0.1}
    sweep(lake(tmp_path, behavior=("target", "uniform"), seed=(0, 1), **grid))
    assert Counter(calls) == {"truth": 2, "collect_rounds": 2 * 2, "_featurized": 2 * 2 * 2}


def test_a_grid_too_large_for_one_pass_gives_the_same_results(tmp_path, monkeypatch):
    sweep(pole(tmp_path / "whole"))
    monkeypatch.setattr(sweep_cells, "PASS_BYTES", 1)
    sweep(pole(tmp_path / "split"))
    np.testing.assert_array_equal(numbers(tmp_path / "split"), numbers(tmp_path / "whole"))


def test_the_table_names_the_lowest_mean_error_with_students_interval(finished):
    out, result = finished
    errors = {}
    for row in read(out):
        if row["estimator"] == "wis-lstd":
            key = float(row["trace_decay"]), float(row["ridge"])
            errors.setdefault(key, []).append(float(row["value_error"]))
    (decay, ridge), lowest = min(errors.items(), key=lambda item: np.mean(item[1]))
    margin = stats.ttest_1samp(lowest, 0).confidence_interval().high - np.mean(lowest)
    lines = [line for line in str(result).splitlines() if line.startswith("wis-lstd")]
    assert len(lines) == len(errors)
    (line,) = [line for line in lines if "*" in line]
    assert f"{np.mean(lowest):.4g} ± {margin:.2g}" in line
    assert line.endswith(f"λ {decay:g}, ridge {ridge:g}")


def test_a_diverged_cell_is_recorded_and_loses_no_other(finished):
    out, result = finished
    rows = read(out)
    assert len(rows) == 3 * (4 + 4 + 1)
    for row in rows:
        diverges = row["step_size"] == "50.0"
        assert ("diverged" in row["failure"], row["start_value"] == "") == (diverges, diverges)
    assert "6 of 27 cells failed" in str(result)


def test_the_plots_and_the_hyperparameter_view_hold_the_means(finished):
    out, _ = finished
    for name in ("curves.png", "sensitivity.png"):
        assert (out / name).read_bytes().startswith(b"\x89PNG")
    runs = sorted((out / "tensorboard").iterdir())
    assert len(runs) == 9
    events = EventAccumulator(str(out / "tensorboard/wis-lstd_lambda_0_ridge_0.1")).Reload()
    (content,) = events.PluginTagToContent("hparams").values()
    shown = parse_session_start_info_plugin_data(content).hparams
    assert (shown["estimator"].string_value, shown["ridge"].number_value) == ("wis-lstd", 0.1)
    rows = [row for row in read(out) if (row["trace_decay"], row["ridge"]) == ("0.0", "0.1")]
    curve = events.Scalars("value_error/rmse")
    assert [point.step for point in curve] == [1000, 2000, 3000]
    assert curve[-1].value == pytest.approx(np.mean([float(row["value_error"]) for row in rows]))


def test_features_that_cannot_be_built_lose_no_others(tmp_path):
    sweep(pole(tmp_path, features=("network", FOURIER)))
    assert all(bool(row["failure"]) == (row["features"] == "network") for row in read(tmp_path))


def test_an_estimator_that_raises_loses_no_other_in_its_pass(tmp_path, monkeypatch):
    monkeypatch.setattr(TD, "_learn", lambda *_: 1 / 0)
    sweep(pole(tmp_path, estimator=("td", "wis-lstd"), trace_decay=0.5))
    found = {(row["estimator"], row["failure"]) for row in read(tmp_path)}
    assert found == {("td", "ZeroDivisionError: division by zero"), ("wis-lstd", "")}


def test_an_environment_that_crashes_is_recorded_as_text_and_loses_no_other_seed(
    tmp_path, monkeypatch
):
    def crashing(source, behavior, targets, steps, seed, **options):
        if seed == 1:
            raise WislstdError(' =HYPERLINK("x")\n')
        return collect_rounds(source, behavior, targets, steps, seed, **options)

    monkeypatch.setattr(running, "collect_rounds", crashing)
    sweep(pole(tmp_path, seed=(0, 1)))
    found = {(row["seed"], row["failure"]) for row in read(tmp_path)}
    assert found == {("0", ""), ("1", '\' =HYPERLINK("x") ')}


def test_a_sweep_in_which_every_cell_fails_is_an_error(tmp_path):
    with pytest.raises(WislstdError, match=r"Every cell.*network features need"):
        sweep(pole(tmp_path, features="network"))


def test_the_command_line_wins_over_the_file_even_with_a_default_value(tmp_path):
    config, out = tmp_path / "sweep.toml", tmp_path / "out"
    config.write_text(
        f"log = {json.dumps(write_log(tmp_path / 'log.npz'))}\nout = {json.dumps(str(out))}\n"
        f"features = '{FOURIER}'\ngamma = 0.5\nridge = [1, 2]\ntrace-decay = [0.1, 0.2]\n"
        "curves = false\n[env_kwargs]\n"
    )
    main(["sweep", "--ridge", "3", "--config", str(config), "--gamma", "0.99"])
    saved = json.loads((out / "options.json").read_text())["options"]
    names = ("gamma", "ridge", "trace_decay", "curves")
    assert [saved[name] for name in names] == [0.99, [3], [0.1, 0.2], False]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("ridges = [1]", "unknown key 'ridges'"),
        ("trust = true", "unknown key 'trust'"),
        ("features = ['tiles', '--trust']", "cannot be '--trust'"),
        ("truth = 'no'", "true or false"),
        ("ridge = [1", "Cannot read"),
        ("ridge = []", "at least one"),
        ("trace_decay = [0.5, 1.5]", "trace_decay must lie"),
        ("step_size = 0", "above 0"),
        ("estimator = 'sarsa'", "Unknown estimator 'sarsa'"),
        ("features = 'tile'", "Unknown features"),
        ("log = 'a.npz'\nepsilon = 0.1", "one behavior"),
        ("log = 'a.npz'", "a.npz"),
        (f"seed = {list(range(2000))}\nridge = {list(range(2000))}", "16,000,000 cells"),
    ],
    ids=lambda text: text[:24],
)
def test_a_bad_file_is_refused_by_name_and_leaves_no_folder(tmp_path, capsys, text, message):
    (config := tmp_path / "sweep.toml").write_text(text)
    with pytest.raises(SystemExit) as refusal:
        main(["sweep", "--config", str(config), "--out", str(tmp_path / "out")])
    assert message in f"{refusal.value} {capsys.readouterr().err}"
    assert not (tmp_path / "out").exists()


def test_more_steps_than_memory_holds_are_refused(tmp_path):
    with pytest.raises(WislstdError, match="experience would need"):
        sweep(pole(tmp_path, steps=10**10))


def test_a_killed_sweep_resumes_to_the_same_tables_and_repeats_nothing(tmp_path):
    options = ["--log", write_log(tmp_path / "log.npz"), "--estimator", "wis-lstd", "td"]
    options += ["--features", "random-fourier:n_features=32", "--seed", *map(str, range(12))]
    out = tmp_path / "killed"
    command = [sys.executable, "-m", "wislstd.scripts.main", "sweep", *options, "--out", str(out)]
    with subprocess.Popen(command) as process:
        while not list(out.glob("parts/*-seed1-*.npz")) and process.poll() is None:
            time.sleep(0.002)
        process.kill()
    saved = {path: path.stat().st_mtime_ns for path in out.glob("parts/behavior*")}
    assert 0 < len(saved) < 12
    with pytest.raises(SystemExit, match="was begun with ridge"):
        main(["sweep", "--out", str(out), "--resume", "--ridge", "7"])
    main(["sweep", "--out", str(out), "--resume"])
    main(["sweep", *options, "--out", str(tmp_path / "whole")])
    assert read(out, "curves.csv") == read(tmp_path / "whole", "curves.csv")
    assert saved == {path: path.stat().st_mtime_ns for path in saved}


@pytest.mark.slow
def test_serial_two_processes_and_dask_agree_even_if_a_worker_is_killed(
    tmp_path, cluster, monkeypatch
):
    address, processes = cluster
    grid = {"estimator": ("auto", "wis-lstd", "td", "wdr"), "trace_decay": 0.5}
    options = lake(tmp_path / "serial", seed=tuple(range(6)), **grid)
    sweep(options)
    sweep(replace(options, out=tmp_path / "two", jobs=2))
    save = running.write_archive

    def kill_and_save(*arguments):
        next(iter(processes.values())).kill()
        save(*arguments)

    monkeypatch.setattr(running, "write_archive", kill_and_save)
    sweep(replace(options, out=tmp_path / "dask", scheduler=address))
    assert not any(row["failure"] for row in read(tmp_path / "dask"))
    for name in ("two", "dask"):
        np.testing.assert_allclose(numbers(tmp_path / name), numbers(options.out), rtol=1e-9)


def test_a_sweep_says_when_no_ratio_covers_a_continuous_target(tmp_path):
    given = {"env": "Pendulum-v1", "target": lambda x: -0.2 * x[:, 2:], "behavior": ("uniform",)}
    given |= {"trace_decay": (0.0,), "ridge": (1.0,), "steps": 1000, "truth": False}
    assert "blurred target" in sweep(SweepOptions(**given, out=tmp_path)).doubts[0]

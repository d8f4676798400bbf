import numpy as np
import pytest
from matplotlib.image import imread

from wislstd.common.errors import WislstdError
from wislstd.envs import RandomWalk
from wislstd.reporting.curves import Curve, Panel, plot_curves
from wislstd.scripts.reproduce import Options, run
from wislstd.studies.random_walk import experiment
from wislstd.studies.reproduce import reproduce


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    run(Options(out := tmp_path_factory.mktemp("paper"), runs=5))
    return out


def row(folder, label):
    lines = (folder / "tables.md").read_text(encoding="utf-8").splitlines()
    rows = [[cell.strip() for cell in line.split("|")[1:-1]] for line in lines]
    return next([float(c.split()[0]) for c in cells[1:]] for cells in rows if cells[:1] == [label])


def test_the_twelve_published_errors_match_to_six_decimals(folder):
    assert row(folder, "OIS-LSTD") == [0.149649, 0.070932, 0.067292, 0.068496, 0.069706, 0.070043]
    assert row(folder, "WIS-LSTD") == [0.186146, 0.043813, 0.022073, 0.023268, 0.025161, 0.025828]


@pytest.mark.parametrize("features", ["tabular", "binary"])
def test_wis_lstd_beats_ois_lstd_on_the_long_walk(folder, features):
    assert min(row(folder, f"WIS-LSTD, {features}")) < min(row(folder, f"OIS-LSTD, {features}"))


def test_the_figure_is_a_png(folder):
    assert imread(folder / "random-walk.png").std() > 0


def test_the_average_over_episodes_interpolates_between_checkpoints():
    walk = RandomWalk(3)
    outcome = experiment(walk, walk.tabular_features(), 2, [1, 4])["WIS-LSTD"]
    np.testing.assert_allclose(outcome.errors, outcome.curves.mean(axis=2))


def test_a_used_folder_is_refused(folder):
    with pytest.raises(WislstdError, match="not empty"):
        reproduce(folder)


def test_one_run_is_refused(tmp_path):
    with pytest.raises(WislstdError, match="2 or more"):
        reproduce(tmp_path, runs=1)


@pytest.mark.parametrize("bars", [False, True])
def test_plots_take_any_label_and_diverged_points(tmp_path, bars):
    label = r"_$\broken{$"
    curves = {label: Curve([0, 1, 2], [1, np.inf, np.nan], [0.1, np.nan, np.inf])}
    plot_curves(tmp_path / "plot.png", [Panel(label, label, label, curves, bars, log_y=True)])
    assert imread(tmp_path / "plot.png").std() > 0

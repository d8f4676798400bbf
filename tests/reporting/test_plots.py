import numpy as np
import pytest

from wislstd.reporting import number, ranking, save_figure, table, value_surface


def test_the_surface_spans_the_columns_that_the_value_depends_on():
    states = np.random.default_rng(0).normal(size=(3000, 5))
    axes = value_surface(states, states[:, 1] ** 2 - states[:, 4]).axes[0]
    assert (axes.get_xlabel(), axes.get_ylabel()) == ("observation[1]", "observation[4]")


@pytest.mark.parametrize("width", [1, 3])
def test_a_single_state_can_be_drawn(width, tmp_path):
    save_figure(tmp_path / "surface.png", value_surface(np.ones((1, width)), np.ones(1)))
    assert (tmp_path / "surface.png").read_bytes().startswith(b"\x89PNG")


def test_a_ranking_shows_names_as_text_and_marks_the_unreliable(tmp_path):
    figure = ranking(
        "value", [r"$\nonsense$", "b"], [2, 1], [(1, 3), (0, 2)], [True, False], [2, 1]
    )
    save_figure(tmp_path / "ranking.png", figure)
    labels = [label.get_text() for label in figure.axes[0].get_yticklabels()]
    assert labels == [r"$\nonsense$", "b (unreliable)"]


def test_a_table_lines_up_and_drops_control_characters():
    assert table(["name", "x"], [["a\x1b[2J", 1.23456], ["b", None]]).splitlines() == [
        "name   x",
        "a [2J  1.235",
        "b      -",
    ]
    assert number(123456.7) == "123,457"

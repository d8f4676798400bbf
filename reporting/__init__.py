"""TensorBoard, plots and summaries. matplotlib and tensorboard are imported when used."""

from .curves import Curve, Panel, plot_curves
from .dashboard import Dashboard
from .plots import estimate_against_truth, imagined_states, ranking, save_figure, value_surface
from .result import Result
from .summary import number, printable, table

__all__ = [
    "Curve",
    "Dashboard",
    "Panel",
    "Result",
    "estimate_against_truth",
    "imagined_states",
    "number",
    "plot_curves",
    "printable",
    "ranking",
    "save_figure",
    "table",
    "value_surface",
]

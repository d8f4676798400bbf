"""Batches of transitions, from environments or logs."""

from .collection import ROUND_STEPS, collect, collect_rounds, map_rounds
from .log_behavior import estimate_behavior
from .log_writer import write_log
from .logs import LogSource, log_space, read_log
from .recorders import Recorder, VectorRecorder
from .source import EnvSource
from .transitions import Transitions

__all__ = [
    "ROUND_STEPS",
    "EnvSource",
    "LogSource",
    "Recorder",
    "Transitions",
    "VectorRecorder",
    "collect",
    "collect_rounds",
    "estimate_behavior",
    "log_space",
    "map_rounds",
    "read_log",
    "write_log",
]

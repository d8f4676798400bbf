"""Batches of transitions, from environments or logs."""

from .live.collection import ROUND_STEPS, collect, collect_rounds, map_rounds, round_sizes
from .live.recorders import Recorder, VectorRecorder
from .live.source import EnvSource
from .logs.behavior import estimate_behavior
from .logs.reader import LogSource, log_space, read_log
from .logs.writer import write_log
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
    "round_sizes",
    "write_log",
]

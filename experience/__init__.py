"""Batches of transitions, from environments or logs."""

from .collection import ROUND_STEPS, collect, collect_rounds
from .recorders import Recorder, VectorRecorder
from .source import EnvSource
from .transitions import Transitions

__all__ = [
    "ROUND_STEPS",
    "EnvSource",
    "Recorder",
    "Transitions",
    "VectorRecorder",
    "collect",
    "collect_rounds",
]

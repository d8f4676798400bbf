"""Read pickles as data. No name in one is imported, and nothing that it names is called."""

import io
import pickle
from types import SimpleNamespace
from typing import Any, BinaryIO

import numpy as np
from gymnasium import spaces

from ...common.errors import WislstdError
from ...common.spaces import Space


class Inert:
    """Stands in for any class or function, and notes what the pickle does with it."""

    module = name = ""
    args: tuple[Any, ...]
    entries: dict[Any, Any]
    state: Any

    def __new__(cls, *args: Any, **kwargs: Any) -> "Inert":
        self = super().__new__(cls)
        self.args, self.entries, self.state = args, {}, None
        return self

    def __call__(self, *args: Any) -> "Inert":
        return Inert(*args)

    def __setstate__(self, state: Any) -> None:
        self.state = state

    def __setitem__(self, key: Any, value: Any) -> None:
        self.entries[key] = value

    def extend(self, items: Any) -> None:
        self.entries.update(enumerate(items, len(self.entries)))


class Record(SimpleNamespace):
    """An object's attributes, with the name of its class in `pickled_class`."""


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> type[Inert]:
        return type("Inert", (Inert,), {"module": module, "name": name})


def read_pickle(content: bytes | BinaryIO) -> Any:
    """Plain values and numeric arrays; a `Record` for an object, an `Inert` type for a class."""
    file = io.BytesIO(content) if isinstance(content, bytes) else content
    return _plain(_Unpickler(file).load(), {})


def to_space(record: Record) -> Space:
    """Rebuild a Gymnasium space from its record, or from that of an old gym space."""
    kind = record.pickled_class
    if kind == "Box":
        return spaces.Box(record.low, record.high, dtype=record.low.dtype.type)
    if kind == "Discrete":
        return spaces.Discrete(int(record.n), start=int(getattr(record, "start", 0)))
    if kind == "MultiDiscrete":
        return spaces.MultiDiscrete(record.nvec, start=getattr(record, "start", None))
    if kind == "MultiBinary":
        return spaces.MultiBinary(record.n)
    if kind == "Dict":
        return spaces.Dict([(key, to_space(part)) for key, part in record.spaces.items()])
    raise WislstdError(f"A {kind} space is not supported.")


def _plain(item: Any, seen: dict[int, Any]) -> Any:
    if id(item) not in seen:  # Shared parts are converted once, however often they are named.
        seen[id(item)] = _convert(item, seen)
    return seen[id(item)]


def _convert(item: Any, seen: dict[int, Any]) -> Any:
    if isinstance(item, list | tuple):
        return type(item)(_plain(value, seen) for value in item)
    if isinstance(item, dict):
        return {key: _plain(value, seen) for key, value in item.items()}
    if not isinstance(item, Inert):
        return item
    if item.name == "OrderedDict":
        return _plain(item.entries, seen)
    if item.name == "deque":
        return _plain(list(item.entries.values()), seen)
    if item.module.startswith("numpy"):
        return _array(item)
    record = Record(pickled_class=item.name)
    seen[id(item)] = record  # An object may refer back to itself.
    if isinstance(item.state, dict):
        vars(record).update(_plain(item.state, seen))
    return record


def _array(item: Inert) -> Any:
    """NumPy's own builders are not used, since they can be made to follow raw pointers."""
    if item.name == "_reconstruct":
        _, shape, dtype, fortran, content = item.state
        order = "F" if fortran else "C"
    elif item.name == "_frombuffer":
        content, dtype, shape, order = item.args[:4]
    elif item.name == "scalar":
        (dtype, content), shape, order = item.args, (), "C"
    else:
        return None
    if (numeric := np.dtype(dtype.state[1] + dtype.args[0])).kind not in "biufU":
        return None
    array = np.frombuffer(content, numeric).reshape(shape, order="F" if order == "F" else "C")
    return array if shape else array.item()

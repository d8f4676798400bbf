"""Copying an environment in its present state, and looking inside one."""

import copy
import hashlib
import pickle
import random
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from types import ModuleType
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.envs.registration import EnvSpec

from .unwrap import Env, layers

__all__ = ["Template", "attribute_digest", "borrowed", "clone", "copy_bytes", "reseed"]

# Gymnasium's notes on how an environment was made, which are not part of its state.
RECORDS = ("spec", "_cached_spec", "_ezpickle_args", "_ezpickle_kwargs", "_saved_kwargs")
PLAIN = (bool, int, float, str, bytes, type(None), np.generic)


def clone(env: Env) -> Env:
    """A deep copy, attribute by attribute.

    `copy.deepcopy` would rebuild an `EzPickle` environment from its constructor's arguments, and
    lose its state. This copies MuJoCo's model and data whole. Box2D cannot be copied, and raises.
    """
    originals = layers(env)
    twins = [object.__new__(type(layer)) for layer in originals]
    for twin, attributes in zip(twins, _copied_attributes(originals, twins), strict=True):
        vars(twin).update(attributes)
    outermost: Env = twins[0]
    return outermost


class Template:
    """Makes clones of an environment as it is now, in any process."""

    def __init__(self, env: Env) -> None:
        self._env = clone(env)

    def __call__(self) -> Env:
        return clone(self._env)

    def __getstate__(self) -> tuple[Env, dict[str, Any]]:
        return self._env, dict(vars(self._env.unwrapped))  # EzPickle would drop the attributes.

    def __setstate__(self, state: tuple[Env, dict[str, Any]]) -> None:
        self._env, attributes = state
        vars(self._env.unwrapped).update(attributes)


@contextmanager
def borrowed(env: Any) -> Iterator[bool]:
    """Undo whatever the block does to an environment. Yields false if that cannot be done."""
    originals = layers(env)
    saved = [vars(layer) for layer in originals]
    with suppress(Exception):  # A simulator may refuse to be copied in any way.
        for layer, spare in zip(originals, _copied_attributes(originals, originals), strict=True):
            layer.__dict__ = spare
    try:
        yield vars(env) is not saved[0]
    finally:
        for layer, attributes in zip(originals, saved, strict=True):
            layer.__dict__ = attributes


def reseed(env: Env, rng: np.random.Generator) -> list[Any]:
    """Give every generator inside an environment a new stream, and return those generators."""
    found: list[Any] = []
    for item in _contents(env, _constants(env)):
        if isinstance(item, np.random.Generator):
            item.bit_generator.state = type(item.bit_generator)(rng.integers(2**63)).state
        elif isinstance(item, np.random.RandomState | random.Random):
            item.seed(int(rng.integers(2**32)))
        else:
            continue
        found.append(item)
    return found


def attribute_digest(env: Env) -> str:
    """A hash of the numbers and text that an environment and its wrappers hold."""
    digest = hashlib.sha256(repr([type(layer) for layer in layers(env)]).encode())
    spaces = {id(value): value for value in _attributes(env) if isinstance(value, gym.Space)}
    for item in _contents(env, spaces):
        if isinstance(item, PLAIN):
            digest.update(repr(item).encode())
        elif isinstance(item, np.ndarray) and not item.dtype.hasobject:
            digest.update(item.tobytes())
        elif type(item).__name__ == "MjModel":
            digest.update(pickle.dumps(item))
    return digest.hexdigest()


def copy_bytes(env: Env) -> int:
    """Roughly the memory of one copy: its arrays and MuJoCo's buffers."""
    items = _contents(env, _constants(env))
    sizes = (getattr(item, "nbytes", None) or getattr(item, "nbuffer", None) for item in items)
    return sum(size for size in sizes if isinstance(size, int))


def _attributes(env: Env) -> list[Any]:
    """The attributes of every layer, apart from numbers and text."""
    values = (value for layer in layers(env) for value in vars(layer).values())
    return [value for value in values if not isinstance(value, PLAIN)]


def _constants(env: Env) -> dict[int, Any]:
    """What copies can share, by id: specs, unseeded spaces and Gymnasium's transition tables."""
    shared: list[Any] = [
        value
        for value in _attributes(env)
        if isinstance(value, EnvSpec) or (isinstance(value, gym.Space) and not value._np_random)
    ]
    if type(env.unwrapped).__module__.startswith("gymnasium.envs.toy_text"):
        shared.append(getattr(env.unwrapped, "P", None))
    return {id(value): value for value in shared}


def _copied_attributes(originals: list[Any], owners: list[Any]) -> list[dict[str, Any]]:
    """Each layer's attributes, deeply copied, with references to a layer going to its owner."""
    memo = _constants(originals[0]) | dict(zip(map(id, originals), owners, strict=True))
    return [
        {
            name: value if isinstance(value, PLAIN) else copy.deepcopy(value, memo)
            for name, value in vars(layer).items()
        }
        for layer in originals
    ]


def _contents(env: Env, skipped: dict[int, Any]) -> Iterator[Any]:
    """Everything that can be reached from an environment's attributes, in a fixed order."""
    seen, pending = dict(skipped), deque[Any]([env])
    while pending:
        item = pending.popleft()
        if isinstance(item, PLAIN):
            yield item
        elif id(item) not in seen and not isinstance(item, type | ModuleType):
            seen[id(item)] = item
            yield item
            if isinstance(item, dict):
                pending.extend(item.values())
            elif isinstance(item, list | tuple | deque):
                pending.extend(item)
            elif isinstance(attributes := getattr(item, "__dict__", None), dict):
                pending.extend(attributes[key] for key in sorted(attributes) if key not in RECORDS)

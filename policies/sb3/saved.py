"""Rebuild the policy in an SB3 .zip, and read its statistics, without running their code."""

import base64
import importlib
import io
import json
import pickle
import re
import warnings
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np

from ...common.errors import WislstdError
from ...common.memory import require_memory
from ...common.paths import require_content
from ..compatibility import require_model_spaces
from .families import family_of, stock_family
from .pickles import Inert, Record, read_pickle, to_space

SERIALIZED = ":serialized:"
NEEDED = ("observation_space", "action_space", "_last_obs", "_last_original_obs", "ep_info_buffer")
OPTIMIZERS = ("actor.optimizer.pth", "policy.optimizer.pth")


def read_model(path: Path, trust: bool) -> tuple[Any, SimpleNamespace]:
    """The torch policy in a file, and those of the model's attributes that are plain data.

    Among them, `moments` is the state of the actor's optimizer.
    """
    with _reading(path, "an SB3 model"):
        members = _members(path)
        saved = json.loads(members["data"])
        data = SimpleNamespace(**saved | {key: _decode(saved.get(key)) for key in NEEDED})
        spaces = to_space(data.observation_space), to_space(data.action_space)
        require_model_spaces(*spaces)
        policy_class, keywords = _architecture(path, saved, trust)
        family = family_of(policy_class.__mro__)
        if family.name == "actor-critic":
            keywords |= {"use_sde": saved.get("use_sde", False), "ortho_init": False}
        if family.name != "ARS":
            keywords |= {"lr_schedule": lambda _: 0.0, "optimizer_class": _NoOptimizer}
        _require_room(path, keywords.get("net_arch"))
        state = _with_separate_layers(_tensors(path, members["policy.pth"]), keywords)
        data.moments = {}
        for name in members.keys() & OPTIMIZERS:
            with suppress(Exception):  # It is only evidence, and a custom optimizer may hold code.
                data.moments = _tensors(path, members[name])["state"]
        return _build(path, policy_class, spaces, keywords, state), data


def _members(path: Path) -> dict[str, bytes]:
    """Of a model's .zip, also if it was unpacked, or packed again inside a folder."""
    wanted = ("data", "policy.pth", *OPTIMIZERS)
    if path.is_dir():
        return {name: (path / name).read_bytes() for name in wanted if (path / name).is_file()}
    with zipfile.ZipFile(path) as archive:
        names = [name for name in archive.namelist() if not name.startswith("__MACOSX")]
        folders = [name[:-10] for name in names if name.rpartition("/")[2] == "policy.pth"]
        if len(folders) != 1:
            raise WislstdError(f"{path} is not an SB3 model: {_other_contents(names)}")
        found = [name for name in wanted if folders[0] + name in names]
        size = sum(archive.getinfo(folders[0] + name).file_size for name in found)
        require_memory(size, f"Reading {path}", "Is it an SB3 model?")
        return {name: archive.read(folders[0] + name) for name in found}


def _other_contents(names: list[str]) -> str:
    if any(name.endswith("/data.pkl") for name in names):
        return (
            "it was written by policy.save() or torch.save(), which do not store the policy's "
            "class. Use model.save(), or load it yourself and pass the policy object."
        )
    if "parameters" in names:
        return "it is from Stable-Baselines 2, which used TensorFlow."
    if inner := [name for name in names if name.endswith((".zip", "policy.pth"))]:
        return f"it is an archive that holds {inner[0]}. Unpack it first."
    return "it has no policy.pth."


def _tensors(path: Path, content: bytes) -> Any:
    import torch

    try:
        with warnings.catch_warnings(action="ignore"):
            return torch.load(io.BytesIO(content), map_location="cpu", weights_only=True)
    except pickle.UnpicklingError as error:  # Its text advises loading the file unsafely.
        raise WislstdError(f"The weights in {path} are damaged, or hold code.") from error


def _with_separate_layers(state: dict[str, Any], keywords: dict[str, Any]) -> dict[str, Any]:
    """Give the actor and the critic each a copy of the layers that they shared until SB3 1.7."""
    state = {key.replace("_orig_mod.", ""): value for key, value in state.items()}  # torch.compile
    shared = {key: state.pop(key) for key in list(state) if ".shared_net." in key}
    if not shared:
        return state
    sizes = [size for size in keywords["net_arch"] if isinstance(size, int)]
    own = next((part for part in keywords["net_arch"] if isinstance(part, dict)), {})
    keywords["net_arch"] = {head: sizes + own.get(head, []) for head in ("pi", "vf")}
    layer = re.compile(r"(?<=_net\.)\d+")
    state = {layer.sub(lambda n: str(int(n[0]) + 2 * len(sizes)), k): v for k, v in state.items()}
    nets = ("policy_net", "value_net")
    return state | {k.replace("shared_net", net): v for k, v in shared.items() for net in nets}


def read_statistics(path: Path) -> Any:
    """The record of a pickled VecNormalize."""
    with _reading(path, "VecNormalize statistics"):
        require_memory(path.stat().st_size, f"Reading {path}", "Is it a VecNormalize file?")
        return read_pickle(path.read_bytes())


@contextmanager
def _reading(path: Path, what: str) -> Iterator[None]:
    try:
        require_content(path)
        yield
    except WislstdError:
        raise
    except Exception as error:  # Damaged pickles and archives raise almost any type.
        cause = f"{type(error).__name__}: {str(error).partition(chr(10))[0][:160]}"
        raise WislstdError(
            f"Cannot read {path} as {what}: it is missing, empty, cut off or of another kind "
            f"({cause})."
        ) from error


def _decode(entry: Any, loads: Any = read_pickle) -> Any:
    serialized = isinstance(entry, dict) and SERIALIZED in entry
    return loads(base64.b64decode(entry[SERIALIZED])) if serialized else entry


def _architecture(path: Path, saved: dict[str, Any], trust: bool) -> tuple[Any, dict[str, Any]]:
    """The policy's class and constructor arguments."""
    try:
        policy_class = _allowed(_decode(saved["policy_class"]))
        keywords = _allowed(_for_acting(_decode(saved["policy_kwargs"])))
    except _CustomError as error:
        if not trust:
            raise WislstdError(
                f"{path} uses custom code ({error}), and loading it would run code from the file. "
                "If you trust it, pass --trust (trust=True)."
            ) from None
        policy_class = _decode(saved["policy_class"], pickle.loads)
        keywords = _for_acting(_decode(saved["policy_kwargs"], pickle.loads))
    return policy_class, keywords


def _for_acting(keywords: dict[str, Any]) -> dict[str, Any]:
    unused = {"optimizer_class", "optimizer_kwargs", "device"}
    if keywords.get("sde_net_arch") is None:  # Old files; any other value is refused by SB3.
        unused.add("sde_net_arch")
    return {key: value for key, value in keywords.items() if key not in unused}


class _CustomError(Exception):
    pass


def _allowed(item: Any) -> Any:
    """Swap stand-ins for the classes that they name, if those are on the allow-list."""
    if isinstance(item, dict):
        return {key: _allowed(value) for key, value in item.items()}
    if isinstance(item, list | tuple):
        return type(item)(map(_allowed, item))
    if isinstance(item, Record):
        raise _CustomError("a class or function defined in the training script")
    if not (isinstance(item, type) and issubclass(item, Inert)):
        return item
    if not (
        stock_family(item.module, item.name)
        or (item.module == "torch.nn.modules.activation" and item.name in _activations())
        or f"{item.module}.{item.name}"
        in (
            "torch.nn.modules.linear.Identity",
            "stable_baselines3.common.torch_layers.FlattenExtractor",
            "stable_baselines3.common.torch_layers.CombinedExtractor",
        )
    ):
        raise _CustomError(f"{item.module}.{item.name}")
    try:
        return getattr(importlib.import_module(item.module), item.name)
    except ModuleNotFoundError as error:
        raise WislstdError(
            f"{item.name} needs sb3-contrib: pip install 'wislstd[contrib]'."
        ) from error


def _activations() -> list[str]:
    from torch.nn.modules import activation

    return activation.__all__


def _require_room(path: Path, net_arch: Any) -> None:
    """Refuse layer sizes that would exhaust memory before the weights could contradict them."""
    if isinstance(net_arch, dict | list | tuple):
        items = list(net_arch.values() if isinstance(net_arch, dict) else net_arch)
        sizes = np.array([16, *(item for item in items if isinstance(item, int))], float)
        require_memory(16 * (sizes[1:] @ sizes[:-1]), f"The network in {path}", "Is it damaged?")
        for item in items:
            _require_room(path, item)


class _NoOptimizer:
    """A real one takes seconds to import, and nothing here is trained."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        pass


def _build(
    path: Path, policy_class: Any, spaces: tuple[Any, Any], keywords: dict[str, Any], state: Any
) -> Any:
    import torch

    # Initial weights come from the global generator; SB3 warns about old spellings of net_arch.
    with torch.random.fork_rng(devices=[]), warnings.catch_warnings(action="ignore"):
        policy = policy_class(*spaces, **keywords)
    if policy_class.__name__ == "ARSLinearPolicy":  # Renamed in sb3-contrib 1.7.
        state = {f"action_net.0.{key.rpartition('.')[2]}": value for key, value in state.items()}
    expected = {key: value.shape for key, value in policy.state_dict().items()}
    if wrong := expected.items() ^ {key: value.shape for key, value in state.items()}.items():
        raise WislstdError(
            f"The weights in {path} do not fit the {policy_class.__name__} that it describes: "
            f"{min(wrong)[0]} is missing, extra or of another shape."
        )
    policy.load_state_dict(state)
    return policy

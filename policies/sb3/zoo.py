"""An RL Zoo agent's settings, read as data."""

from pathlib import Path
from typing import Any, NamedTuple

from ...common.errors import WislstdError
from .locations import model_file, zoo_folder

UNSET: tuple[Any, ...] = (None, "", "None", False, [], {})
CLOCKS = ("TimeFeatureWrapper", "TimeAwareObservation")
UNREADABLE = object()
"""Stands in for a Python object, which only running code could rebuild."""


class TrainingEnv(NamedTuple):
    """The environment that an agent was trained on, as far as its settings say."""

    id: str | None
    kwargs: dict[str, Any]
    clock: tuple[str, dict[str, Any]] | None
    """The name and the arguments of a wrapper that adds the time to its observations."""


def training_env(path: str | Path) -> TrainingEnv:
    """Empty for a model outside a Zoo folder. Wrappers other than a clock are refused."""
    model = model_file(Path(path))
    arguments, config = _settings(model, "args.yml"), _settings(model, "config.yml")
    clock = _clock(config.get("env_wrapper"))
    for key in ("frame_stack", "vec_env_wrapper", *["env_wrapper"] * (clock is None)):
        if config.get(key) not in UNSET:
            raise WislstdError(
                f"{model} was trained with {key}: {' '.join(str(config[key]).split())}, which "
                "cannot be reproduced from its settings. Build that environment yourself, and "
                "copy the .zip and any statistics out of the Zoo folder."
            )
    kwargs = arguments.get("env_kwargs") or config.get("env_kwargs") or {}  # As the Zoo chooses.
    if not isinstance(kwargs, dict):
        raise WislstdError(f"The env_kwargs in the settings of {model} are not a mapping.")
    kwargs = {str(name): value for name, value in kwargs.items() if name != "render_mode"}
    env_id = arguments.get("env")
    return TrainingEnv(env_id if isinstance(env_id, str) else None, kwargs, clock)


def training_env_id(path: str | Path) -> str | None:
    """The id of the environment that an RL Zoo agent was trained on; None for other models."""
    return training_env(path).id


def asks_for_statistics(model: Path) -> bool:
    """Whether the settings ask for VecNormalize."""
    return _settings(model, "config.yml").get("normalize") not in UNSET


def is_readable(value: Any) -> bool:
    """Whether a setting holds plain data only."""
    if isinstance(value, dict | list | tuple):
        return all(map(is_readable, value.values() if isinstance(value, dict) else value))
    return value is not UNREADABLE


def _clock(wrappers: Any) -> tuple[str, dict[str, Any]] | None:
    """The Zoo writes a wrapper as its path, or as {path: arguments}, alone or in a list."""
    one = wrappers[0] if isinstance(wrappers, list) and len(wrappers) == 1 else wrappers
    path, kwargs = next(iter(one.items())) if isinstance(one, dict) and len(one) == 1 else (one, {})
    known = isinstance(path, str) and path.rpartition(".")[2] in CLOCKS
    usable = isinstance(kwargs or {}, dict) and is_readable(kwargs)
    return (path.rpartition(".")[2], kwargs or {}) if known and usable else None


def _settings(model: Path, name: str) -> dict[str, Any]:
    import yaml

    class Loader(yaml.SafeLoader):
        """Knows the two Python tags that the Zoo's own files have, and builds no other."""

    def tagged(loader: Any, tag: str, node: Any) -> Any:
        if tag.endswith("python/tuple"):
            return tuple(loader.construct_sequence(node, deep=True))
        if tag.endswith("apply:collections.OrderedDict"):
            return dict(*loader.construct_sequence(node, deep=True))
        return UNREADABLE

    if (folder := zoo_folder(model)) is None or not (file := folder / name).is_file():
        return {}
    Loader.add_multi_constructor("", tagged)
    try:
        return dict(yaml.load(file.read_bytes(), Loader))
    except (OSError, yaml.YAMLError, TypeError, ValueError) as error:
        raise WislstdError(f"{file} is not a readable RL Zoo settings file.") from error

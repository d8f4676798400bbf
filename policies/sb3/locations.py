"""Find a model's .zip, and the RL Zoo settings and statistics that lie beside it."""

import logging
import re
from pathlib import Path
from typing import Any

from ...common.errors import WislstdError

logger = logging.getLogger(__name__)

UNSET: tuple[Any, ...] = (None, "", "null", "None", "~", "false", "False", "0", [], {})


def model_file(path: Path) -> Path:
    """The .zip that a path stands for: itself, with the suffix added, or the one in a folder."""
    if path.is_file():
        return path
    found = sorted(path.glob("*.zip")) if path.is_dir() else []
    final = [file for file in found if file.with_suffix("").is_dir()]  # The Zoo's layout.
    if len(found := final or found) > 1:
        names = ", ".join(file.name for file in found)
        raise WislstdError(f"{path} holds several models ({names}). Name one of them.")
    if found:
        return found[0]
    if (with_suffix := Path(f"{path}.zip")).is_file():
        return with_suffix
    raise WislstdError(f"No model at {path}. Give an SB3 .zip or an RL Zoo agent's folder.")


def statistics_file(model: Path) -> tuple[Path | None, bool]:
    """The VecNormalize file beside a model, and whether its name ties it to that model."""
    checkpoint = re.sub(r"_(\d+_steps)$", r"_vecnormalize_\1", model.stem)  # CheckpointCallback.
    own = [model.with_name(f"{model.stem}{joint}vecnormalize.pkl") for joint in "._"]
    if checkpoint != model.stem:
        own.append(model.with_name(f"{checkpoint}.pkl"))
    own.append((_zoo_folder(model) or model.with_suffix("")) / "vecnormalize.pkl")
    general = [model.with_name(name) for name in ("vecnormalize.pkl", "vec_normalize.pkl")]
    found = next((file for file in own + general if file.is_file()), None)
    return found, found in own


def zoo_asks_for_statistics(model: Path) -> bool:
    """Whether the Zoo settings ask for VecNormalize. Wrappers that they name are refused."""
    config = _zoo_settings(model, "config.yml")
    for key in ("frame_stack", "env_wrapper", "vec_env_wrapper"):
        if config.get(key) not in UNSET:
            raise WislstdError(
                f"{model} was trained with {key}: {' '.join(str(config[key]).split())}, which "
                "cannot be reproduced from its settings. Build that environment yourself, and "
                "copy the .zip and any statistics out of the Zoo folder."
            )
    return config.get("normalize") not in UNSET


def training_env_id(path: str | Path) -> str | None:
    """The id of the environment that an RL Zoo agent was trained on; None for other models."""
    arguments = _zoo_settings(model_file(Path(path)), "args.yml")
    if (keywords := arguments.get("env_kwargs")) not in UNSET:
        logger.warning("%s was trained with env_kwargs %s. Pass them again.", path, keywords)
    return env_id if isinstance(env_id := arguments.get("env"), str) else None


def _zoo_folder(model: Path) -> Path | None:
    """<Env>/ beside <Env>.zip, or beside best_model.zip and checkpoints in <Env>_<n>/."""
    names = [model.stem, model.resolve().parent.name.rpartition("_")[0]]
    if model.stem == "best_model" or model.stem.startswith("rl_model_"):
        names += [file.parent.name for file in sorted(model.parent.glob("*/config.yml"))]
    folders = (model.parent / name for name in names if name)
    return next((folder for folder in folders if (folder / "config.yml").is_file()), None)


def _zoo_settings(model: Path, name: str) -> dict[str, Any]:
    import yaml

    if (folder := _zoo_folder(model)) is None or not (file := folder / name).is_file():
        return {}
    try:
        # BaseLoader builds only strings, lists and dicts, whatever the tags say.
        content = yaml.load(file.read_bytes(), yaml.BaseLoader)
        return dict(content[0] if isinstance(content, list) else content)
    except (OSError, yaml.YAMLError, TypeError, ValueError, IndexError) as error:
        raise WislstdError(f"{file} is not a readable RL Zoo settings file.") from error

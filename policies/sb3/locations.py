"""Find a model's .zip, and the RL Zoo settings and statistics that lie beside it."""

import re
from pathlib import Path

from ...common.errors import WislstdError

LARGEST_STATISTICS = 10_000_000


def model_file(path: Path) -> Path:
    """The .zip that a path stands for: itself, with the suffix added, or the one in a folder.

    A folder that holds a .zip's unpacked members stands for itself.
    """
    if path.is_file() or (path / "policy.pth").is_file():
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
    own.append((zoo_folder(model) or model.with_suffix("")) / "vecnormalize.pkl")
    general = [model.with_name(name) for name in ("vecnormalize.pkl", "vec_normalize.pkl")]
    found = next((file for file in own + general if file.is_file()), None)
    return found, found in own


def small_pickles(model: Path) -> list[Path]:
    """The files beside a model that might be its statistics, under any name."""
    files = sorted(file for end in ("pkl", "pickle") for file in model.parent.glob(f"*.{end}"))
    return [file for file in files if file.is_file() and file.stat().st_size < LARGEST_STATISTICS]


def zoo_folder(model: Path) -> Path | None:
    """<Env>/ beside <Env>.zip, or beside best_model.zip and checkpoints in <Env>_<n>/."""
    names = [model.stem, model.resolve().parent.name.rpartition("_")[0]]
    if model.stem == "best_model" or model.stem.startswith("rl_model_"):
        names += [file.parent.name for file in sorted(model.parent.glob("*/config.yml"))]
    folders = (model.parent / name for name in names if name)
    return next((folder for folder in folders if (folder / "config.yml").is_file()), None)

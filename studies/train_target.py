"""Train an SB3 policy to evaluate, and save it in the RL Zoo's layout."""

import importlib
from collections.abc import Mapping
from contextlib import closing
from pathlib import Path
from typing import Any

import gymnasium

from ..common.archive import atomic
from ..common.errors import WislstdError
from ..common.global_generators import preserved_global_generators
from ..policies.compatibility import require_model_spaces

__all__ = ["ALGORITHMS", "train_target"]

ALGORITHMS = {
    name.lower(): (package, name)
    for package, names in {
        "stable_baselines3": ("PPO", "A2C", "DQN", "SAC", "TD3", "DDPG"),
        "sb3_contrib": ("TRPO", "QRDQN", "TQC", "CrossQ", "ARS", "MaskablePPO"),
    }.items()
    for name in names
}


def train_target(
    env: str,
    out: str | Path,
    *,
    algorithm: str = "ppo",
    steps: int = 100_000,
    seed: int = 0,
    normalize: bool = False,
    n_envs: int = 1,
    hyperparameters: Mapping[str, Any] | None = None,
    env_kwargs: Mapping[str, Any] | None = None,
) -> Path:
    """Train a model, and return the path of its .zip. `load_policy(out)` reads the result.

    Args:
        env: A Gymnasium id, or `module:Id`.
        out: A new folder, for model.zip, model/ (settings and statistics) and TensorBoard events.
        algorithm: One of `ALGORITHMS`.
        steps: Environment steps to train for.
        seed: The same seed gives the same model.
        normalize: Train under VecNormalize, and save its statistics.
        n_envs: Copies of the environment to train on.
        hyperparameters: Passed to the algorithm's constructor.
        env_kwargs: Passed to `gymnasium.make`.
    """
    out, env_kwargs = Path(out), dict(env_kwargs or {})
    hyperparameters = dict(hyperparameters or {})
    if out.exists() and (not out.is_dir() or any(out.iterdir())):
        raise WislstdError(f"{out} already exists. Choose a new folder.")
    if min(steps, n_envs) < 1 or seed < 0:
        raise WislstdError("steps and n_envs must be 1 or more, and seed 0 or more.")
    algorithm_class = _algorithm(algorithm)
    with preserved_global_generators(), closing(_envs(env, env_kwargs, n_envs, normalize)) as envs:
        require_model_spaces(envs.observation_space, envs.action_space)
        is_dict = isinstance(envs.observation_space, gymnasium.spaces.Dict)
        defaults = {"policy": "MultiInputPolicy" if is_dict else "MlpPolicy", "device": "cpu"}
        try:
            model = algorithm_class(env=envs, seed=seed, **defaults | hyperparameters)
        except (AssertionError, NotImplementedError, TypeError, ValueError) as error:
            raise WislstdError(f"Cannot set up {algorithm} on {env}: {error}") from error
        _learn(model, steps, out)
        arguments = {"algo": algorithm, "env": env, "env_kwargs": env_kwargs, "seed": seed}
        config = {"n_timesteps": steps, "n_envs": n_envs, "normalize": normalize} | hyperparameters
        return _save(model, out, arguments, config)


def _algorithm(name: str) -> Any:
    if (key := name.lower().replace("-", "")) not in ALGORITHMS:
        raise WislstdError(f"Unknown algorithm {name!r}. Choose from {', '.join(ALGORITHMS)}.")
    package, class_name = ALGORITHMS[key]
    try:
        return getattr(importlib.import_module(package), class_name)
    except ModuleNotFoundError as error:
        raise WislstdError(f"{name} needs sb3-contrib: pip install 'wislstd[contrib]'.") from error


def _envs(env: str, env_kwargs: dict[str, Any], n_envs: int, normalize: bool) -> Any:
    from stable_baselines3.common.env_util import make_vec_env
    from stable_baselines3.common.vec_env import VecNormalize

    try:
        envs = make_vec_env(lambda: gymnasium.make(env, **env_kwargs), n_envs)
    except (gymnasium.error.Error, ImportError, TypeError) as error:
        raise WislstdError(f"Cannot make the environment {env}: {error}") from error
    if not normalize:
        return envs
    space, box = envs.observation_space, gymnasium.spaces.Box
    if isinstance(space, gymnasium.spaces.Dict):
        keys = [key for key, part in space.items() if isinstance(part, box)]
        return VecNormalize(envs, norm_obs=bool(keys), norm_obs_keys=keys)
    return VecNormalize(envs, norm_obs=isinstance(space, box))


def _learn(model: Any, steps: int, out: Path) -> None:
    from stable_baselines3.common.logger import configure
    from tqdm import tqdm

    # Unlike the tensorboard_log argument, this leaves no path in the saved model.
    model.set_logger(configure(str(out), ["tensorboard"]))
    with closing(model.logger), tqdm(total=steps, unit="step", disable=None) as bar:

        def advance(*_: Any) -> bool:
            bar.update(min(model.num_timesteps, steps) - bar.n)
            return True

        model.learn(steps, callback=advance)
        model.logger.dump(model.num_timesteps)


def _save(model: Any, out: Path, arguments: dict[str, Any], config: dict[str, Any]) -> Path:
    import yaml

    (settings := out / "model").mkdir()
    for name, content in (("args.yml", arguments), ("config.yml", config)):
        (settings / name).write_text(yaml.dump(content), encoding="utf-8")
    if (statistics := model.get_vec_normalize_env()) is not None:
        statistics.save(settings / "vecnormalize.pkl")
    # Saved in the .zip, so that a copy of it without the statistics is refused.
    model.wislstd_normalized = statistics is not None and statistics.norm_obs
    with atomic(path := out / "model.zip") as temporary, temporary.open("wb") as file:
        model.save(file)
    return path

"""An environment in any form that a user has it, as a supply of proved copies."""

import copy
import hashlib
import json
import logging
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager, suppress
from functools import partial
from typing import Any

import gymnasium as gym
import numpy as np

from ...common.errors import WislstdError
from ...common.parallel import Workers
from ...common.spaces import Space, parts
from .clocks import Clock, Horizon, is_clock, with_clock
from .copies import Template, copy_bytes
from .equivalence import Reference
from .lockstep import is_integer_box
from .registry import maker, recipe_for, usable_id
from .unwrap import Env, Stripped, layers, single_env, strip

__all__ = ["EnvSource"]

logger = logging.getLogger(__name__)

DEFAULT_EPISODE_STEPS = 1_000
IMAGE_PIXELS = 32 * 32
MAX_CLONES, MAX_REBUILT, MAX_COPY_BYTES = 256, 64, 256e6


class EnvSource:
    """Supplies copies of an environment, with raw observations and no time limit.

    A way of copying is used only if its copies repeat a seeded trajectory of the original. If
    none does, the one instance serves. An instance is left as it was, unless its state cannot be
    copied (Box2D): that one is reset and stepped.

    Attributes:
        observation_space: The space under any feature wrapper.
        feature_map: The feature wrapper's map, or None.
        time_limit: The `TimeLimit` wrapper's steps, or None.
        clocked: Whether observations show the time. Copies then terminate at the time limit.
        notes: What was changed in order to run it, a line each.
        max_copies: How many copies may be open at once.
        recipe: JSON, such that `EnvSource(*recipe.values())` is the same environment,
            or None. An id of the form `module:Id` imports that module.
        fingerprint: A hash of the trajectory, recipe, wrappers and library versions.
        cacheable: Whether the fingerprint covers the environment's code too.
    """

    def __init__(
        self,
        env: Any,
        kwargs: Mapping[str, Any] | None = None,
        clock: Clock | None = None,
        *,
        whole_actions: bool = False,
    ) -> None:
        """Take an id, an instance, a factory or a vector environment.

        Args:
            env: The environment.
            kwargs: Keyword arguments for an id or a factory.
            clock: A wrapper to add, unless the environment shows the time already.
            whole_actions: Cut the fractions off actions for an integer Box. SB3 passes them on.
        """
        env_id = usable_id(env, kwargs or {}) if isinstance(env, str) else None
        self.notes: list[str] = []
        if env_id is not None and not env_id.startswith(env):
            self.notes.append(f"{env} is retired. Using {env_id}, whose dynamics may differ.")
            logger.warning(self.notes[-1])
        prepare = partial(_prepared, clock=clock, whole_actions=whole_actions)
        factory: Callable[[], Env] | None = None
        if env_id is not None:
            factory = maker(env_id, kwargs or {})
        elif callable(env) and not isinstance(env, gym.Env):
            factory = partial(env, **(kwargs or {}))
        elif kwargs:
            raise WislstdError("Keyword arguments need an id or a factory, not an instance.")
        instance, vector_features = single_env(factory() if factory else env)
        original, self.time_limit, feature_map, self.clocked = prepare(instance)
        self.feature_map = vector_features if feature_map is None else feature_map
        self.observation_space: Space = original.observation_space
        self.action_space: Space = original.action_space
        spec = original.unwrapped.spec
        self.name: str = spec.id if spec else type(original.unwrapped).__name__
        self._refuse_unsupported_spaces()

        template = None
        with suppress(Exception):  # A simulator may refuse to be copied in any way.
            template = Template(original)
        reference = Reference(original)

        self.recipe = recipe_for(instance, self.time_limit, env_id)
        remake = None
        if self.recipe is not None:
            self.recipe |= {"clock": clock} if clock else {}
            remake = partial(_stripped, prepare, maker(self.recipe["id"], self.recipe["kwargs"]))
            if not (reference.allows(remake) if env_id else reference.equals(remake)):
                self.recipe = remake = None

        factory = factory and partial(_stripped, prepare, factory)
        self._make, self.max_copies = _way_to_copy(original, reference, template, remake, factory)
        self._instance = original if self._make is None else None
        if self._make is None:
            logger.warning("No copy of %s behaves like it. Using one, which is slower.", self.name)

        kinds = [f"{type(layer).__module__}.{type(layer).__name__}" for layer in layers(original)]
        known = all(kind.startswith(("gymnasium.", "wislstd.")) for kind in kinds)
        self.cacheable = known and self.recipe is not None
        self.fingerprint = self._fingerprint(kinds, reference)

    @property
    def episode_steps(self) -> int:
        """The step at which the behavior's episodes are cut."""
        return self.time_limit or DEFAULT_EPISODE_STEPS

    @contextmanager
    def copies(self, count: int) -> Iterator[list[Env]]:
        """Up to `max_copies` environments, closed afterwards.

        They are always new: one that has been used may not repeat a seeded episode (Box2D).
        """
        count = min(count, self.max_copies)
        with ExitStack() as stack:
            if self._instance is not None:
                yield [self._instance]
            elif self._make is not None:
                yield [stack.enter_context(closing(self._make())) for _ in range(count)]

    def ending_at(self, steps: int) -> "EnvSource":
        """The same environment, terminating after so many steps or where it cuts an episode."""
        ending, make = copy.copy(self), self._make
        ending._make = make and (lambda: Horizon(make(), steps))
        ending._instance = self._instance and Horizon(self._instance, steps)
        ending.fingerprint = f"{self.fingerprint} ending at {steps}"
        return ending

    def usable(self, workers: Workers | None) -> Workers:
        """The workers, or this process alone if there are no copies to send them."""
        return workers if workers is not None and self._instance is None else Workers()

    def _refuse_unsupported_spaces(self) -> None:
        for part in parts(self.observation_space):
            shape = part.shape or ()
            large_grid = len(shape) >= 2 and np.prod(shape) >= IMAGE_PIXELS
            if large_grid or (len(shape) == 3 and part.dtype == np.uint8):
                raise WislstdError(
                    f"{self.name} has image observations, of shape {shape}, which are not "
                    "supported. Use a version that observes a vector."
                )
        if parts(self.action_space)[0] is not self.action_space:
            raise WislstdError(
                f"{type(self.action_space).__name__} actions are not supported. Flatten them."
            )

    def _fingerprint(self, kinds: list[str], reference: Reference) -> str:
        engines = [name for name in ("mujoco", "Box2D") if name.lower() in kinds[-1]]
        libraries = ("gymnasium", "numpy", *engines)
        facts = [
            [self.name, self.recipe and self.recipe["kwargs"], self.time_limit, kinds],
            [getattr(sys.modules.get(name), "__version__", None) for name in libraries],
            # A used Box2D world may not repeat a trajectory, but a new one does.
            reference.trace if self.cacheable else reference.repeats and reference.trace.trajectory,
        ]
        return hashlib.sha256(json.dumps(facts, sort_keys=True).encode()).hexdigest()


def _way_to_copy(
    original: Env,
    reference: Reference,
    template: Template | None,
    from_recipe: Callable[[], Env] | None,
    factory: Callable[[], Env] | None,
) -> tuple[Callable[[], Env] | None, int]:
    """The fastest proved way to make copies, and how many to have open at once."""
    # Where a seed does not fix the trajectory, clones might all repeat one hidden random stream.
    if reference.repeats and template and reference.allows(template):
        return template, int(np.clip(MAX_COPY_BYTES / (1 + copy_bytes(original)), 2, MAX_CLONES))
    if from_recipe:
        return from_recipe, MAX_REBUILT
    if factory and reference.allows(factory):
        return factory, MAX_REBUILT
    # This rebuilds an EzPickle environment under copies of its wrappers.
    if reference.repeats and reference.equals(partial(copy.deepcopy, original)):
        return partial(copy.deepcopy, copy.deepcopy(original)), MAX_REBUILT
    return None, 1


def _prepared(env: Env, clock: Clock | None, whole_actions: bool) -> Stripped:
    if clock and isinstance(env, gym.Env) and not any(map(is_clock, layers(env))):
        env = with_clock(env, clock)
    stripped = strip(env)
    if whole_actions and is_integer_box(space := env.action_space):
        cut = partial(np.asarray, dtype=space.dtype)
        return stripped._replace(env=gym.wrappers.TransformAction(stripped.env, cut, None))
    return stripped


def _stripped(prepare: Callable[[Env], Stripped], factory: Callable[[], Env]) -> Env:
    return prepare(single_env(factory())[0]).env

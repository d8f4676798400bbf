"""A frozen copy of an SB3 policy."""

import hashlib
import json
from dataclasses import asdict, dataclass, field
from functools import cached_property, partial

import numpy as np
from gymnasium import spaces

from ...common.arrays import Array, BoolArray, IntArray
from ...common.errors import WislstdError
from ...common.network import HiddenLayers, Layer
from ...common.spaces import Space, space_to_json, width
from ..actions import Blocks, greedy, softmax
from ..distributions import Distribution, Gaussian, PointMass, squash
from .network import Network, Outputs, Perceptron
from .normalization import Normalization
from .training import Training


@dataclass(frozen=True, kw_only=True, eq=False)
class ModelPolicy:
    """A network, what precedes it, and the rule that turns its outputs into actions."""

    observation_space: Space
    action_space: Space
    algorithm: str
    network: Network
    normalization: Normalization | None = None
    columns: IntArray | None = None
    """The columns in the model's order, where its Dict keys are ordered differently."""
    squashed: bool = False
    state_dependent_noise: bool = False
    needs_masks: bool = False
    deterministic: bool = True
    epsilon: float = 0.0
    """If not 0, sampling is ε-greedy, as in DQN."""
    training: Training | None = field(default=None, metadata={"saved": False})
    """What it remembers of its training, unless the user has vouched for its inputs."""

    def distribution(self, rows: Array, masks: BoolArray | None = None) -> Distribution:
        return self.interpret(self.outputs(rows), masks)

    def outputs(self, rows: Array) -> Outputs:
        """Run the network on raw rows."""
        if rows.ndim != 2 or rows.shape[1] != self._width:
            raise WislstdError(f"Expected rows of shape (n, {self._width}), not {rows.shape}.")
        rows = self._in_own_order(rows)
        outputs = self.network(self.normalization(rows) if self.normalization else rows)
        if not np.isfinite(outputs.scores).all():
            raise WislstdError(
                "The policy's output is not finite: an observation or a weight is NaN or infinite."
            )
        return outputs

    def interpret(self, outputs: Outputs, masks: BoolArray | None) -> Distribution:
        """The distribution that the network's outputs stand for."""
        scores, std = outputs
        if isinstance(space := self.action_space, spaces.Box):
            if self.deterministic or std is None:
                return PointMass(squash(scores, space) if self.squashed else scores, space)
            return Gaussian(scores, std, space, self.squashed)
        if scores.shape[1] < self._blocks.width:  # One Bernoulli logit for each pair of choices.
            pairs = np.stack([np.zeros_like(scores), scores], axis=2)
            scores = pairs.reshape(-1, self._blocks.width)
        if self.needs_masks:
            scores = np.where(self._blocks.legal(masks, len(scores)), scores, -np.inf)
        if self.deterministic or self.epsilon:
            return self._blocks.distribution(scores, partial(greedy, epsilon=self.epsilon))
        return self._blocks.distribution(scores, softmax)

    @property
    def may_lack_normalization(self) -> bool:
        """Whether only real observations can tell that it was trained on raw ones."""
        training = None if self.normalization else self.training
        return training is not None and (training.undecided or training.unbounded)

    def lost_normalization(self, rows: Array) -> str | None:
        """Why it cannot have been trained on raw rows like these."""
        if self.training is None or not self.may_lack_normalization:
            return None
        return self.training.lost_normalization(self._in_own_order(rows), self.observation_space)

    @property
    def description(self) -> str:
        if self.deterministic:
            rule = "deterministic"
        elif self.epsilon:
            rule = f"ε-greedy with ε = {self.epsilon:g}"
        elif isinstance(self.action_space, spaces.Box):
            rule = f"sampling a {'squashed' if self.squashed else 'clipped'} Gaussian"
            rule += " (gSDE noise redrawn at every step)" * self.state_dependent_noise
        else:
            rule = "sampling its action probabilities"
        inputs = "VecNormalize statistics" if self.normalization else "raw observations"
        return f"{self.algorithm}, {rule}, {inputs}" + ", action masks" * self.needs_masks

    @cached_property
    def fingerprint(self) -> str | None:
        if not isinstance(self.network, Perceptron):
            return None  # Its code may change while its weights stay the same.
        content = [
            {name: part for name, part in asdict(self.network).items() if name != "encoder"},
            self.normalization and asdict(self.normalization),
            [space_to_json(self.observation_space), space_to_json(self.action_space)],
            [self.columns, self.squashed, self.needs_masks, self.deterministic, self.epsilon],
        ]
        text = json.dumps(
            content, default=lambda array: hashlib.sha256(array.tobytes()).hexdigest()
        )
        return hashlib.sha256(text.encode()).hexdigest()

    @property
    def hidden_layers(self) -> HiddenLayers | None:
        hidden = self.network.hidden if isinstance(self.network, Perceptron) else ()
        if not (hidden and isinstance(self.observation_space, spaces.Box)):
            return None
        layers = tuple(
            Layer(one.weight.astype(np.float64), one.bias.astype(np.float64), one.activation)
            for one in hidden
        )
        if (inputs := self.normalization) is None:
            return HiddenLayers(np.zeros(self._width), np.ones(self._width), np.inf, layers)
        return HiddenLayers(inputs.shift, inputs.scale, float(inputs.clip[0]), layers)

    def _in_own_order(self, rows: Array) -> Array:
        return rows if self.columns is None else rows[:, self.columns]

    @cached_property
    def _blocks(self) -> Blocks:
        return Blocks(self.action_space)

    @cached_property
    def _width(self) -> int:
        return width(self.observation_space)

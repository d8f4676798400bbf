"""Feature maps and wrappers against mushroom-rl's, with the same number of features."""

import subprocess
import sys
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import gymnasium as gym
import numpy as np
from timing import Row, best_time

from wislstd.wrappers import FourierObservation, TileCodingObservation

PEER = "mushroom-rl==1.10.1"
PEER_FOLDER = Path(__file__).parent / ".cache" / PEER.replace("==", "-")
BATCH = 512

Map = Callable[[np.ndarray], object]


def rows() -> Iterator[Row]:
    if not _peer_ready():
        print(f"Skipping the feature rows: cannot install {PEER}.", file=sys.stderr)
        return
    from mushroom_rl.features import Features
    from mushroom_rl.features.basis import FourierBasis
    from mushroom_rl.features.tiles import Tiles

    for env_id, tiles, order in ("MountainCar-v0", 10, 15), ("Acrobot-v1", 2, 2):
        env = gym.make(env_id)
        low, high = env.observation_space.low, env.observation_space.high
        batch = np.random.default_rng(0).uniform(low, high, (BATCH, len(low))).astype(np.float32)
        # The peer counts the extra tile of a shifted grid. Both sides return a batch as indices.
        grids = Features(tilings=Tiles.generate(8, [tiles + 1] * len(low), low, high))
        waves = Features(basis_list=FourierBasis.generate(low, high, order))
        for name, wrapper, peer, peer_batched in (
            ("Tiles", TileCodingObservation(env, tiles=tiles), grids, grids.compute_indexes),
            ("FourierBasis", FourierObservation(env, order=order), waves, waves),
        ):
            assert wrapper.feature_map.n_features == peer.size
            size, against = f"{len(low)}-D, n = {peer.size:,}", f"mushroom-rl's `{name}`"
            ratio = _speed_up(peer_batched, wrapper.feature_map, [batch])
            yield Row(f"{name}, batched, {size}", against, ratio, faster=True)
            ratio = _speed_up(peer, wrapper.observation, list(batch))
            yield Row(f"{name} wrapper, a step, {size}", against, ratio, faster=True)


def _peer_ready() -> bool:
    """Install the peer alone in its own folder: its features need only our NumPy and torch."""
    install = [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps", PEER]
    if not PEER_FOLDER.is_dir() and subprocess.call([*install, "--target", PEER_FOLDER]):
        return False
    sys.path.append(str(PEER_FOLDER))
    return True


def _speed_up(theirs: Map, ours: Map, inputs: Sequence[np.ndarray]) -> float:
    def seconds(function: Map) -> float:
        return best_time(lambda: deque(map(function, inputs), maxlen=0), repeats=3)

    return seconds(theirs) / seconds(ours)

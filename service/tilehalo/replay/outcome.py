"""Plays viewings with one strategy, and measures what their viewers get."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from tilehalo.client.allocate import climb, log_bitrate
from tilehalo.geometry.sphere import Floats
from tilehalo.replay.networks import BYTES_PER_MBIT
from tilehalo.replay.player import Playback, Player, Viewing

Strategy = Callable[[Sequence[Playback]], Floats]
"""Guesses each tile's share of the viewport in each playback's next segment: (playbacks, tiles)."""

FACTORS = (0, 0.5, 0.65, 0.8, 0.9, 1, 1.15, 1.35, 1.7, 2.2, 3, 10)
"""The multiples of each budget that are allocated too, to draw quality against bytes."""
PLAYED = FACTORS.index(1)
SAME_QUALITY = 1e-6
TILES_AT_ONCE = 20_000
"""Viewings are played side by side, up to this many tiles, so that the server gets batches."""


@dataclass(frozen=True)
class Outcome:
    mbps: Floats
    """The mean rate fetched, for each factor."""
    quality: Floats
    """For each of them, the mean over the viewport's pixels of the log of their quality's Mbit/s."""
    stalls: int
    stalled_s: float

    def mbps_for(self, quality: float) -> float:
        """The least rate that gives this quality, or NaN if none of the factors reaches it."""
        if not len(reached := np.flatnonzero(self.quality >= quality - SAME_QUALITY)):
            return np.nan
        pair = [max(reached[0] - 1, 0), reached[0]]
        return float(np.interp(quality, self.quality[pair], self.mbps[pair]))


def play(
    viewings: Sequence[Viewing], player: Player, strategy: Strategy, factors: Sequence[float] = FACTORS
) -> Outcome:
    playbacks = [Playback(viewing, player) for viewing in viewings]
    at_once = TILES_AT_ONCE // player.tiles.layout.tiles
    fetched, quality = np.zeros(len(factors)), np.zeros(len(factors))
    for first in range(0, len(playbacks), at_once):
        playing = playbacks[first : first + at_once]
        while playing := [playback for playback in playing if not playback.ended]:
            size, utility = _choose(playing, strategy(playing), factors)
            fetched += size.sum(axis=0)
            quality += utility.sum(axis=0)
            for playback, played in zip(playing, size[:, factors.index(1)].tolist(), strict=True):
                playback.fetch(played)
    segments = sum(playback.segment for playback in playbacks)
    bytes_per_mbps = BYTES_PER_MBIT * player.tiles.segment_s
    return Outcome(
        fetched / segments / bytes_per_mbps,
        quality / segments - np.log(bytes_per_mbps),
        sum(playback.stalls for playback in playbacks),
        sum(playback.stalled_s for playback in playbacks),
    )


def _choose(playing: Sequence[Playback], share: Floats, factors: Sequence[float]) -> tuple[Floats, Floats]:
    """The bytes that each plan fetches, and the utility that its viewer then sees: (playbacks, factors) each."""
    sizes = np.array([playback.sizes for playback in playing])
    seen = np.array([playback.viewing.seen[playback.segment] for playback in playing], float)
    budgets = np.outer([playback.budget_bytes for playback in playing], factors)
    chosen = climb(share.repeat(len(factors), axis=0), sizes.repeat(len(factors), axis=0), budgets.ravel())
    chosen = chosen.reshape(*budgets.shape, -1).swapaxes(1, 2)  # (playbacks, tiles, factors)
    utility = np.take_along_axis(log_bitrate(sizes)[:, None], chosen, axis=-1)
    seen /= seen.sum(axis=1, keepdims=True)  # float32's error, times a log of bytes, would show
    return np.take_along_axis(sizes, chosen, axis=-1).sum(axis=1), (seen[..., None] * utility).sum(axis=1)

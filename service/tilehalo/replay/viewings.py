"""Pairs traces with tile sizes and bandwidth logs."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from tilehalo.geometry.tiles import view_shares
from tilehalo.replay.networks import Network
from tilehalo.replay.player import Player, Viewing
from tilehalo.replay.sizes import Sizes
from tilehalo.traces import Trace


@dataclass(frozen=True)
class Setup:
    player: Player
    sizes: Sizes
    networks: Sequence[Network]

    def viewings(self, traces: Sequence[Trace], most: int) -> list[Viewing]:
        """Whole viewings, evenly spaced, up to `most` segments in all. Segments lie on the video's clock."""
        steps, tiles = self.player.segment_steps, self.player.tiles
        cuts = [(trace, -trace.start % steps) for trace in traces]
        cuts = [(trace, first) for trace, first in cuts if len(trace.angles_deg) > first + steps]
        total = sum((len(trace.angles_deg) - 1 - first) // steps for trace, first in cuts)
        count = math.ceil(len(cuts) * most / max(total, most))
        chosen = [cuts[i] for i in np.linspace(0, len(cuts) - 1, count).round().astype(int)]

        sizes = self._sizes_by_video(traces)
        rng = np.random.default_rng(0)
        viewings: list[Viewing] = []
        for trace, first in chosen:
            if not (segments := min((len(trace.angles_deg) - 1 - first) // steps, most)):
                break
            most -= segments
            views_deg = trace.angles_deg[first + 1 :][: segments * steps].reshape(segments, steps, 2)
            seen = view_shares(views_deg, tiles.columns, tiles.rows, tiles.fov_deg).mean(axis=1)
            network = self.networks[len(viewings) % len(self.networks)]
            start_s = rng.uniform(0, network.time_s[-1])
            viewings.append(Viewing(trace, first, seen, self.sizes.videos[sizes[trace.video]], network, start_s))
        return viewings

    def _sizes_by_video(self, traces: Sequence[Trace]) -> dict[str, str]:
        """A video has its own sizes if they are known. The others are dealt the known ones in turn."""
        known = list(self.sizes.videos)
        videos = sorted({trace.video for trace in traces})
        return {video: video if video in self.sizes.videos else known[i % len(known)] for i, video in enumerate(videos)}

"""The ways of guessing each tile's share of the viewport. One allocator turns every guess into qualities."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from tilehalo.client import Client
from tilehalo.client.spread import spread
from tilehalo.geometry.sphere import Floats
from tilehalo.replay.player import Playback
from tilehalo.request.schema import MAX_POSES, Tiles
from tilehalo.timing import STEP_S


def whole_sphere(playing: Sequence[Playback], tiles: Tiles) -> Floats:
    """Any direction is as likely as any other, so a tile's share is its area."""
    rows = -np.diff(np.cos(np.linspace(0, np.pi, tiles.rows + 1))) / 2
    return np.tile(rows.repeat(tiles.columns) / tiles.columns, (len(playing), 1))


def no_model(playing: Sequence[Playback], tiles: Tiles, width: float) -> Floats:
    """The current view, spread as the clients do when the server is away, and `width` times as far."""
    views_deg = np.array([playback.viewing.trace.angles_deg[playback.now] for playback in playing])
    ahead_s = np.array([playback.lead_steps for playback in playing]) * STEP_S + tiles.segment_s / 2
    return spread(views_deg, ahead_s, tiles, width)


def oracle(playing: Sequence[Playback]) -> Floats:
    """What the viewer will really see."""
    return np.array([playback.viewing.seen[playback.segment] for playback in playing], float)


@dataclass
class Server:
    """The server's shares, from the viewing so far.

    It is asked by POST. A stream would send each pose only once, but a server that learns or records would keep it.
    """

    client: Client
    tiles: Tiles
    name_video: bool
    with_audience: int = 0
    """How many answers an audience has informed."""

    def __call__(self, playing: Sequence[Playback]) -> Floats:
        replies = list(self.client.predict_many(map(self._request, playing)))
        self.with_audience += sum(reply["audience"] > 0 for reply in replies)
        return np.array([reply["tiles"][0]["share"] for reply in replies])

    def _request(self, playback: Playback) -> dict[str, Any]:
        trace, now = playback.viewing.trace, playback.now
        start_s = round(playback.lead_steps * STEP_S, 1)
        request = {
            "history": trace.angles_deg[: now + 1][-MAX_POSES:].astype(float).round(2),
            "tiles": {**self.tiles.model_dump(), "start_s": start_s, "segments": 1},
            "fields": ["tiles.share", "audience"],
            "viewer": trace.viewer,  # which keeps them out of their own audience
        }
        if self.name_video:
            request["video"] = {"id": trace.video, "time_s": (trace.start + now) * STEP_S}
        return request

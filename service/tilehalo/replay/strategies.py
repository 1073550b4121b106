"""The ways of choosing tiles. Each scores every tile of every segment, (segments, tiles): higher is sooner fetched."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from tilehalo.client import Client
from tilehalo.client.ring import tile_centres
from tilehalo.geometry.sphere import Floats, distance_deg, slerp
from tilehalo.replay.player import Fetches, Player
from tilehalo.timing import STEP_S


def nearness(fetches: Fetches, player: Player, lead_s: float = 0.0) -> Floats:
    """Minus the degrees from the last pose, or from where `lead_s` more of its last step's motion would take it."""
    before, now = (np.array([poses[-back:][0] for poses in fetches.histories], float) for back in (2, 1))
    centre = slerp(before, now, np.array(1 + lead_s / STEP_S))
    return -distance_deg(centre[:, None], tile_centres(player.columns, player.rows))


@dataclass(frozen=True)
class Answers:
    probability: Floats
    """Where the client fell back, 1 in its ring and 0 outside."""
    fell_back: int
    with_audience: int


def ask(client: Client, fetches: Fetches, player: Player, *, audience: bool = False) -> Answers:
    tiles = player.request().model_dump()

    def request(history: Floats, video: str, time_s: float) -> dict[str, Any]:
        named = {"video": {"id": video, "time_s": time_s}} if audience else {}
        return {"history": history.astype(float).round(2), "tiles": tiles, "fields": ["tiles", "audience"], **named}

    probability = np.zeros(fetches.seen.shape)
    fell_back = with_audience = 0
    choices = client.tiles_many(map(request, fetches.histories, fetches.videos, fetches.times_s))
    for row, choice in zip(probability, choices, strict=True):
        if choice.probability is None:
            row[choice.tiles] = 1
            fell_back += 1
        else:
            row[:] = choice.probability
            with_audience += choice.audience > 0
    return Answers(probability, fell_back, with_audience)

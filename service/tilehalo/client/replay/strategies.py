"""The ways of choosing tiles. Each says what every tile of every segment is worth: (segments, tiles)."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from tilehalo.client import Client
from tilehalo.client.replay.player import Fetches, Player
from tilehalo.client.ring import tile_centres
from tilehalo.sphere import Floats, distance_deg, slerp
from tilehalo.timing import STEP_S

SQUASHES = (0.0, 0.25, 0.5, 0.75, 1.0, 1.5, 2.0, 4.0)
LEADS_S = (0.2, 0.4, 0.6, 1.0, 1.5, 2.5, 4.0)
VIEW_SCALES = (1.0, 0.75, 0.5)
AREA_POWERS = (0.0, 0.5, 1.0, 2.0)


@dataclass(frozen=True)
class Ring:
    """A ring around the current view, or around where `lead_s` of the last step's motion would take it."""

    squash: float = 0.0
    """Flattens the ring towards the horizon: a tile at 45° of pitch counts as `45 * squash` degrees further away."""
    lead_s: float = 0.0

    def worth(self, fetches: Fetches, player: Player) -> Floats:
        """Minus the distance in degrees."""
        before, now = (np.array([poses[-back:][0] for poses in fetches.histories], float) for back in (2, 1))
        centre = slerp(before, now, np.array(1 + self.lead_s / STEP_S))
        tiles = tile_centres(player.columns, player.rows)
        return -distance_deg(centre[:, None], tiles) - self.squash * tiles[:, 1] ** 2 / 45

    def describe(self, threshold: float) -> str:
        lead = f", lead {self.lead_s:g} s" if self.lead_s else ""
        return f"radius {-threshold:.0f}°, squash {self.squash:g}{lead}"


@dataclass(frozen=True)
class Spending:
    """How a player turns the chance that a tile is in view into the share of the viewport that it will fill."""

    view_scale: float = 1.0
    """Asking about a narrower viewport discounts the tiles that only graze the real one."""
    area_power: float = 0.0
    """A tile near a pole costs as much as any, and covers less."""

    def worth(self, probability: Floats, player: Player) -> Floats:
        area: Floats = np.cos(np.radians(tile_centres(player.columns, player.rows)[:, 1]))
        return probability * area**self.area_power

    def describe(self, threshold: float) -> str:
        return f"p ≥ {threshold:.2f}, view × {self.view_scale:g}, area power {self.area_power:g}"


@dataclass(frozen=True)
class Answers:
    probability: Floats
    """(segments, tiles). Where the client fell back, 1 in its ring and 0 outside."""
    fell_back: int
    with_audience: int


def ask(client: Client, fetches: Fetches, player: Player, view_scale: float, *, audience: bool = False) -> Answers:
    tiles = player.request().model_dump() | {"fov_deg": [max(side * view_scale, 10) for side in player.fov_deg]}

    def request(history: Floats, video: str, time_s: float) -> dict[str, Any]:
        named = {"video": {"id": video, "time_s": time_s}} if audience else {}
        poses = history.astype(float).round(2).tolist()
        return {"history": poses, "tiles": tiles, "fields": ["tiles", "audience"], **named}

    probability = np.zeros_like(fetches.seen)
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


def tune_ring(fetches: Fetches, player: Player, cost: Callable[[Floats], float], leads_s: Iterable[float]) -> Ring:
    rings = (Ring(squash, lead_s) for lead_s in leads_s for squash in SQUASHES)
    return min(rings, key=lambda ring: cost(ring.worth(fetches, player)))


def tune_spending(client: Client, fetches: Fetches, player: Player, cost: Callable[[Floats], float]) -> Spending:
    probability = {scale: ask(client, fetches, player, scale).probability for scale in VIEW_SCALES}
    ways = (Spending(scale, power) for scale in VIEW_SCALES for power in AREA_POWERS)
    return min(ways, key=lambda way: cost(way.worth(probability[way.view_scale], player)))

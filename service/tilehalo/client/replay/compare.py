"""Tunes every strategy on one part of a file's traces, and compares them on another at equal bytes."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from tilehalo.client import Client
from tilehalo.client.replay.curve import Curve
from tilehalo.client.replay.player import Player, play
from tilehalo.client.replay.strategies import LEADS_S, Ring, ask, tune_ring, tune_spending
from tilehalo.errors import TraceError
from tilehalo.sphere import Floats
from tilehalo.traces import Trace

WHOLE, CIRCLE, RING, LINE = "whole sphere", "plain circle", "fixed ring", "extrapolated ring"
TILEHALO, AUDIENCE = "tilehalo", "tilehalo + audience"
MOST_TUNED = 4000


@dataclass(frozen=True)
class Budget:
    """Where the strategies are compared: at `mbps`, or else at the rate with which the fixed ring leaves `low`."""

    low: float = 0.05
    mbps: float | None = None
    each_segment: bool = False
    """Every segment gets the same bytes. Otherwise only the mean is held."""

    def curve(self, worth: Floats, seen: Floats) -> Curve:
        if self.each_segment:
            worth = -np.argsort(-worth, kind="stable").argsort().astype(float)
        return Curve.sweep(worth, seen)

    def cost(self, curve: Curve, player: Player) -> float:
        return curve.fetched_for(self.low) if self.mbps is None else curve.low_at(player.high_share(self.mbps))


@dataclass(frozen=True)
class Outcome:
    low: float
    """The share of the viewport in low quality at the budget."""
    mbps: float
    """The rate at which it matches the fixed ring's quality."""
    setting: str
    curve: Curve


@dataclass(frozen=True)
class Comparison:
    source: str
    split: str | None
    tuned_on_train: bool
    segments: int
    fell_back: int
    with_audience: int
    budget_mbps: float
    outcomes: dict[str, Outcome]

    def gains(self, name: str) -> tuple[float, float]:
        """The share of the fixed ring's low quality avoided at equal bytes, and of its bytes at equal quality."""
        ours, ring = self.outcomes[name], self.outcomes[RING]
        return 1 - ours.low / ring.low if ring.low else np.nan, 1 - ours.mbps / ring.mbps


def compare(
    client: Client, traces: Sequence[Trace], player: Player, budget: Budget, split: str | None, most: int
) -> Comparison:
    """`traces` are one source's. Without `split`, its `test` split is replayed, or all of it if there is none."""
    source, splits = traces[0].source, {trace.split for trace in traces}
    if split is None and "test" in splits:
        split = "test"
    if split is not None and split not in splits:
        raise TraceError(f"{source}: has no split named {split!r}")
    replayed = [trace for trace in traces if split in (None, trace.split)]
    fetches = play(replayed, player, most)
    training = play([trace for trace in traces if trace.split == "train"] or replayed, player, min(most, MOST_TUNED))
    if not fetches.histories or not training.histories:
        raise TraceError(f"{source}: its viewings are shorter than the buffer, the delay and one segment")

    def cost(worth: Floats) -> float:
        return budget.cost(budget.curve(worth, training.seen), player)

    # With every tile worth the same, whole segments are in one quality or the other.
    curves = {WHOLE: Curve.sweep(np.zeros_like(fetches.seen), fetches.seen)}
    settings: dict[str, Callable[[float], str]] = {WHOLE: lambda _: ""}
    rings = {
        CIRCLE: Ring(),
        RING: tune_ring(training, player, cost, leads_s=[0]),
        LINE: tune_ring(training, player, cost, LEADS_S),
    }
    for name, ring in rings.items():
        curves[name], settings[name] = budget.curve(ring.worth(fetches, player), fetches.seen), ring.describe

    spending = tune_spending(client, training, player, cost)
    plain = ask(client, fetches, player, spending.view_scale)
    informed = ask(client, fetches, player, spending.view_scale, audience=True)
    for name, answers in ({TILEHALO: plain} | ({AUDIENCE: informed} if informed.with_audience else {})).items():
        curves[name] = budget.curve(spending.worth(answers.probability, player), fetches.seen)
        settings[name] = spending.describe

    fetched = curves[RING].fetched_for(budget.low) if budget.mbps is None else player.high_share(budget.mbps)
    ring_low = curves[RING].low_at(fetched)
    outcomes = {
        name: Outcome(
            curve.low_at(fetched),
            player.mbps(curve.fetched_for(ring_low)),
            "" if budget.each_segment else settings[name](curve.threshold_at(fetched)),
            curve,
        )
        for name, curve in curves.items()
    }
    return Comparison(
        source,
        split,
        "train" in splits,
        len(fetches.histories),
        plain.fell_back + informed.fell_back,
        informed.with_audience,
        player.mbps(fetched),
        outcomes,
    )

"""Tunes every strategy on one part of a file's traces, and compares them on another at equal bytes."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from tilehalo.client import Client
from tilehalo.errors import TraceError
from tilehalo.geometry.sphere import Floats
from tilehalo.replay.curve import Curve
from tilehalo.replay.player import Player, play
from tilehalo.replay.strategies import ask, nearness
from tilehalo.replay.worth import Worth
from tilehalo.traces import Trace

WHOLE, CIRCLE, RING, LINE = "whole sphere", "plain circle", "fixed ring", "extrapolated ring"
TILEHALO, AUDIENCE = "tilehalo", "tilehalo + audience"
LEADS_S = (0.2, 0.4, 0.6, 1.0, 1.5, 2.5, 4.0)
MOST_TUNED = 8000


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


def _by_row(scores: list[float], sign: int, style: str) -> str:
    return " ".join({np.inf: "none", -np.inf: "all"}.get(score) or format(sign * score, style) for score in scores)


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

    def lead_cost(lead_s: float) -> float:
        score = nearness(training, player, lead_s)
        worth = Worth.fit(score, training.seen, player.rows).of(score)
        return budget.cost(budget.curve(worth, training.seen), player)

    lead_s = min(LEADS_S, key=lead_cost)
    tuning, plain = ask(client, training, player), ask(client, fetches, player)
    informed = ask(client, fetches, player, audience=True)
    scores = {  # on the training segments, and on those replayed
        RING: (nearness(training, player), nearness(fetches, player)),
        LINE: (nearness(training, player, lead_s), nearness(fetches, player, lead_s)),
        TILEHALO: (tuning.probability, plain.probability),
    }
    if informed.with_audience:
        scores[AUDIENCE] = tuning.probability, informed.probability
    worths = {name: Worth.fit(known, training.seen, player.rows) for name, (known, _) in scores.items()}
    curves = {
        # With every tile worth the same, whole segments are in one quality or the other.
        WHOLE: Curve.sweep(np.zeros_like(fetches.seen), fetches.seen),
        CIRCLE: budget.curve(scores[RING][1], fetches.seen),
        **{name: budget.curve(worths[name].of(score), fetches.seen) for name, (_, score) in scores.items()},
    }

    def setting(name: str, threshold: float) -> str:
        if name == WHOLE or budget.each_segment:
            return ""
        if name == CIRCLE:
            return f"radius {-threshold:.0f}"
        least = worths[name].least_scores(threshold)
        if name in (TILEHALO, AUDIENCE):
            return f"p ≥ {_by_row(least, 1, '.2f')}"
        return f"radius {_by_row(least, -1, '.0f')}" + (f", lead {lead_s:g} s" if name == LINE else "")

    fetched = curves[RING].fetched_for(budget.low) if budget.mbps is None else player.high_share(budget.mbps)
    ring_low = curves[RING].low_at(fetched)
    outcomes = {
        name: Outcome(
            curve.low_at(fetched),
            player.mbps(curve.fetched_for(ring_low)),
            setting(name, curve.threshold_at(fetched)),
            curve,
        )
        for name, curve in curves.items()
    }
    return Comparison(
        source,
        split,
        "train" in splits,
        len(fetches.histories),
        tuning.fell_back + plain.fell_back + informed.fell_back,
        informed.with_audience,
        player.mbps(fetched),
        outcomes,
    )

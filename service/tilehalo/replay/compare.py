"""Tunes the no-model player on one part of a file's traces, and compares every strategy on another."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

from tilehalo.client import Client
from tilehalo.errors import TraceError
from tilehalo.replay.outcome import PLAYED, SAME_QUALITY, Outcome, play
from tilehalo.replay.strategies import Server, no_model, oracle, whole_sphere
from tilehalo.replay.viewings import Setup
from tilehalo.traces import Trace

WHOLE, NO_MODEL, TILEHALO, AUDIENCE, ORACLE = "whole sphere", "no model", "tilehalo", "tilehalo + audience", "oracle"
WIDTHS = (0.4, 0.7, 1.0, 1.5, 2.2)
MOST_TUNED = 3000


@dataclass(frozen=True)
class Comparison:
    source: str
    split: str | None
    tuned_on_train: bool
    width: float
    viewings: int
    segments: int
    played_s: float
    with_audience: int
    outcomes: dict[str, Outcome]

    def quality(self, name: str) -> float:
        return float(self.outcomes[name].quality[PLAYED])

    def way(self, name: str) -> float:
        """How much of the way from the no-model player's quality to the oracle's a strategy gets; NaN if they tie."""
        gap = self.quality(ORACLE) - self.quality(NO_MODEL)
        return (self.quality(name) - self.quality(NO_MODEL)) / gap if gap > SAME_QUALITY else math.nan

    def mbps(self, name: str) -> float:
        """The rate at which a strategy matches the no-model player's quality."""
        return self.outcomes[name].mbps_for(self.quality(NO_MODEL))


def compare(client: Client, traces: Sequence[Trace], setup: Setup, split: str | None, most: int) -> Comparison:
    """`traces` are one source's. Without `split`, its `test` split is replayed, or all of it if there is none."""
    source, splits = traces[0].source, {trace.split for trace in traces}
    if split is None and "test" in splits:
        split = "test"
    if split is not None and split not in splits:
        raise TraceError(f"{source}: has no split named {split!r}")
    replayed = [trace for trace in traces if split in (None, trace.split)]
    if not (viewings := setup.viewings(replayed, most)):
        raise TraceError(f"{source}: its viewings are shorter than one segment")
    player, tiles = setup.player, setup.player.tiles

    training = setup.viewings([trace for trace in traces if trace.split == "train"], min(most, MOST_TUNED))
    tuning = training or setup.viewings(replayed, min(most, MOST_TUNED))
    tried = {w: play(tuning, player, partial(no_model, tiles=tiles, width=w), factors=[1]) for w in WIDTHS}
    width = max(WIDTHS, key=lambda w: tried[w].quality.item())

    outcomes = {
        WHOLE: play(viewings, player, partial(whole_sphere, tiles=tiles)),
        NO_MODEL: play(viewings, player, partial(no_model, tiles=tiles, width=width)),
    }
    server = Server(client, tiles, name_video=True)
    outcomes[TILEHALO] = play(viewings, player, server)
    if server.with_audience:  # otherwise those were the plain answers already
        outcomes[AUDIENCE] = outcomes[TILEHALO]
        outcomes[TILEHALO] = play(viewings, player, Server(client, tiles, name_video=False))
    outcomes[ORACLE] = play(viewings, player, oracle)

    segments = sum(len(viewing.seen) for viewing in viewings)
    return Comparison(
        source=source,
        split=split,
        tuned_on_train=bool(training),
        width=width,
        viewings=len(viewings),
        segments=segments,
        played_s=segments * tiles.segment_s,
        with_audience=server.with_audience,
        outcomes=outcomes,
    )

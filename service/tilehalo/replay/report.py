"""A replay's tables and its plot."""

import io
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from tilehalo.files import write_atomically
from tilehalo.replay.compare import AUDIENCE, NO_MODEL, ORACLE, TILEHALO, WHOLE, Comparison
from tilehalo.replay.outcome import PLAYED
from tilehalo.replay.viewings import Setup

STYLES = {
    WHOLE: ("#999999", ":"),
    NO_MODEL: ("#222222", "-"),
    TILEHALO: ("#0072b2", "-"),
    AUDIENCE: ("#d55e00", "-"),
    ORACLE: ("#009e73", "--"),
}
FORMATS = {
    "quality": ".3f",
    "way to oracle": ".1%",
    "stalls a minute": ".2f",
    "time stalled": ".2%",
    "Mbit/s fetched": ".2f",
    "Mbit/s at equal quality": ".2f",
    "against no model": "+.1%",
    "against whole sphere": "+.1%",
}


def _figures(one: Comparison, name: str) -> list[float]:
    """In the order of `FORMATS`."""
    outcome = one.outcomes[name]
    return [
        one.quality(name),
        one.way(name),
        60 * outcome.stalls / one.played_s,
        outcome.stalled_s / (one.played_s + outcome.stalled_s),
        outcome.mbps[PLAYED],
        one.mbps(name),
        one.mbps(name) / one.mbps(NO_MODEL) - 1,
        one.mbps(name) / one.mbps(WHOLE) - 1,
    ]


def _table(comparisons: Sequence[Comparison]) -> Iterator[str]:
    """The mean over `comparisons`, in Markdown, which reads as well in a terminal as in a page."""
    rows = [["strategy", *FORMATS]]
    for name in STYLES:
        if all(name in one.outcomes for one in comparisons):
            means = zip(np.mean([_figures(one, name) for one in comparisons], axis=0), FORMATS.values(), strict=True)
            rows.append([name, *("" if np.isnan(mean) else format(mean, style) for mean, style in means)])
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows[0], ["-" * width for width in widths], *rows[1:]:
        yield "| " + " | ".join(map(str.ljust, row, widths)) + " |"


def setup_lines(setup: Setup) -> Iterator[str]:
    player, ladder = setup.player, setup.sizes.ladder_mbps(setup.player.tiles.segment_s)
    mbps = np.mean([network.mbps for network in setup.networks])
    yield f"A simulated player with a {player.buffer_s:g} s buffer and a {player.delay_s:g} s delay"
    rates = ", ".join(f"{rate:.1f}" for rate in ladder)
    yield f"{setup.sizes.columns}x{setup.sizes.rows} tiles, whose whole sphere takes {rates} Mbit/s"
    yield f"{len(setup.networks)} bandwidth logs, with a mean of {mbps:.1f} Mbit/s"
    if not ladder[0] < mbps < ladder[-1]:
        yield "That is outside the qualities' range, so there is little to choose. --budget-mbps scales the logs."


def file_lines(one: Comparison) -> Iterator[str]:
    part = f"the {one.split} split" if one.split else "all its traces"
    tuned = "the train split" if one.tuned_on_train else "the same traces"
    yield f"\n{one.source}: {one.segments:,} segments in {one.viewings:,} viewings of {part}"
    yield f"The server had an audience of other viewers for {one.with_audience:,} of them."
    yield f"The no-model spread has a width of {one.width:g}, tuned on {tuned}.\n"
    yield from _table([one])


def closing_lines(comparisons: Sequence[Comparison]) -> Iterator[str]:
    if len(comparisons) > 1:
        yield f"\nThe mean of the {len(comparisons)} files\n"
        yield from _table(comparisons)
    yield "\nQuality is the viewport's mean log Mbit/s. Equal quality is the no-model player's."


def plot(comparisons: Sequence[Comparison], path: Path) -> None:
    from matplotlib.figure import Figure  # a second of CPU, which a replay without a plot is spared

    columns = min(len(comparisons), 3)
    rows = -(-len(comparisons) // columns)
    figure = Figure(figsize=(3 + 3 * columns, 0.6 + 3.2 * rows), layout="constrained")
    legend = {}
    for place, one in enumerate(comparisons, 1):
        axes = figure.add_subplot(rows, columns, place)
        for name, outcome in one.outcomes.items():
            colour, dashes = STYLES[name]
            curve = outcome.mbps, outcome.quality
            (legend[name],) = axes.plot(*curve, dashes, color=colour, marker="o", markersize=4, markevery=[PLAYED])
        axes.set_title(one.source, parse_math=False)
        axes.set(xlabel="fetched, Mbit/s", ylabel="viewport's mean log Mbit/s")
        axes.spines[["top", "right"]].set_visible(False)
    figure.legend(legend.values(), legend.keys(), loc="outside upper center", ncols=2 + columns, frameon=False)
    picture = io.BytesIO()
    figure.savefig(picture, format=path.suffix[1:].lower(), dpi=100)
    write_atomically(path, picture.getvalue())

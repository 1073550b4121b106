"""A replay's tables and its plot."""

import io
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from tilehalo.files import write_atomically
from tilehalo.replay.compare import AUDIENCE, CIRCLE, LINE, RING, TILEHALO, WHOLE, Comparison
from tilehalo.replay.player import Player

STYLES = {
    WHOLE: ("#999999", ":"),
    CIRCLE: ("#999999", "--"),
    RING: ("#222222", "-"),
    LINE: ("#009e73", "-."),
    TILEHALO: ("#0072b2", "-"),
    AUDIENCE: ("#d55e00", "-"),
}


def _table(*rows: Sequence[str]) -> Iterator[str]:
    """Markdown, which reads as well in a terminal as in a page."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows[0], ["-" * width for width in widths], *rows[1:]:
        yield "| " + " | ".join(map(str.ljust, row, widths)) + " |"


def _changes(gains: Sequence[float]) -> list[str]:
    return ["" if np.isnan(gain) else f"{round(-gain, 3) + 0.0:+.1%}" for gain in gains]


def lines(comparisons: Sequence[Comparison]) -> Iterator[str]:
    for one in comparisons:
        part = f"the {one.split} split" if one.split else "all its traces"
        tuned = "the train split" if one.tuned_on_train else "the same traces"
        yield f"\n{one.source}: {one.segments:,} segments of {part}, tuned on {tuned}, at {one.budget_mbps:.1f} Mbit/s"
        yield f"The server had an audience for {one.with_audience:,} of them."
        if one.fell_back:
            yield f"It failed to answer {one.fell_back:,} requests, which count against it with the fallback ring."
        yield ""
        rows = [
            ["strategy", "low quality", "against ring", "Mbit/s at ring's quality", "against ring", "setting by row"]
        ]
        for name, outcome in one.outcomes.items():
            low, mbps = _changes(one.gains(name))
            rows.append([name, f"{outcome.low:.2%}", low, f"{outcome.mbps:.1f}", mbps, outcome.setting])
        yield from _table(*rows)
    if len(comparisons) > 1:
        yield f"\nThe mean of the {len(comparisons)} files, against the fixed ring\n"
        names = [name for name in STYLES if name != RING and all(name in one.outcomes for one in comparisons)]
        means = ([name, *_changes(np.mean([one.gains(name) for one in comparisons], axis=0))] for name in names)
        yield from _table(["strategy", "low quality at equal bytes", "bytes at equal quality"], *means)


def plot(comparisons: Sequence[Comparison], player: Player, path: Path) -> None:
    columns = min(len(comparisons), 2)
    rows = -(-len(comparisons) // columns)
    figure = Figure(figsize=(2 + 4 * columns, 0.8 + 3.2 * rows), layout="constrained")
    fetched = np.linspace(0, 1, 401)
    mbps = np.linspace(player.low_mbps, player.high_mbps, len(fetched))
    legend = {}
    for place, one in enumerate(comparisons, 1):
        axes = figure.add_subplot(rows, columns, place)
        for name, outcome in one.outcomes.items():
            colour, dashes = STYLES[name]
            low = np.interp(fetched, outcome.curve.fetched, outcome.curve.low)
            (legend[name],) = axes.plot(mbps, low, dashes, color=colour)
        legend["budget"] = axes.axvline(one.budget_mbps, color="#cccccc", zorder=0)
        axes.set_title(one.source, parse_math=False)
        axes.set(xlim=(player.low_mbps, player.high_mbps), ylim=(0, np.clip(4 * one.outcomes[RING].low, 0.02, 1)))
        axes.set(xlabel="fetched, Mbit/s", ylabel="viewport in low quality")
        axes.yaxis.set_major_formatter(PercentFormatter(1))
        axes.locator_params("y", nbins=5)
        axes.spines[["top", "right"]].set_visible(False)
    figure.legend(legend.values(), legend.keys(), loc="outside upper center", ncols=2 + columns, frameon=False)
    picture = io.BytesIO()
    figure.savefig(picture, format=path.suffix[1:].lower(), dpi=100)
    write_atomically(path, picture.getvalue())

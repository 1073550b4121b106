"""An evaluation as one HTML file with its plots inside."""

import base64
import io
from collections.abc import Callable, Mapping
from html import escape
from pathlib import Path

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from tilehalo.files import write_atomically
from tilehalo.store.calibration import COVERAGES
from tilehalo.timing import FUTURE, STEP_S
from tilehalo_training.evaluation.evaluate import Evaluation, as_rows
from tilehalo_training.evaluation.tiles import GRID

AHEAD_S = np.arange(1, FUTURE + 1) * STEP_S
PAGE = """<!doctype html>
<html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width">
<title>{name}: evaluation</title>
<style>
body {{ font: 15px/1.45 system-ui, sans-serif; max-width: 70rem; margin: 2rem auto; padding: 0 1rem }}
td, th {{ padding: .1rem .8rem; text-align: right; font-variant-numeric: tabular-nums }}
td:first-child, th:first-child {{ text-align: left }} tr:nth-child(even) {{ background: #f3f4f6 }}
img {{ max-width: 100% }}
</style>
<h1>{name}</h1>
<p>A ratio under 1 beats holding still. Tiles are {grid.columns}x{grid.rows}, for a
{grid.width_deg}x{grid.height_deg}° viewport and one-second segments.</p>
<table>{table}</table>
{plots}
</html>
"""


def _error(axes: Axes, result: Evaluation) -> None:
    axes.plot(AHEAD_S, result.trial.error_deg.mean(0), label="model")
    axes.plot(AHEAD_S, result.trial.still_error_deg.mean(0), "--", label="holding still")
    axes.set(title="Error by step", xlabel="seconds ahead", ylabel="degrees")


def _coverage(axes: Axes, result: Evaluation) -> None:
    trial = result.trial
    axes.plot(COVERAGES, [(trial.error_deg <= trial.halo_deg(c)).mean() for c in COVERAGES], ".-", label="halo")
    axes.plot([0.5, 1], [0.5, 1], "--", label="as promised")
    axes.set(title="Promised against real coverage", xlabel="promised", ylabel="real")


def _tiles(axes: Axes, result: Evaluation) -> None:
    tiles = result.tiles
    caught = tiles.seen.ravel()[np.argsort(-tiles.probability.ravel(), kind="stable")].cumsum()
    picks = np.linspace(0, len(caught) - 1, 200).astype(int)
    axes.plot(picks / len(caught), caught[picks] / caught[-1], label="likeliest first")
    axes.plot(result.figures["tile_halo_share"], result.figures["tile_halo_recall"], "o", label="the halo")
    axes.set(title="Tile recall against bandwidth", xlabel="share of tiles fetched", ylabel="share of those seen")


def _rates(axes: Axes, result: Evaluation) -> None:
    rate = result.trial.forecast.rate
    low, high = np.quantile(rate, [0, 0.995])
    for name, values in zip("hc", rate.T, strict=True):
        axes.hist(values, 60, range=(low, high + 1), histtype="step", label=name)
    axes.set(title="The rates", xlabel="nats", ylabel="windows")


PLOTS: tuple[Callable[[Axes, Evaluation], None], ...] = (_error, _coverage, _tiles, _rates)


def _picture(result: Evaluation) -> str:
    with matplotlib.rc_context({"font.size": 9}):
        figure, png = Figure((13, 3.1), layout="constrained"), io.BytesIO()
        for plot, axes in zip(PLOTS, figure.subplots(1, len(PLOTS)), strict=True):
            plot(axes, result)
            axes.legend()
        figure.savefig(png, format="png", dpi=120)
    alt = "Error by step, promised against real coverage, tile recall against bandwidth, and the rates"
    return f'<img alt="{alt}" src="data:image/png;base64,{base64.b64encode(png.getvalue()).decode()}">'


def write_report(path: Path, name: str, results: Mapping[str, Evaluation]) -> None:
    header, *rows = as_rows({source: result.figures for source, result in results.items()})
    table = "".join(
        "<tr>" + "".join(f"<{tag}>{escape(cell)}</{tag}>" for cell in row) + "</tr>\n"
        for tag, row in [("th", header), *(("td", row) for row in rows)]
    )
    plots = "\n".join(f"<h2>{escape(source)}</h2>{_picture(result)}" for source, result in results.items())
    path.parent.mkdir(parents=True, exist_ok=True)
    write_atomically(path, PAGE.format(name=escape(name), grid=GRID, table=table, plots=plots).encode())

"""`tilehalo replay`. It imports on use, so that the other commands do not pay for it."""

from itertools import groupby
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from tilehalo.errors import TilehaloError

TIMEOUT_S = 60.0  # network delay is simulated, so a slow answer is worth waiting for


def replay(
    url: Annotated[str, Argument(help="A running server, such as http://127.0.0.1:8000.")],
    traces: Annotated[list[Path], Argument(help="Trace files or folders. Each is tuned and reported on its own.")],
    buffer_s: Annotated[float, Option(min=1, max=4, help="How long before it plays a segment is fetched.")] = 2.0,
    delay_s: Annotated[float, Option(min=0, help="The network's delay, rounded up to a 0.2 s step.")] = 0.2,
    segment_s: Annotated[float, Option(min=0.2, max=5, help="A segment's length, a multiple of 0.2.")] = 1.0,
    grid: Annotated[tuple[int, int], Option(metavar="COLUMNS ROWS", help="The tiles.")] = (12, 6),
    fov_deg: Annotated[tuple[float, float], Option(metavar="WIDTH HEIGHT", help="The viewport.")] = (100, 90),
    low_mbps: Annotated[float, Option(help="The whole sphere's rate in low quality.")] = 5.0,
    high_mbps: Annotated[float, Option(help="The whole sphere's rate in high quality.")] = 40.0,
    budget_mbps: Annotated[
        float | None,
        Option(help="The rate to compare at; unless given, where the fixed ring leaves 5% in low quality."),
    ] = None,
    each_segment: Annotated[
        bool, Option("--each-segment", help="Hold every segment to the budget, not only the mean.")
    ] = False,
    split: Annotated[
        str | None, Option(help="The split to replay; unless given, test, or all if there is none.")
    ] = None,
    most: Annotated[int, Option(min=1, help="The most segments replayed from each file, evenly spaced.")] = 20_000,
    plot: Annotated[Path | None, Option(help="Draw the curves into this .png or .svg file.")] = None,
    api_key: Annotated[str | None, Option(envvar="TILEHALO_API_KEY", help="The server's key.")] = None,
) -> None:
    """Simulate a tiled player on traces, and compare tilehalo's choice of tiles with simpler ones."""
    from tilehalo.client import Client
    from tilehalo.replay import report
    from tilehalo.replay.compare import Budget, compare
    from tilehalo.replay.player import Player
    from tilehalo.traces import read_traces

    player = Player(*grid, fov_deg, segment_s, buffer_s, delay_s, low_mbps, high_mbps)
    if budget_mbps is not None and not low_mbps < budget_mbps < high_mbps:
        raise TilehaloError(f"--budget-mbps must lie between the two qualities, {low_mbps:g} and {high_mbps:g}")
    if plot and (plot.suffix.lower() not in (".png", ".svg") or not plot.parent.is_dir()):
        raise TilehaloError(f"{plot}: name a .png or .svg file in a folder that exists")
    budget = Budget(mbps=budget_mbps, each_segment=each_segment)

    with Client(url, api_key, timeout_s=TIMEOUT_S) as client:
        # A server that is away must be an error here, not a replay of the fallback.
        model = client.predict([[0, 0]])["model"]
        typer.echo(f"A simulated player with a {buffer_s:g} s buffer and a {delay_s:g} s delay, on model {model}")
        sources = groupby(read_traces(traces), lambda trace: trace.source)
        comparisons = [compare(client, list(source), player, budget, split, most) for _, source in sources]
    typer.echo("\n".join(report.lines(comparisons)))
    if plot:
        report.plot(comparisons, player, plot)

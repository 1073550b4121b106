"""`tilehalo replay`. It imports on use, so that the other commands do not pay for it."""

import math
from itertools import groupby
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

from tilehalo.errors import TilehaloError

if TYPE_CHECKING:
    from tilehalo.replay.networks import Network

TIMEOUT_S = 60.0  # network delay is simulated, so a slow answer is worth waiting for
GRID, LOW_MBPS, HIGH_MBPS = (12, 6), 5.0, 40.0


def replay(
    url: Annotated[str, Argument(help="A running server, such as http://127.0.0.1:8000.")],
    traces: Annotated[list[Path], Argument(help="Trace files or folders. Each is tuned and reported on its own.")],
    sizes: Annotated[Path | None, Option(help="A CSV file of tile sizes; unless given, they are made up.")] = None,
    networks: Annotated[
        Path | None, Option(help="A CSV file of bandwidth logs; unless given, they are made up.")
    ] = None,
    budget_mbps: Annotated[float | None, Option(help="Scale every log to this mean.")] = None,
    each_segment: Annotated[
        bool, Option("--each-segment", help="Hold every link at its mean, so that segments get the same bytes.")
    ] = False,
    buffer_s: Annotated[float, Option(min=1, max=4, help="How long before it plays a segment may be fetched.")] = 2.0,
    delay_s: Annotated[float, Option(min=0, help="How old the last pose is when qualities are chosen.")] = 0.2,
    segment_s: Annotated[float, Option(min=0.2, max=5, help="A segment's length, a multiple of 0.2.")] = 1.0,
    fov_deg: Annotated[tuple[float, float], Option(metavar="WIDTH HEIGHT", help="The viewport.")] = (100, 90),
    grid: Annotated[
        tuple[int, int] | None, Option(metavar="COLUMNS ROWS", help="The made-up tiles; 12 6 unless given.")
    ] = None,
    low_mbps: Annotated[float | None, Option(help="Their whole sphere's lowest rate; 5 unless given.")] = None,
    high_mbps: Annotated[float | None, Option(help="Their whole sphere's top rate; 40 unless given.")] = None,
    split: Annotated[
        str | None, Option(help="The split to replay; unless given, test, or all if there is none.")
    ] = None,
    most: Annotated[int, Option(min=1, help="The most segments replayed from each file.")] = 20_000,
    plot: Annotated[Path | None, Option(help="Draw quality against bytes into this .png or .svg file.")] = None,
    api_key: Annotated[str | None, Option(envvar="TILEHALO_API_KEY", help="The server's key.")] = None,
) -> None:
    """Simulate a tiled player on traces, and compare tilehalo's plans with those made without a model."""
    from tilehalo.client import Client
    from tilehalo.replay import report
    from tilehalo.replay.compare import compare
    from tilehalo.replay.player import Player
    from tilehalo.replay.sizes import Sizes
    from tilehalo.replay.viewings import Setup
    from tilehalo.request.schema import Tiles
    from tilehalo.traces import read_traces

    if plot and (plot.suffix.lower() not in (".png", ".svg") or not plot.parent.is_dir()):
        raise TilehaloError(f"{plot}: name a .png or .svg file in a folder that exists")
    if sizes and (grid, low_mbps, high_mbps) != (None, None, None):
        raise TilehaloError("--sizes gives the grid and the rates, so leave out --grid, --low-mbps and --high-mbps")
    video = Sizes.read(sizes) if sizes else None
    columns, rows = (video.columns, video.rows) if video else grid or GRID
    tiles = Tiles.from_python({"columns": columns, "rows": rows, "fov_deg": list(fov_deg), "segment_s": segment_s})
    player = Player(tiles, buffer_s, delay_s)
    rates = LOW_MBPS if low_mbps is None else low_mbps, HIGH_MBPS if high_mbps is None else high_mbps
    video = video or Sizes.made_up(tiles, *rates)
    halfway_mbps = video.ladder_mbps(segment_s)[[0, -1]].mean()
    setup = Setup(player, video, _links(networks, halfway_mbps, budget_mbps, each_segment))

    with Client(url, api_key, timeout_s=TIMEOUT_S) as client:
        model = client.predict([[0, 0]])["model"]
        typer.echo("\n".join([f"Model {model}", *report.setup_lines(setup)]))
        comparisons = []
        for _, source in groupby(read_traces(traces), lambda trace: trace.source):
            comparisons.append(compare(client, list(source), setup, split, most))
            typer.echo("\n".join(report.file_lines(comparisons[-1])))
    typer.echo("\n".join(report.closing_lines(comparisons)))
    if plot:
        report.plot(comparisons, plot)


def _links(path: Path | None, made_up_mbps: float, mbps: float | None, steady: bool) -> list["Network"]:
    from tilehalo.replay.networks import made_up_networks, read_networks

    if mbps is not None and not 0 < mbps < math.inf:
        raise TilehaloError("--budget-mbps must be above 0")
    links = read_networks(path) if path else made_up_networks(made_up_mbps)
    links = [link.scaled(mbps) for link in links] if mbps else links
    return [link.steady() for link in links] if steady else links

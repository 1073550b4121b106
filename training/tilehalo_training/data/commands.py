"""`tilehalo-train import` and `tilehalo-train synth`."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

import typer

from tilehalo.errors import TraceError
from tilehalo.timing import STEP_S
from tilehalo.traces import Trace, write_traces
from tilehalo.traces.files import check_destination
from tilehalo_training.data.importers import LAYOUTS, import_traces
from tilehalo_training.data.splits import assign_splits
from tilehalo_training.data.synthetic import NAMES, synthesise

Out = Annotated[Path, typer.Option(help="The trace file to write: .parquet or .csv.")]
Seed = Annotated[int, typer.Option(min=0, help="The same seed gives the same file.")]


def import_command(
    source: Annotated[Path, typer.Argument(help="A file, or a folder of them.")],
    layout: Annotated[str, typer.Option(help=f"One of {', '.join(LAYOUTS)}.")],
    out: Out,
    test_share: Annotated[
        float | None, typer.Option(help="Assign the four splits, holding out this share of videos and of viewers.")
    ] = None,
    test_video: Annotated[list[str] | None, typer.Option(help="Hold out this video, not a share. Repeatable.")] = None,
    test_viewer: Annotated[list[str] | None, typer.Option(help="Hold out this viewer, likewise.")] = None,
    seed: Seed = 0,
    prefix: Annotated[str | None, typer.Option(help="Start names with this, not with the data set's name.")] = None,
) -> None:
    """Turn a public data set, or your own CSV, into a trace file at 5 Hz."""
    check_destination(out)
    # Inside the folder, the next import would read its own output, or this one replace a file that it has read.
    if out.resolve().is_relative_to(source.resolve()) and (layout == "csv" or out.suffix.lower() == ".csv"):
        raise TraceError(f"{out}: this would replace or join the source; write it somewhere else")
    traces = import_traces(source, layout, prefix)
    if test_share is not None or test_video or test_viewer:
        traces = assign_splits(traces, test_share or 0, seed, test_video or None, test_viewer or None)
    _save(out, traces)


def synth_command(
    name: Annotated[str, typer.Argument(help=f"One of {', '.join(NAMES)}.")],
    out: Out,
    seed: Seed = 0,
    videos: Annotated[int | None, typer.Option(help="viewers: how many videos (12).")] = None,
    viewers: Annotated[int | None, typer.Option(help="viewers: how many watch each video (24).")] = None,
    seconds: Annotated[float | None, typer.Option(help="viewers: a video's length (60).")] = None,
    count: Annotated[int | None, typer.Option(help="hard, simple: traces in train (1000); test gets a fifth.")] = None,
    points: Annotated[int | None, typer.Option(help="hard: waypoints after the start (4).")] = None,
    turn_deg: Annotated[tuple[float, float] | None, typer.Option(help="hard: least and most turn (50 60).")] = None,
    sigma_rad: Annotated[float | None, typer.Option(help="simple: the noise at each corner (0.01).")] = None,
) -> None:
    """Make synthetic traces, to try everything with no data."""
    check_destination(out)
    crowd = {"videos": videos, "viewers": viewers, "seconds": seconds}
    thesis = {"count": count, "points": points, "turn_deg": turn_deg, "sigma_rad": sigma_rad}
    _save(out, synthesise(name, seed, **{key: value for key, value in (crowd | thesis).items() if value is not None}))


def _save(out: Path, traces: Sequence[Trace]) -> None:
    write_traces(out, traces)
    hours = sum(len(trace.angles_deg) for trace in traces) * STEP_S / 3600
    splits = Counter(trace.split or "no split" for trace in traces)
    typer.echo(
        f"{out}: {len(traces):,} traces, {len({trace.video for trace in traces}):,} videos, "
        f"{len({trace.viewer for trace in traces}):,} viewers, {hours:,.2f} hours "
        f"({', '.join(f'{split}: {count:,}' for split, count in splits.most_common())})"
    )

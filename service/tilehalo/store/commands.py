"""`tilehalo audience list` and `tilehalo forget`. Each imports what it needs, so that `--help` is quick."""

import math
import time
from pathlib import Path
from typing import Annotated

import typer
from typer import Option

from tilehalo.errors import TilehaloError

DAY_S = 24 * 3600
AUDIENCE = Option(metavar="DIR", envvar="TILEHALO_AUDIENCE", help="The audience folder.")

audience_app = typer.Typer(help="See what an audience folder holds.", no_args_is_help=True)


@audience_app.command("list")
def list_audiences(audience: Annotated[Path, AUDIENCE]) -> None:
    """Show each video's viewers, minutes, the age of its oldest and newest member, and its size."""
    from tilehalo.store.audience_folder import summarise

    damaged: list[str] = []
    summaries = summarise(_existing(audience), damaged.append)
    typer.echo(f"{'viewers':>8} {'minutes':>8} {'oldest':>9} {'newest':>9} {'kB':>9}  video")
    for video, viewers, minutes, oldest_s, newest_s, size_bytes in summaries:
        shown = video if video.isprintable() else ascii(video)  # any client chooses an id
        typer.echo(
            f"{viewers:>8,} {minutes:>8,} {_age(oldest_s):>9} {_age(newest_s):>9} {size_bytes / 1e3:>9,.1f}  {shown}"
        )
    typer.echo(f"{len(summaries):,} videos, {sum(summary.size_bytes for summary in summaries) / 1e6:,.1f} MB")
    _report(damaged)


def forget(
    viewer: Annotated[str | None, Option(metavar="NAME", help="The `viewer` of requests or of a trace file.")] = None,
    video: Annotated[str | None, Option(metavar="ID", help="The video's id.")] = None,
    older_than_days: Annotated[float | None, Option(min=0, metavar="N", help="What was stored longer ago.")] = None,
    audience: Annotated[Path | None, AUDIENCE] = None,
    record: Annotated[Path | None, Option(metavar="DIR", envvar="TILEHALO_RECORD", help="The recordings.")] = None,
) -> None:
    """Delete the head motion that matches all of the options given. Servers may keep running."""
    from tilehalo.store import audience_folder, recordings
    from tilehalo.store.audience_files import video_hash
    from tilehalo.store.blocks import viewer_hash
    from tilehalo.store.forgotten import Forgotten

    if (viewer, video, older_than_days) == (None, None, None):
        raise TilehaloError("say what to forget: --viewer, --video or --older-than-days")
    if "" in (viewer, video) or not math.isfinite(older_than_days or 0):
        raise TilehaloError("--viewer and --video cannot be empty, and --older-than-days is a number")
    if audience is None and record is None:
        raise TilehaloError("say where to forget: --audience, --record or both")
    for directory in filter(None, (audience, record)):
        _existing(directory)
    what = Forgotten(
        None if viewer is None else viewer_hash(viewer),
        None if video is None else video_hash(video),
        time.time() - older_than_days * DAY_S if older_than_days else math.inf,
    )
    damaged: list[str] = []
    if audience is not None:
        typer.echo(f"Deleted {audience_folder.forget(audience, what, damaged.append):,} viewer-minutes from {audience}")
    if record is not None:
        typer.echo(f"Deleted {recordings.forget(record, what, damaged.append):,} poses from {record}")
    _report(damaged)


def _existing(directory: Path) -> Path:
    if not directory.is_dir():
        raise TilehaloError(f"{directory}: no such folder")
    return directory


def _age(since_s: float) -> str:
    minutes = max(time.time() - since_s, 0) / 60
    if minutes < 120:
        return f"{minutes:.0f} min"
    hours = minutes / 60
    return f"{hours:.0f} h" if hours < 48 else f"{hours / 24:.0f} days"


def _report(damaged: list[str]) -> None:
    for cause in damaged:
        typer.echo(cause, err=True)
    if damaged:
        raise TilehaloError(f"{len(damaged):,} files were passed over, and may still hold head motion; delete them")

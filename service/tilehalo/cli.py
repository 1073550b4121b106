"""The `tilehalo` command. Each subcommand imports what it needs, so that `--help` is quick."""

import os
import sys
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer
from typer import Argument, Option

from tilehalo.engine.settings import Settings
from tilehalo.errors import BundleError, TilehaloError
from tilehalo.replay.command import replay
from tilehalo.store.commands import audience_app, forget

if TYPE_CHECKING:
    from tilehalo.store.models import ModelStore

app = typer.Typer(help="Predict where a 360° viewer will look.", no_args_is_help=True, add_completion=False)
models_app = typer.Typer(help="List, pin and roll back the versions in a model store.", no_args_is_help=True)

Device = Annotated[Literal["cpu", "cuda"], Option(help="Where the model runs.")]
Models = Annotated[Path | None, Option(metavar="DIR", help="A model store, whose current version is used.")]
OneBundle = Annotated[Path | None, Option(metavar="DIR", help="One bundle, in place of the shipped one.")]
Audience = Annotated[Path | None, Option(metavar="DIR", help="A folder made by `tilehalo-train audience`.")]
Store = Annotated[Path, Option("--models", metavar="DIR", envvar="TILEHALO_MODELS", help="The model store.")]
DEFAULT = Settings()

_limit = partial(Option, rich_help_panel="Limits, for each worker")


@app.command(context_settings={"auto_envvar_prefix": "TILEHALO"})
def serve(
    context: typer.Context,
    host: Annotated[str, Option(help="The address to listen on.")] = "127.0.0.1",
    port: Annotated[int, Option(help="0 takes a free port and logs it.")] = DEFAULT.port,
    workers: Annotated[int | None, Option(help="Processes; unless given, the CPU quota, or 1 on CUDA.")] = None,
    device: Device = DEFAULT.device,
    models: Models = None,
    bundle: OneBundle = None,
    audience: Audience = None,
    learn: Annotated[
        bool, Option("--learn", help="Streams that name a video join its audience. This stores head motion.")
    ] = False,
    audience_mb: Annotated[
        float, Option(help="The most that --learn lets the audience folder take.")
    ] = DEFAULT.audience_mb,
    record: Annotated[Path | None, Option(metavar="DIR", help="Store the streams that name a video here.")] = None,
    record_mb: Annotated[
        float, Option(help="The most that recordings may take; the oldest are deleted.")
    ] = DEFAULT.record_mb,
    origin: Annotated[
        list[str] | None, Option(metavar="URL", help="A web origin that may call the server, or *. Repeatable.")
    ] = None,
    api_key: Annotated[str | None, Option(help="The key that callers must give. Prefer the variable.")] = None,
    drain_s: Annotated[
        float, Option(help="How long after SIGTERM /readyz fails while requests are still answered.")
    ] = DEFAULT.drain_s,
    queue_s: Annotated[float, _limit(help="Shed a request that would wait longer than this.")] = DEFAULT.queue_s,
    max_streams: Annotated[int, _limit(help="Open streams.")] = DEFAULT.max_streams,
    stream_age_s: Annotated[float, _limit(help="A stream closes at 75 to 100% of this age.")] = DEFAULT.stream_age_s,
    idle_s: Annotated[float, _limit(help="Close a silent connection. Keep it above your proxy's.")] = DEFAULT.idle_s,
    slow_s: Annotated[float, _limit(help="How long a client may stall over a body or a reply.")] = DEFAULT.slow_s,
) -> None:
    """Serve predictions over HTTP and WebSocket."""
    # One thread a worker: BLAS would start one for each of the host's cores, whatever the quota.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    from tilehalo.api import server

    server.serve(Settings.read(**context.params))


@app.command()
def predict(
    trace: Annotated[Path, Argument(help="A CSV or Parquet file with time_s, yaw_deg and pitch_deg.")],
    coverage: Annotated[float, Option(help="How often the halo should be right.")] = 0.9,
    grid: Annotated[tuple[int, int] | None, Option(metavar="COLUMNS ROWS", help="Ask for these tiles.")] = None,
    video: Annotated[str | None, Option(metavar="ID", help="The video, whose clock is the trace's time_s.")] = None,
    samples: Annotated[int, Option(help="Trajectories to draw.")] = 0,
    field: Annotated[list[str] | None, Option(help="A reply field to print; all unless given. Repeatable.")] = None,
    device: Device = "cpu",
    models: Models = None,
    bundle: OneBundle = None,
    audience: Audience = None,
) -> None:
    """Print the reply for the end of a trace, with no server."""
    import numpy as np
    import orjson

    from tilehalo.geometry.sphere import SAME_TIME_S
    from tilehalo.inference.predictor import Predictor
    from tilehalo.request.schema import MAX_POSES
    from tilehalo.store.models import ModelSource
    from tilehalo.timing import STEP_S
    from tilehalo.traces import read_path

    times_s, angles_deg = read_path(trace)
    if len(times_s) > MAX_POSES:  # one pose for each of the model's steps, so that a request holds more of the viewing
        steps_back = np.ceil((times_s[-1] - times_s - SAME_TIME_S) / STEP_S)
        last_of_step = np.diff(steps_back, append=-1) != 0
        times_s, angles_deg = times_s[last_of_step], angles_deg[last_of_step]
    version, path = ModelSource(models, bundle).current()
    reply = Predictor(path, version=version, audience=audience, device=device).predict(
        angles_deg[-MAX_POSES:].tolist(),
        times_s=times_s[-MAX_POSES:].tolist(),
        coverage=coverage,
        tiles=grid and {"columns": grid[0], "rows": grid[1]},
        video=None if video is None else {"id": video, "time_s": float(times_s[-1])},
        samples=samples,
        fields=field,
    )
    typer.echo(orjson.dumps(reply))


def _store(directory: Path) -> "ModelStore":
    from tilehalo.store.models import ModelStore

    if not directory.exists():
        raise TilehaloError(f"{directory}: no such model store")
    return ModelStore(directory)


@models_app.command("list")
def list_versions(directory: Store) -> None:
    """Show every version, and which is current."""
    from tilehalo.store.bundle import Bundle
    from tilehalo.store.models import SHIPPED_VERSION

    store = _store(directory)
    pointer = store.pointer()
    rows = {SHIPPED_VERSION: "the bundle in the wheel"}
    for version in store.versions():
        path = directory / version
        published = f"{datetime.fromtimestamp(path.stat().st_mtime, UTC):%Y-%m-%d %H:%M:%S} UTC"
        try:
            rows[version] = f"{published}  {Bundle.read(path).manifest.name}"
        except BundleError as error:
            rows[version] = f"{published}  damaged: {error}"
    rows.setdefault(pointer.version, "missing")
    for version, about in rows.items():
        state = "" if version != pointer.version else "  (current, pinned)" if pointer.pinned else "  (current)"
        typer.echo(f"{version:<8} {about}{state}")


@models_app.command()
def activate(version: Annotated[str, Argument(help="A version's number, or `shipped`.")], directory: Store) -> None:
    """Make a version current, and pin it."""
    typer.echo(f"Version {_store(directory).activate(version)} is current, and pinned until `tilehalo models unpin`.")


@models_app.command()
def rollback(directory: Store) -> None:
    """Pin the version before the current one."""
    typer.echo(f"Version {_store(directory).rollback()} is current, and pinned until `tilehalo models unpin`.")


@models_app.command()
def unpin(directory: Store) -> None:
    """Follow the newest version again."""
    typer.echo(f"Version {_store(directory).unpin()} is current, and the next publish replaces it.")


app.add_typer(models_app, name="models")
app.add_typer(audience_app, name="audience")
app.command()(forget)
app.command()(replay)


def run(commands: typer.Typer) -> None:
    """Run a command line, turning a fault in what the user gave into one plain line."""
    commands.pretty_exceptions_enable = False  # their frames can show poses and keys
    try:
        commands()
    except (TilehaloError, OSError) as error:
        print("error:", " ".join(str(error).split()), file=sys.stderr)
        sys.exit(getattr(error, "exit_status", 1))


def main() -> None:
    run(app)

"""`tilehalo-train`. Each command imports what it needs, since TensorFlow takes seconds to load."""

import importlib.util
import sys
from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import Annotated, Literal

import orjson
import typer
from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from tilehalo.cli import run
from tilehalo.errors import BundleError, TilehaloError, TraceError
from tilehalo.store.bundle import SHIPPED, Bundle
from tilehalo.traces import Trace, read_traces
from tilehalo.traces.files import visible_files
from tilehalo_training.data.commands import import_command, synth_command
from tilehalo_training.data.corpus import choose, group, long_enough
from tilehalo_training.presets import PRESETS, Preset
from tilehalo_training.study.command import study_command

app = typer.Typer(help="Train, check and publish tilehalo's models.", no_args_is_help=True, add_completion=False)

Traces = Annotated[list[Path], typer.Argument(metavar="TRACES...", help="Parquet or CSV files, or folders of them.")]
BundlePath = Annotated[str, typer.Argument(metavar="BUNDLE", help="A bundle's folder, or `shipped`.")]
Split = Annotated[str, typer.Option(help="The split to take, beside the rows that have none; `all` takes every row.")]
AudienceSplit = Annotated[str, typer.Option(help="Whose traces make the audience.")]
Store = Annotated[Path, typer.Option(help="The model store's folder.")]
Audience = Annotated[Path | None, typer.Option(help="The servers' audience folder, to measure with it as well.")]
DryRun = Annotated[bool, typer.Option("--dry-run", help="Only report: the store is not changed.")]
MostWindows = Annotated[int, typer.Option(min=1, help="The most windows to take from each file.")]


def _bundle_path(name: str) -> Path:
    return SHIPPED if name == "shipped" and not Path(name).exists() else Path(name)


def _audience(traces: Sequence[Trace], split: str) -> list[Trace]:
    try:
        return choose(traces, split)
    except TraceError as error:
        typer.echo(f"There are no figures with an audience, as {error}.", err=True)
        return []


def _show(figures: Mapping[str, dict[str, float]]) -> None:
    from tilehalo_training.evaluation.evaluate import as_rows

    header, *rows = as_rows(figures)
    table = Table(*(Column(Text(name), justify="right" if i else "left") for i, name in enumerate(header)), box=None)
    for row in rows:
        table.add_row(*row)
    Console(width=10_000).print(table)


def _written(bundle: Bundle) -> None:
    typer.echo(f"Wrote {bundle.manifest.name} to {bundle.path}. On the traces that calibrated it:")
    _show(bundle.manifest.figures)


@app.callback()
def _needs_the_extra(context: typer.Context) -> None:
    needs_none = context.invoked_subcommand in ("import", "synth", "audience")
    if not needs_none and importlib.util.find_spec("tensorflow") is None:
        raise TilehaloError("this command needs the `training` extra: in a checkout, pip install '.[training]'")


app.command("import")(import_command)
app.command("synth")(synth_command)
app.command("study")(study_command)


@app.command("fit")
def fit_command(
    traces: Traces,
    out: Annotated[Path, typer.Option(help="The bundle's folder.")],
    preset: Annotated[
        Literal["served", "thesis", "smoke"] | None, typer.Option(help="`served`, or that of the --from bundle.")
    ] = None,
    parent: Annotated[str | None, typer.Option("--from", help="A bundle to start from, or `shipped`.")] = None,
    seed: Annotated[int, typer.Option(min=0, max=2**31 - 1)] = 0,
    split: Split = "train",
) -> None:
    """Train, export and calibrate a bundle. Run it again after an interruption and it resumes."""
    start = Bundle.read(_bundle_path(parent)) if parent else None
    recipe = Preset.of(start.manifest.training) if start else PRESETS[preset or "served"]
    if preset not in (None, recipe.name):
        raise BundleError(f"the bundle {parent} is of the preset {recipe.name}, not {preset}; leave --preset out")
    chosen = choose(read_traces(traces), split)
    from tilehalo_training.fit import fit

    _written(fit(chosen, out, recipe, seed, start))


@app.command("calibrate")
def calibrate_command(
    bundle: BundlePath,
    traces: Traces,
    out: Annotated[Path, typer.Option(help="The new bundle's folder.")],
    split: Split = "train",
) -> None:
    """Refit the confidence, halo, variance and tile calibration on your own traces, with no training."""
    from tilehalo_training.calibrate import calibrate

    _written(calibrate(Bundle.read(_bundle_path(bundle)), choose(read_traces(traces), split), out))


@app.command("evaluate")
def evaluate_command(
    bundle: BundlePath,
    traces: Traces,
    split: Split = "test",
    audience_split: AudienceSplit = "new_video",
    coverage: Annotated[float, typer.Option(min=0.5, max=0.99)] = 0.9,
    windows: MostWindows = 6525,
    report: Annotated[Path, typer.Option(help="Where to write the HTML report.")] = Path("tilehalo-report.html"),
    json: Annotated[bool, typer.Option("--json", help="Print the figures as JSON.")] = False,
) -> None:
    """Print a bundle's figures beside holding still, and write a report with plots."""
    from tilehalo.inference.model import Model
    from tilehalo_training.evaluation.evaluate import evaluate
    from tilehalo_training.evaluation.report import write_report
    from tilehalo_training.provenance import was_fitted

    opened, everyone = Bundle.read(_bundle_path(bundle)), read_traces(traces)
    model, chosen = Model.load(opened), long_enough(choose(everyone, split))
    if fitted := was_fitted(opened, chosen).sum():
        typer.echo(f"The bundle was fitted on {fitted} of these {len(chosen)} traces, which flatters it.", err=True)
    viewers = group(_audience(everyone, audience_split) if opened.manifest.uses_audience else [], lambda t: t.source)
    results = {}
    for source, own in group(chosen, lambda trace: trace.source).items():
        results[source] = evaluate(model, own, viewers.get(source, []), windows, coverage)
    figures = {source: result.figures for source, result in results.items()}
    if json:
        typer.echo(orjson.dumps(figures))
    else:
        _show(figures)
    write_report(report, opened.manifest.name, results)
    typer.echo(f"Wrote the report to {report}", err=True)


@app.command("gain")
def gain_command(
    bundle: BundlePath,
    traces: Traces,
    split: Split = "test",
    audience_split: AudienceSplit = "new_video",
    windows: MostWindows = 6525,
    plot: Annotated[Path, typer.Option(help="Where to write the plot, a PNG.")] = Path("tilehalo-gain.png"),
) -> None:
    """Measure what an audience gains, by its size, beside following the nearest earlier viewers."""
    from tilehalo.inference.model import Model
    from tilehalo_training.evaluation.gain import measure_gain, plot_gain

    model, figures = Model.load(Bundle.read(_bundle_path(bundle))), {}
    for source, own in group(read_traces(traces), lambda trace: trace.source).items():
        measured, viewers, tuning = (choose(own, name) for name in (split, audience_split, "train"))
        figures[source] = measure_gain(model, measured, viewers, tuning, windows)
    _show(figures)
    plot_gain(plot, figures)


@app.command("publish")
def publish_command(
    bundle: BundlePath,
    models: Store,
    gate: Annotated[list[Path] | None, typer.Option(help="Traces to compare it with the current model on.")] = None,
    split: Split = "all",
    audience: Audience = None,
    dry_run: DryRun = False,
) -> None:
    """Check a bundle and publish it. Exits with 3 when the gate finds that it may be worse than the current one."""
    from tilehalo.store.models import ModelStore
    from tilehalo_training.gate import Gate
    from tilehalo_training.publish import publish

    if audience and not gate:
        raise TilehaloError("--audience is for the gate, which needs traces: add --gate")
    opened, store = Bundle.read(_bundle_path(bundle)), ModelStore(models)
    judge = Gate(store, choose(read_traces(gate), split), audience) if gate else None
    publish(opened, store, judge, dry_run, typer.echo)


@app.command("retrain")
def retrain_command(
    recordings: Annotated[Path, typer.Argument(help="The folder of `tilehalo serve --record`, or any traces.")],
    models: Store,
    split: Split = "train",
    audience: Audience = None,
    dry_run: DryRun = False,
) -> None:
    """Recalibrate and fit on recordings, and publish the better result if it beats the current version."""
    from tilehalo.store.models import ModelStore
    from tilehalo_training.retrain import retrain, watched

    store = ModelStore(models)
    with nullcontext() if dry_run else watched(store):
        unrecorded = recordings.is_dir() and not any(visible_files(recordings))
        retrain([] if unrecorded else choose(read_traces([recordings]), split), store, audience, dry_run, typer.echo)


@app.command("audience")
def audience_command(
    traces: Traces,
    out: Annotated[Path, typer.Option(help="The audience folder. What is there is added to.")],
    split: Split = "all",
) -> None:
    """Add traces to the audiences that `tilehalo serve --audience` reads."""
    from tilehalo.store.audiences import add_traces

    typer.echo(f"{add_traces(out, choose(read_traces(traces), split))} to {out}")


def main() -> None:
    try:
        run(app)
    except Exception as error:
        # TensorFlow's error is known by its name, as importing it would need memory.
        if not isinstance(error, MemoryError) and type(error).__name__ != "ResourceExhaustedError":
            raise
        typer.echo("error: out of memory; give the command more memory, or fewer traces", err=True)
        sys.exit(1)

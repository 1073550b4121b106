"""`tilehalo-train study`."""

from importlib import import_module
from pathlib import Path
from typing import Annotated, Literal

import orjson
import typer

from tilehalo.errors import TilehaloError, TraceError
from tilehalo.files import replacing, write_atomically
from tilehalo.traces import read_traces

FORMAT = 1
_BOTH = ("train", "test", "other")
STUDIES = {
    "error": ("train", "test"),
    "variance": ("train", "test"),
    "ood": (*_BOTH, "new_viewer", "new_video"),
    "synthetic": (),
    "collapse": _BOTH,
    "regression": _BOTH,
    "classification": _BOTH,
}
"""Each study's module, and the sets of traces that it needs."""


def study_command(
    name: Annotated[str, typer.Argument(help=f"One of {', '.join(STUDIES)}, or all.")],
    out: Annotated[Path, typer.Option(help="The folder for figures, plots and fitted bundles. Studies may share one.")],
    traces: Annotated[
        list[Path] | None,
        typer.Argument(metavar="[TRACES]...", help="The data set to train and test on, then another data set."),
    ] = None,
    size: Annotated[Literal["full", "smoke"], typer.Option(help="`smoke` only shows that a study runs.")] = "full",
    seed: Annotated[int, typer.Option(min=0, max=2**31 - 1)] = 0,
) -> None:
    """Run one of the papers' experiments. Run it again after an interruption and it resumes."""
    if name != "all" and name not in STUDIES:
        raise TilehaloError(f"there is no study {name!r}; choose {', '.join(STUDIES)} or all")
    from matplotlib.figure import Figure

    from tilehalo_training.study.lab import OTHER, Lab, sort_traces
    from tilehalo_training.study.sizes import SIZES

    names = list(STUDIES) if name == "all" else [name]
    sets = sort_traces(read_traces(traces) if traces else [])
    for missing in (needed for each in names for needed in STUDIES[each] if needed not in sets):
        if not traces:
            raise TraceError(f"the study {name} needs TRACES; `tilehalo-train synth viewers` makes some to try")
        if missing == OTHER:
            raise TraceError(f"the study {name} needs a second data set in TRACES, with a test split or with no splits")
        raise TraceError(f"{traces[0]} has no {missing} split; `tilehalo-train import --test-share` assigns splits")

    out.mkdir(parents=True, exist_ok=True)
    lab = Lab(out, SIZES[size], seed, sets)
    for each in names:
        study = import_module(f"tilehalo_training.study.{each}")
        figures = study.measure(lab)
        sources = sorted({sets[needed][0].source for needed in STUDIES[each]})
        record = {"format": FORMAT, "study": each, "size": size, "seed": seed, "sources": sources, "figures": figures}
        content = orjson.dumps(record, default=lambda array: array.tolist(), option=orjson.OPT_INDENT_2)
        write_atomically(out / f"{each}.json", content)
        figure = Figure(layout="constrained")
        study.draw(figure, orjson.loads(content)["figures"])
        with replacing(out / f"{each}.png") as draft:
            figure.savefig(draft, format="png", dpi=90)
        typer.echo(f"Wrote {out / each}.json and {out / each}.png")

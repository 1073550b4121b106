"""Scores the shipped model from outside, and fails if it is worse than its card says.

    python -m tests.model_card SCORER [--write]

In the card, a line `<!-- score ARGUMENTS -->` heads each table of the scorer's figures. `--write` fills them in.
"""

import json
import re
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tests.server import serve
from tilehalo.store.audiences import add_traces
from tilehalo.traces import read_traces
from tilehalo_training.data.corpus import choose

CARD = Path(__file__).parents[1] / "models" / "MODEL_CARD.md"
TABLE = re.compile(r"<!-- score(?P<arguments>.*?) -->\n(?P<table>(?:\|.*\n)+)")
SLACK = 0.003
"""The card's rounding, and another processor's."""


def badness(figure, value, coverage):
    """A figure turned so that lower is better."""
    if figure in ("halo_coverage", "tile_halo_recall"):
        return abs(value - coverage)
    if figure == "variance_scale":
        return abs(value - 1)
    higher_is_better = figure.startswith(("variance_spearman", "rate_auroc", "flagged_")) and figure != "flagged_real"
    return -value if higher_is_better else value


def cells(table):
    header, _, *rows = ([cell.strip(" `") for cell in line.strip("|").split("|")] for line in table.splitlines())
    return header[1:], {figure: values for figure, *values in rows}


def shortfalls(table, scores, coverage):
    files, rows = cells(table)
    return [
        f"{figure} on {file} is {scores[file][figure]:.4f}; the card says {stated}"
        for figure, values in rows.items()
        for file, stated in zip(files, values, strict=True)
        if not badness(figure, scores[file][figure], coverage) <= badness(figure, float(stated), coverage) + SLACK
    ]


def filled_in(table, scores):
    files, rows = cells(table)
    lines = (f"| `{figure}` | {' | '.join(f'{scores[file][figure]:.3f}' for file in files)} |\n" for figure in rows)
    return "".join([*table.splitlines(keepends=True)[:2], *lines])


def main(scorer, write=None):
    card = CARD.read_text()
    tables = list(TABLE.finditer(card))
    if not tables:
        sys.exit("The card has no table of scores.")
    with tempfile.TemporaryDirectory() as audience:
        traces = read_traces(sorted(Path(scorer).parent.glob("data/*.parquet")))
        add_traces(Path(audience), choose(traces, "new_video"))
        with serve("--audience", audience) as server, ThreadPoolExecutor(2) as pool:

            def score(table):
                command = [sys.executable, scorer, server.url, "--json", *table["arguments"].split()]
                return json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)

            scores = list(pool.map(score, tables))
    faults = []
    for table, own in zip(tables, scores, strict=True):
        if write == "--write":
            card = card.replace(table[0], table[0].replace(table["table"], filled_in(table["table"], own)))
            CARD.write_text(card)
        else:
            coverage = re.search(r"--coverage (\S+)", table["arguments"])
            found = shortfalls(table["table"], own, float(coverage[1]) if coverage else 0.9)
            faults += [f"score{table['arguments']}: {fault}" for fault in found]
    if faults:
        sys.exit("\n".join(faults))
    print(f"The shipped model scores as the {len(tables)} tables of its card say.")


if __name__ == "__main__":
    main(*sys.argv[1:])

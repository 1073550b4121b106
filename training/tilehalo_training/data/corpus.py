"""Choosing traces: by split, and into parts for fitting, validating and calibrating."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from itertools import compress
from typing import NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from tilehalo.errors import TraceError
from tilehalo.timing import FUTURE, STEP_S
from tilehalo.traces import Trace
from tilehalo.traces.columns import keyword

HELD_OUT = 1 / 8
"""The share of each source's videos, and of its viewers, that the fit never sees."""
LEAST_TRACES = 3

Key = TypeVar("Key")


class Parts(NamedTuple):
    fit: list[Trace]
    validation: list[Trace]
    calibration: list[Trace]


def group(traces: Sequence[Trace], key: Callable[[Trace], Key]) -> dict[Key, list[Trace]]:
    groups = defaultdict(list)
    for trace in traces:
        groups[key(trace)].append(trace)
    return dict(groups)


def viewings(traces: Sequence[Trace]) -> list[list[Trace]]:
    """One viewer's traces of one video, for each such pair. A seek or a pause cuts a viewing into several."""
    return list(group(traces, lambda trace: (trace.source, trace.video, trace.viewer)).values())


def hours(traces: Sequence[Trace]) -> float:
    return sum(len(trace.angles_deg) for trace in traces) * STEP_S / 3600


def choose(traces: Sequence[Trace], split: str) -> list[Trace]:
    """The traces of a split, and those that have none. `all` takes every split."""
    wanted = keyword(split)
    chosen = [trace for trace in traces if wanted in ("all", trace.split) or trace.split is None]
    if not chosen:
        found = ", ".join(sorted({trace.split for trace in traces if trace.split})) or "none"
        raise TraceError(f"no trace is in the split {split!r}; the splits found are: {found}")
    return chosen


def long_enough(traces: Sequence[Trace]) -> list[Trace]:
    kept = [trace for trace in traces if len(trace.angles_deg) > FUTURE]
    if not kept:
        raise TraceError(f"no trace runs unbroken for {FUTURE * STEP_S:g} s, so none has a future to predict")
    return kept


def carve(traces: Sequence[Trace], seed: int, fitted: NDArray[np.bool_] | None = None) -> Parts:
    """Hold out whole videos and whole viewers of each source, so that calibration meets strangers.

    Traces marked in `fitted` have already shaped the weights, and are never held out.
    """
    rng = np.random.default_rng(seed)
    spent = {id(trace) for trace in compress(traces, [] if fitted is None else fitted)}
    traces = long_enough(traces)
    fresh = [trace for trace in traces if id(trace) not in spent]
    if len(fresh) < LEAST_TRACES:
        raise TraceError(f"fitting needs {LEAST_TRACES} new traces of over 5 s, to hold some out, not {len(fresh)}")

    met: set[tuple[str, str]] = set()
    unseen: set[tuple[str, str]] = set()
    for own in group(fresh, lambda trace: trace.source).values():
        for names in zip(*map(_names, own), strict=True):
            new = sorted(set(names) - met)  # a name that two sources share is drawn once
            met.update(new)
            unseen.update(new[i] for i in rng.permutation(len(new))[: round(len(new) * HELD_OUT)])
    held = [trace for trace in fresh if not unseen.isdisjoint(_names(trace))]
    if not 2 <= len(held) < len(traces):  # too few names to hold any out, so hold out traces
        held = [fresh[i] for i in rng.permutation(len(fresh))[: max(2, len(fresh) // 4)]]
    held = [held[i] for i in rng.permutation(len(held))]
    count, out = max(1, len(held) // 4), set(map(id, held))
    return Parts([trace for trace in traces if id(trace) not in out], held[:count], held[count:])


def _names(trace: Trace) -> tuple[tuple[str, str], ...]:
    return ("video", trace.video), ("viewer", trace.viewer)

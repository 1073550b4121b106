"""What every trial is given: its inputs, the standard measures, and the report of figures against bars."""

import math
import operator
import statistics
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from time import perf_counter
from typing import Literal

import numpy as np

from load_tests.generator import Generator
from load_tests.replies import wrong_replies
from load_tests.servers import Server
from load_tests.tally import Tally
from load_tests.workloads import Workload
from tilehalo import Predictor
from tilehalo.errors import TilehaloError
from tilehalo.store.audiences import add_traces
from tilehalo.traces import Trace, read_traces

CONNECTIONS = 256
HELD_P99_MS = 10
RELATIONS = {"<": operator.lt, "<=": operator.le, "==": operator.eq, ">=": operator.ge, ">": operator.gt}

Figure = float | Sequence[float]
"""One value, or one for each repeat."""


def written(figure: Figure) -> str:
    """A value to three digits, or the median and range of several."""
    if isinstance(figure, Sequence):
        spread = f" ({written(min(figure))} to {written(max(figure))})" if len(figure) > 1 else ""
        return written(statistics.median(figure)) + spread
    return f"{figure:,.0f}" if abs(figure) >= 100 else f"{figure:.3g}"


def ratios(above: Sequence[float], below: Sequence[float]) -> list[float]:
    """Not a number where there is nothing to compare with, so that no bar is met."""
    return [a / b if b else math.nan for a, b in zip(above, below, strict=True)]


@dataclass
class Bench:
    paths: list[Path]
    folder: Path
    """Scratch space, removed afterwards."""
    seconds: float
    repeats: int
    thesis: Path | None = None
    peers: Path | None = None
    missed: list[str] = field(default_factory=list)
    checked: int = 0
    wrong: int = 0

    @cached_property
    def traces(self) -> list[Trace]:
        return read_traces(self.paths)

    @cached_property
    def audience(self) -> Path:
        add_traces(self.folder / "audience", self.traces)
        return self.folder / "audience"

    @cached_property
    def predictors(self) -> Mapping[str, Predictor]:
        """By version, what replies are checked against. A trial that serves something else sets this."""
        shipped = Predictor(audience=self.audience)
        return {shipped.version: shipped}

    @property
    def thesis_bundle(self) -> Path:
        if self.thesis is None:
            raise TilehaloError("This trial needs --thesis, a bundle of the full-size thesis preset.")
        return self.thesis

    def show(self, name: str, figure: Figure, verdict: str = "") -> None:
        print(f"{name:<76}{written(figure):>28}  {verdict}".rstrip(), flush=True)

    def bar(self, name: str, figure: Figure, relation: Literal["<", "<=", "==", ">=", ">"], bar: float) -> None:
        """Of several repeats, the median is judged."""
        met = RELATIONS[relation](np.median(figure), bar)
        self.show(name, figure, f"{'met' if met else 'MISSED'}: {relation} {written(bar)}")
        if not met:
            self.missed.append(name)

    def check(self, tally: Tally, workload: Workload) -> Tally:
        if workload.requests:
            wrong, checked = wrong_replies(tally, workload, self.predictors)
            self.wrong += wrong
            self.checked += checked
        return tally

    async def saturated(
        self, server: Server, workload: Workload, connections: int = CONNECTIONS, seconds: float | None = None
    ) -> Tally:
        seconds = seconds or self.seconds
        async with Generator(server.port, workload, connections) as generator:
            await generator.saturate(min(seconds / 4, 0.5))
            cpu_s, began = server.cpu_s(), perf_counter()
            tally = await generator.saturate(seconds)
            tally.server_busy = (server.cpu_s() - cpu_s) / (perf_counter() - began)
        return self.check(tally, workload)

    async def lone(self, server: Server, workload: Workload) -> Tally:
        return await self.saturated(server, workload, 1, self.seconds / 2)

    async def rates(self, server: Server, *workloads: Workload) -> list[list[float]]:
        """For each workload, its saturated rate at each repeat. They take turns, so that noise falls on all alike."""
        rounds = [[(await self.saturated(server, w)).per_s for w in workloads] for _ in range(self.repeats)]
        return [list(rates) for rates in zip(*rounds, strict=True)]

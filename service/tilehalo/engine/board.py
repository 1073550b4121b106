"""Where metrics are kept: a row of numbers for each worker.

A worker writes only its own row, so there is no lock and a count costs one addition. Several workers map their rows
from one folder. Any of them can then sum the rows for a scrape, and a row outlives its worker, so counters never fall.
"""

import os
import time
from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np
import psutil
from numpy.typing import NDArray
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from tilehalo.engine import metrics
from tilehalo.engine.metrics import DRIFT, FAMILIES, HORIZONS_S, Family, Gauge, Histogram, Label
from tilehalo.files import locked
from tilehalo.geometry.sphere import Floats

VERSIONS_KEPT, VERSIONS_SHOWN = 8, 2
"""Fewer are shown than kept, so that no worker forgets a version while another still shows it."""
DRIFT_SHAPE = (2, len(DRIFT), len(HORIZONS_S))  # without an audience, and with one
VERSION = np.dtype([("name", "S256"), ("served_at", float), ("drift", float, DRIFT_SHAPE)])
ROW = np.dtype(
    [("pid", int), ("started_at", float), ("cells", float, FAMILIES[-1].end), ("versions", VERSION, VERSIONS_KEPT)]
)


class Board(Collector):
    def __init__(self, folder: Path | None = None) -> None:
        self._folder, self._claim = folder, ExitStack()
        self._own: NDArray[Any] = np.zeros(1, ROW) if folder is None else self._free_row(folder)
        self._row = self._own[0]
        self._cells: memoryview[float] = self._row["cells"].data.cast("B").cast("d")  # quicker to index than NumPy
        self._row["started_at"] = self._row["started_at"] or time.time()
        self._earlier_cpu_s = self._cells[metrics.CPU_SECONDS.cells[()]]
        self.inherited = next(iter(_newest_names(self._row)), None)
        """The version that this row's last worker served, when this one replaces it."""
        self.add(metrics.RESTARTS, amount=bool(self._row["pid"]))
        self._row["pid"] = 0
        for gauge in (family for family in FAMILIES if isinstance(family, Gauge)):
            self.set(gauge, 0)

    def _free_row(self, folder: Path) -> NDArray[Any]:
        for path in (folder / f"{number}.row" for number in count()):
            with suppress(BlockingIOError):
                self._claim.enter_context(locked(path, wait=False))
                break
        os.truncate(path, ROW.itemsize)
        return np.memmap(path, ROW)

    def add(self, family: Family, *labels: Label, amount: float = 1) -> None:
        self._cells[family.cells[labels]] += amount

    def set(self, family: Family, value: float) -> None:
        self._cells[family.cells[()]] = value

    def observe(self, histogram: Histogram, value: float, *labels: Label) -> None:
        first = histogram.cells[labels]
        self._cells[first + bisect_left(histogram.buckets, value)] += 1
        self._cells[first + histogram.width - 1] += value

    def count_cpu(self) -> None:
        self.set(metrics.CPU_SECONDS, self._earlier_cpu_s + time.process_time())

    def serving(self, version: str) -> Floats:
        """Note the version that this worker now serves, and give its drift counters."""
        versions, name = self._row["versions"], np.array(version.encode(), VERSION["name"])
        if name not in versions["name"]:
            versions[versions["served_at"].argmin()] = (name, 0, 0)
        slot = versions[np.argmax(versions["name"] == name)]
        slot["served_at"], self._row["pid"] = versions["served_at"].max() + 1, os.getpid()
        drift: Floats = slot["drift"]
        return drift

    def collect(self) -> Iterator[Metric]:
        self.count_cpu()
        rows = np.concatenate([np.fromfile(p, ROW) for p in self._folder.glob("*.row")]) if self._folder else self._own
        memory = np.array([_resident_bytes(pid) for pid in rows["pid"].tolist()])
        total, live = rows["cells"].sum(0), rows[memory > 0]
        yield from (family.collect(total, live["cells"]) for family in FAMILIES)
        yield from _drift(rows)
        yield GaugeMetricFamily("tilehalo_memory_bytes", "The workers' resident memory.", memory.sum())
        yield GaugeMetricFamily("tilehalo_workers", "Workers that are serving.", len(live))
        yield GaugeMetricFamily("tilehalo_start_time_seconds", "When the server began.", live["started_at"].min())
        info = GaugeMetricFamily("tilehalo_model_info", "Workers on each version.", labels=["version"])
        for version, workers in Counter(_newest_names(row)[0] for row in live).items():
            info.add_metric([version], workers)
        yield info


def _newest_names(row: Any) -> list[str]:
    newest_first = np.sort(row["versions"], order="served_at")[::-1]
    return [name.decode(errors="ignore") for name in newest_first["name"][:VERSIONS_SHOWN] if name]


def _resident_bytes(pid: int) -> int:
    """0 for a worker that is not serving."""
    try:
        return psutil.Process(pid).memory_info().rss if pid else 0
    except psutil.Error:
        return 0


def _drift(rows: NDArray[Any]) -> Iterator[Metric]:
    totals: dict[str, Floats] = defaultdict(lambda: np.zeros(DRIFT_SHAPE))
    for version in rows["versions"].ravel():
        totals[version["name"].decode(errors="ignore")] += version["drift"]
    shown = sorted({name for row in rows for name in _newest_names(row)})
    for measure, (name, about) in enumerate(DRIFT.items()):
        counter = CounterMetricFamily(f"tilehalo_{name}", about, labels=["version", "audience", "horizon"])
        for version in shown:
            for (informed, horizon), value in np.ndenumerate(totals[version][:, measure]):
                counter.add_metric([version, "true" if informed else "false", f"{HORIZONS_S[horizon]}s"], float(value))
        yield counter

"""Prometheus metrics in shared memory.

Each process writes only its own row of floats, so there is no lock and a count costs one addition. Any worker can
sum the rows for a scrape, and a row outlives its worker, so that counters never fall.
"""

import mmap
import os
import time
from bisect import bisect_left
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import product

import numpy as np
import psutil
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily, Metric
from prometheus_client.registry import Collector
from prometheus_client.utils import floatToGoString

from tilehalo.api.refusals import OVERLOADED, Refusal
from tilehalo.geometry.sphere import Floats

HOT_ROUTES = ("/predict", "/predict/batch", "/stream")
ROUTES = (*HOT_ROUTES, "/metrics", "/healthz", "/readyz", "/model", "/", "/docs", "/openapi.json", "other")
HORIZONS_S = (1, 2, 3, 4, 5)
SECONDS = (5e-5, 1e-4, 1.5e-4, 2.5e-4, 5e-4, 1e-3, 2.5e-3, 5e-3, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10)
VERSION_BYTES = 256

_width = 0
_families: list["Family"] = []


def _reserve(cells: int) -> int:
    global _width
    _width += cells
    return _width - cells


class Family:
    """A counter, or with `buckets` a histogram, whose label values are all known here: none can come from a client."""

    def __init__(self, name: str, about: str, buckets: Sequence[float] = (), **labels: Iterable[str]) -> None:
        self.name, self.about, self.buckets, self.labels = f"tilehalo_{name}", about, buckets, list(labels)
        size = len(buckets) + 2 if buckets else 1  # a histogram also has +Inf and the sum
        self.cells = {values: _reserve(size) for values in product(*labels.values())}
        _families.append(self)

    def cell(self, *values: str) -> int:
        return self.cells[values]

    def collect(self, total: Floats) -> Metric:
        if self.buckets:
            histogram = HistogramMetricFamily(self.name, self.about, labels=self.labels)
            bounds = [floatToGoString(bound) for bound in (*self.buckets, np.inf)]  # type: ignore[no-untyped-call]
            for values, cell in self.cells.items():
                counts = total[cell : cell + len(bounds)].cumsum()
                histogram.add_metric(values, list(zip(bounds, counts, strict=True)), total[cell + len(bounds)])
            return histogram
        counter = CounterMetricFamily(self.name, self.about, labels=self.labels)
        for values, cell in self.cells.items():
            if total[cell] or self is not REQUESTS or values in ALWAYS_SHOWN:
                counter.add_metric(values, total[cell])
        return counter


STATUSES = (200, 204, 206, 304, 307, 400, 401, 403, 404, 405, 408, 413, 416, 422, 426, 431, 499, 500, 503)
ALWAYS_SHOWN = set(product(HOT_ROUTES, ("200", "422", "500", "503")))  # rate() misses a series' first increase
_horizons = [f"{seconds}s" for seconds in HORIZONS_S]

REQUESTS = Family("requests", "Requests and stream messages.", route=ROUTES, status=map(str, STATUSES))
REQUEST_SECONDS = Family("request_seconds", "From a request's last byte to its reply.", SECONDS, route=HOT_ROUTES)
INFERENCE_SECONDS = Family("inference_seconds", "The predictor's time for one batch.", SECONDS)
BATCH_SIZE = Family("batch_size", "Requests in one batch.", [2**power for power in range(10)])
CONFIDENCE = Family("confidence", "The confidence of each prediction.", [0.01, 0.1, 0.25, 0.5, 0.75, 0.9, 0.99, 1])
RELOADS = Family("model_reloads", "Each worker's attempts to switch version.", outcome=["ok", "failed"])
SHED = Family("shed", "Work refused, by what ran out.", reason=OVERLOADED)
RESTARTS = Family("worker_restarts", "Workers that died and were replaced.")
CPU_SECONDS = Family("cpu_seconds", "The workers' CPU time.")
AUDIENCE_ERRORS = Family("audience_errors", "Damaged audience files met.")
RECORDED = Family("recorded_poses", "Poses written to recordings.")
RECORDING_DROPPED = Family("recording_dropped", "Poses that could not be recorded.")
LIVE_CHECKS = Family("live_checks", "Stream predictions compared with what came true.", horizon=_horizons)
LIVE_ERROR = Family("live_error_degrees", "The sum of their errors.", horizon=_horizons)
LIVE_STILL_ERROR = Family("live_still_error_degrees", "The sum of holding still's errors.", horizon=_horizons)
LIVE_HITS = Family("live_halo_hits", "Those whose halo held the true view.", horizon=_horizons)
LIVE_PROMISED = Family("live_halo_promised", "The sum of the coverages that they asked for.", horizon=_horizons)

# The state of a live worker, cleared when it dies. The supervisor reads CLOSED and HEARTBEAT.
PID, STREAMS, STALE, CLOSED, HEARTBEAT = STATE = range(_reserve(5), _width)

_REQUEST_CELLS = {route: {status: REQUESTS.cell(route, str(status)) for status in STATUSES} for route in ROUTES}
_SECONDS_CELLS = {route: REQUEST_SECONDS.cell(route) for route in HOT_ROUTES}
_SECONDS_SUM = len(SECONDS) + 1


class Board(Collector):
    """All the rows. Make it before forking."""

    def __init__(self, processes: int) -> None:
        self.cells = np.frombuffer(mmap.mmap(-1, processes * _width * 8)).reshape(processes, _width)
        self.versions = np.frombuffer(mmap.mmap(-1, processes * VERSION_BYTES), f"S{VERSION_BYTES}")

    def version(self, row: int) -> str:
        """What the row's worker serves, or served last."""
        return bytes(self.versions[row]).decode(errors="ignore")

    def clear(self, row: int) -> None:
        self.cells[row, STATE] = 0

    def collect(self) -> Iterator[Metric]:
        total = self.cells.sum(0)
        yield from (family.collect(total) for family in _families)
        live = np.flatnonzero(self.cells[:, PID]).tolist()
        memory = 0
        for row in live:
            with suppress(psutil.Error):  # it has just died
                memory += psutil.Process(int(self.cells[row, PID])).memory_info().rss
        yield GaugeMetricFamily("tilehalo_memory_bytes", "The workers' resident memory.", memory)
        yield GaugeMetricFamily("tilehalo_workers", "Workers that are serving.", len(live))
        yield GaugeMetricFamily("tilehalo_streams", "Open streams.", total[STREAMS])
        yield GaugeMetricFamily("tilehalo_model_stale", "1 while the current version is not served.", total[STALE] > 0)
        info = GaugeMetricFamily("tilehalo_model_info", "Workers on each version.", labels=["version"])
        for version, workers in Counter(map(self.version, live)).items():
            info.add_metric([version], workers)
        yield info


class Metrics:
    """One process's row. Only its event loop's thread may write to it."""

    def __init__(self, board: Board, row: int) -> None:
        self.board, self.row = board, row
        self.cells: memoryview[float] = board.cells[row].data.cast("B").cast("d")  # quicker to index than NumPy
        self._cpu_s = 0.0

    def add(self, family: Family, *labels: str, amount: float = 1) -> None:
        self.cells[family.cells[labels]] += amount

    def observe(self, family: Family, values: Iterable[float]) -> None:
        cells, buckets, first = self.cells, family.buckets, family.cell()
        total = 0.0
        for value in values:
            cells[first + bisect_left(buckets, value)] += 1
            total += value
        cells[first + len(buckets) + 1] += total

    def count(self, route: str, status: int) -> None:
        by_status = _REQUEST_CELLS[route]
        self.cells[by_status.get(status) or by_status[400 if status < 500 else 500]] += 1

    def refused(self, route: str, refusal: Refusal) -> None:
        self.count(route, refusal.status)
        if refusal.shed:
            self.add(SHED, refusal.shed)

    def answered(self, route: str, seconds: float) -> None:
        """Only good replies are timed: quick refusals would flatter the latency just when it is at its worst."""
        cells, first = self.cells, _SECONDS_CELLS[route]
        cells[_REQUEST_CELLS[route][200]] += 1
        cells[first + bisect_left(SECONDS, seconds)] += 1
        cells[first + _SECONDS_SUM] += seconds

    def serving(self, version: str) -> None:
        self.board.versions[self.row] = version.encode()
        self.cells[PID] = os.getpid()

    def beat(self) -> None:
        cpu_s = time.process_time()
        self.add(CPU_SECONDS, amount=cpu_s - self._cpu_s)
        self._cpu_s = cpu_s
        self.cells[HEARTBEAT] = time.monotonic()

"""Every Prometheus metric, and the cells that it has in a worker's row of the board."""

import time
from collections.abc import Callable, Iterable, Sequence
from itertools import product

import numpy as np
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily, Metric
from prometheus_client.utils import floatToGoString

from tilehalo.geometry.sphere import Floats
from tilehalo.store.capture import COUNTERS

HOT_ROUTES = ("/predict", "/predict/batch", "/stream")
ROUTES = (*HOT_ROUTES, "/metrics", "/healthz", "/readyz", "/model", "/", "/docs", "/openapi.json", "/trace", "other")
STATUSES = (200, 204, 206, 304, 307, 400, 401, 403, 404, 405, 408, 413, 416, 422, 426, 499, 500, 503)
ALWAYS_SHOWN = set(product(HOT_ROUTES, (200, 422, 500, 503)))
"""Other pairs of route and status appear with their first request, which rate() then misses."""
SECONDS = (5e-5, 1e-4, 1.5e-4, 2.5e-4, 5e-4, 1e-3, 2.5e-3, 5e-3, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10)
HORIZONS_S = (1, 2, 3, 4, 5)

Label = str | int
FAMILIES: list["Family"] = []


class Family:
    """A counter. Its label values are all known here, so none can come from a client."""

    width = 1
    end: int

    def __init__(self, name: str, about: str, **labels: Iterable[Label]) -> None:
        self.name, self.about, self.labels = f"tilehalo_{name}", about, list(labels)
        first = FAMILIES[-1].end if FAMILIES else 0
        self.cells = {values: first + i * self.width for i, values in enumerate(product(*labels.values()))}
        self.end = first + len(self.cells) * self.width
        FAMILIES.append(self)

    def collect(self, total: Floats, live: Floats) -> Metric:
        """`total` is the sum of all rows, and `live` has the rows of the workers that are serving."""
        counter = CounterMetricFamily(self.name, self.about, labels=self.labels)
        for values, cell in self.cells.items():
            if total[cell] or self is not REQUESTS or values in ALWAYS_SHOWN:
                counter.add_metric(list(map(str, values)), total[cell])
        return counter


class Gauge(Family):
    """`combine` makes one value of the live workers' values."""

    def __init__(self, name: str, about: str, combine: Callable[[Floats], float]) -> None:
        super().__init__(name, about)
        self._combine = combine

    def collect(self, total: Floats, live: Floats) -> Metric:
        return GaugeMetricFamily(self.name, self.about, float(self._combine(live[:, self.cells[()]])))


def _any_passed(deadlines: Floats) -> bool:
    """A worker writes until when it vouches for a folder, so one that is stuck on it need write nothing."""
    return bool(((deadlines > 0) & (deadlines <= time.monotonic())).any())


class Histogram(Family):
    def __init__(self, name: str, about: str, buckets: Sequence[float], **labels: Iterable[Label]) -> None:
        self.buckets, self.width = buckets, len(buckets) + 2  # the last two are +Inf and the sum
        super().__init__(name, about, **labels)

    def collect(self, total: Floats, live: Floats) -> Metric:
        histogram = HistogramMetricFamily(self.name, self.about, labels=self.labels)
        bounds = [floatToGoString(bound) for bound in (*self.buckets, np.inf)]  # type: ignore[no-untyped-call]
        for values, cell in self.cells.items():
            buckets = list(zip(bounds, total[cell : cell + len(bounds)].cumsum(), strict=True))
            histogram.add_metric(list(map(str, values)), buckets, total[cell + len(bounds)])
        return histogram


REQUESTS = Family("requests", "Requests and stream messages.", route=ROUTES, status=STATUSES)
REQUEST_SECONDS = Histogram("request_seconds", "From a request's last byte to its reply.", SECONDS, route=HOT_ROUTES)
INFERENCE_SECONDS = Histogram("inference_seconds", "The predictor's time for one batch.", SECONDS)
BATCH_SIZE = Histogram("batch_size", "Requests in one batch.", [2**power for power in range(10)])
CONFIDENCE = Histogram("confidence", "The confidence of each prediction.", [0.01, 0.1, 0.25, 0.5, 0.75, 0.9, 0.99, 1])
SHED = Family("shed", "Work refused, by what ran out.", reason=["queue", "memory", "streams"])
STREAMS = Gauge("streams", "Open streams.", np.sum)
RESTARTS = Family("worker_restarts", "Workers that died and were replaced.")
CPU_SECONDS = Family("cpu_seconds", "The workers' CPU time.")
RELOADS = Family("model_reloads", "Each worker's attempts to switch version.", outcome=["ok", "failed"])
MODEL_STALE = Gauge("model_stale", "1 while the store's current version is not served.", _any_passed)
RETRAINING = Gauge("retraining_unfinished", "1 from the start of a retraining job until it ends well.", np.max)
AUDIENCE_LOOKUPS = Family("audience_lookups", "Answers that named a video.", outcome=["hit", "miss", "late"])
AUDIENCE_ERRORS = Family("audience_errors", "Damaged audience files met.")
AUDIENCE_STALE = Gauge("audience_stale", "1 while the audience folder is gone or stuck.", _any_passed)
CAPTURE = {
    name: Family(name, about, reason=reasons) if reasons else Family(name, about)
    for name, (about, reasons) in COUNTERS.items()
}
DRIFT = {
    "live_checks": "Stream predictions compared with what came true.",
    "live_error_degrees": "The sum of their errors.",
    "live_still_error_degrees": "The sum of holding still's errors.",
    "live_alone_error_degrees": "The sum of the errors of the same predictions made without an audience.",
    "live_halo_hits": "Those whose halo held the true view.",
    "live_halo_promised": "The sum of the coverages that they asked for.",
}
"""Counters that are kept for each version, with and without an audience, at each of `HORIZONS_S`."""

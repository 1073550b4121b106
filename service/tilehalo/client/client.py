"""The Python client: the server's answers within a deadline, and its own from the current view when there are none."""

import logging
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, Self

import numpy as np
import orjson
from numpy.typing import ArrayLike

from tilehalo.client.allocate import Allocation, Menu
from tilehalo.client.ring import MARGIN_DEG, ring
from tilehalo.client.spread import spread
from tilehalo.client.transport import ServerError, Transport
from tilehalo.errors import RequestError
from tilehalo.geometry.sphere import Floats
from tilehalo.request.poses import InvalidRows, read_poses
from tilehalo.request.schema import MAX_POSES, PredictRequest, Tiles
from tilehalo.timing import FUTURE, STEP_S

BATCH_NUMBERS = 400_000
"""The most numbers in one batch's requests and replies: well within each of the server's limits."""
BATCH_REQUESTS = 256
POSE_S = STEP_S / 2
"""How far apart poses are left in a history that is too long to send whole."""
HORIZON_S = FUTURE * STEP_S
TO_A_RING = "%s; falling back to a ring"

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Choice:
    """The tiles to fetch in high quality for one segment."""

    source: Literal["server", "ring"]
    tiles: list[int]
    """Likeliest first, numbered row by row from the top left."""
    probability: list[float] | None = None
    """From the server, when `fields` has `tiles`."""
    confidence: float | None = None
    audience: int = 0


@dataclass(frozen=True)
class Plan(Allocation):
    """A quality for each tile of one segment."""

    source: Literal["server", "spread"]
    share: list[float]
    """For each tile, the expected share of the viewport."""


class _Question(NamedTuple):
    body: bytes
    numbers: int
    """At most this many are in it and its reply."""


class Client:
    """Threads may share one. No call takes much longer than `timeout_s`."""

    def __init__(self, url: str, key: str | None = None, *, timeout_s: float = 0.25, margin_deg: float = MARGIN_DEG):
        self._transport = Transport(url, key, timeout_s)
        self._margin_deg = margin_deg

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._transport.close()

    def plan(
        self,
        history: Any,
        tiles: Mapping[str, Any],
        *,
        sizes: ArrayLike,
        budget_bytes: float,
        utility: ArrayLike | None = None,
        held: Sequence[int | None] | None = None,
        **options: Any,
    ) -> Plan:
        """The qualities for the segment that begins `tiles["start_s"]` from now. Only a bad request raises."""
        window, middle_s = _window(tiles)
        question = _question({**options, "history": history, "tiles": window, "fields": ["tiles.share"]})
        request, grid = _checked(question)
        menu = Menu(grid.layout.tiles, sizes, budget_bytes, utility, held)
        if share := self._share(question, grid):
            return Plan(**vars(menu.choose(share)), source="server", share=share)
        share = spread(_view(request), middle_s, grid).tolist()
        return Plan(**vars(menu.choose(share)), source="spread", share=share)

    def predict(self, history: Any, **options: Any) -> dict[str, Any]:
        """The reply of `POST /predict`, with no fallback: raises `RequestError` or `ServerError`."""
        return self._transport.post("predict", _question({"history": history, **options}).body)

    def predict_many(self, requests: Iterable[Mapping[str, Any]]) -> Iterator[dict[str, Any]]:
        """The same for whole `/predict` requests, in batches. The timeout holds for each batch."""
        for batch in _batches(requests):
            yield from map(self._transport.accept, self._ask(batch))

    def tiles(self, history: Any, tiles: Mapping[str, Any], **options: Any) -> Choice:
        """The tiles of the segment that begins `tiles["start_s"]` from now. Only a bad request raises."""
        return next(self.tiles_many([{"history": history, "tiles": tiles, **options}]))

    def tiles_many(self, requests: Iterable[Mapping[str, Any]]) -> Iterator[Choice]:
        """The same for whole `/predict` requests, in batches. The timeout holds for each batch."""
        for batch in _batches(map(_for_halo, requests)):
            checked = [_checked(question) for question in batch]
            for (request, grid), result in zip(checked, self._results(batch), strict=True):
                yield self._choice(result) or self._ring(request, grid)

    def _share(self, question: _Question, grid: Tiles) -> list[float] | None:
        if self._transport.resting:
            return None
        try:
            match self._transport.post("predict", question.body):
                case {"tiles": [{"share": list(share)}, *_]} if len(share) == grid.layout.tiles:
                    return share
            raise self._transport.failure("gave no shares; is it a tilehalo server?")
        except ServerError as error:
            log.warning("%s; planning from the current view", error)
            return None

    def _results(self, batch: list[_Question]) -> list[Any]:
        try:
            if not self._transport.resting:
                return self._ask(batch)
        except ServerError as error:
            log.warning(TO_A_RING, error)
        return [None] * len(batch)

    def _choice(self, result: Any) -> Choice | None:
        if result is None:
            return None
        try:
            match reply := self._transport.accept(result):
                case {"tiles": [{"halo": halo} as first, *_]}:
                    confidence, audience = reply.get("confidence"), reply.get("audience", 0)
                    return Choice("server", halo, first.get("probability"), confidence, audience)
            raise self._transport.failure("gave no tiles; is it a tilehalo server?")
        except ServerError as error:
            log.warning(TO_A_RING, error)
            return None

    def _ring(self, request: PredictRequest, grid: Tiles) -> Choice:
        near = ring(_view(request), grid.columns, grid.rows, grid.fov_deg, self._margin_deg, grid.projection)
        return Choice("ring", near)

    def _ask(self, batch: list[_Question]) -> list[Any]:
        match self._transport.post("predict/batch", b'{"requests":[%b]}' % b",".join(body for body, _ in batch)):
            case {"results": list(results)} if len(results) == len(batch):
                return results
        raise self._transport.failure("did not answer each request; is it a tilehalo server?")


def _window(tiles: Mapping[str, Any]) -> tuple[dict[str, Any], float]:
    """The part of a segment that the server can answer, or its last step; and the time to the segment's middle."""
    start_s, segment_s = tiles.get("start_s", 0.0), tiles.get("segment_s", 1.0)
    if not all(
        isinstance(time_s, int | float | np.number) and math.isfinite(time_s) for time_s in (start_s, segment_s)
    ):
        raise RequestError.at("tiles", cause="start_s and segment_s must be numbers of seconds")
    if segment_s <= 0:
        raise RequestError.at("tiles", "segment_s", cause="it must be above 0")
    from_s, to_s = max(float(start_s), 0), max(float(start_s + segment_s), 0)
    asked = {"start_s": min(from_s, HORIZON_S - STEP_S), "segment_s": min(max(to_s - from_s, STEP_S), HORIZON_S)}
    return {**tiles, **asked, "segments": 1}, (from_s + to_s) / 2


def _for_halo(request: Mapping[str, Any]) -> dict[str, Any]:
    tiles, fields = request.get("tiles"), request.get("fields", ["tiles.halo", "confidence", "audience"])
    if not isinstance(tiles, Mapping) or not {"tiles", "tiles.halo"} & {*(fields or ["tiles"])}:
        raise RequestError.at("tiles", cause="give a grid, and leave tiles or tiles.halo among the fields")
    return {**request, "tiles": {**tiles, "segments": 1}, "fields": fields}


def _checked(question: _Question) -> tuple[PredictRequest, Tiles]:
    """Checked here, so that a bad request is refused whether or not the server is there."""
    request = PredictRequest.from_json(question.body)
    assert request.tiles is not None
    return request, request.tiles


def _view(request: PredictRequest) -> Floats:
    """The last pose in the picture's frame, read and checked by the server's own rules."""
    try:
        view_deg: Floats = read_poses([request], [None], request.format).angles_deg[-1]
    except InvalidRows as invalid:
        raise invalid.errors[0] from None
    return view_deg


def _batches(requests: Iterable[Mapping[str, Any]]) -> Iterator[list[_Question]]:
    batch: list[_Question] = []
    numbers = 0
    for question in map(_question, requests):
        if batch and (len(batch) == BATCH_REQUESTS or numbers + question.numbers > BATCH_NUMBERS):
            yield batch
            batch, numbers = [], 0
        batch.append(question)
        numbers += question.numbers
    if batch:
        yield batch


def _question(request: Mapping[str, Any]) -> _Question:
    try:
        request = {**request, **_thinned(request.get("history", []), request.get("times_s"))}
        body = orjson.dumps(request, default=lambda array: array.tolist(), option=orjson.OPT_SERIALIZE_NUMPY)
        numbers = 5 * len(request["history"]) + 4 * FUTURE * (request.get("samples") or 1)
    except (TypeError, ValueError):
        raise RequestError.at(
            cause="history must be a list, and a request holds only numbers, text and lists"
        ) from None
    if request.get("tiles") is not None:
        grid = Tiles.from_json(orjson.dumps(request["tiles"], option=orjson.OPT_SERIALIZE_NUMPY))
        numbers += 3 * grid.layout.tiles * len(grid.spans)
    return _Question(body, numbers)


def _thinned(history: Any, times_s: Any) -> dict[str, Any]:
    """A whole viewing at any rate, within what one request may hold: thinned, and then cut to its newest poses."""
    if len(history) <= MAX_POSES or (times_s is not None and len(times_s) != len(history)):
        return {"history": history}
    if times_s is None:
        return {"history": history[-MAX_POSES:]}
    times = np.asarray(times_s, float)
    kept = np.flatnonzero(np.diff((times[-1] - times) // POSE_S, append=np.inf))[-MAX_POSES:]
    return {"history": [history[pose] for pose in kept], "times_s": times[kept]}

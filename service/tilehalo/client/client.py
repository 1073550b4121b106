"""The Python client: the server's answers within a deadline, and a ring around the view when there are none."""

import logging
import time
from collections.abc import Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any, Literal, Self

import httpx
import orjson

from tilehalo.client.ring import MARGIN_DEG, ring
from tilehalo.errors import RequestError, TilehaloError
from tilehalo.request.history import read_histories
from tilehalo.request.poses import Refusals
from tilehalo.request.schema import PredictRequest, Tiles
from tilehalo.timing import FUTURE

RETRY_S = 1.0
"""How long a server that failed is left alone, unless it says otherwise."""
BATCH_NUMBERS = 400_000
"""The most numbers in one batch's requests and replies: well within each of the server's limits."""
BATCH_REQUESTS = 256

log = logging.getLogger(__name__)


class ServerError(TilehaloError):
    """The server is late, away or overloaded, or refuses the key."""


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


class Client:
    """Threads may share one. No call takes much longer than `timeout_s`."""

    def __init__(self, url: str, key: str | None = None, *, timeout_s: float = 0.25, margin_deg: float = MARGIN_DEG):
        headers = {b"content-type": b"application/json"} | ({b"authorization": f"Bearer {key}".encode()} if key else {})
        try:
            self._http = httpx.Client(base_url=url, headers=headers, timeout=timeout_s)
        except httpx.InvalidURL as error:
            raise TilehaloError(f"{url!r} is not a URL: {error}") from None
        if self._http.base_url.scheme not in ("http", "https"):
            raise TilehaloError(f"{url!r} must begin with http:// or https://")
        # httpx times each read on its own, and name look-ups not at all; a thread bounds the whole call.
        self._threads = ThreadPoolExecutor(32, "tilehalo-client")
        self._timeout_s = timeout_s
        self._margin_deg = margin_deg
        self._retry_at = 0.0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._threads.shutdown(cancel_futures=True)
        self._http.close()

    def predict(self, history: Any, **options: Any) -> dict[str, Any]:
        """The reply of `POST /predict`, with no fallback: raises `RequestError` or `ServerError`."""
        return self._post("predict", _encode({"history": history, **options}))

    def tiles(self, history: Any, tiles: Mapping[str, Any], **options: Any) -> Choice:
        """The tiles of the segment that begins `tiles["start_s"]` from now. Only a bad request raises."""
        return next(self.tiles_many([{"history": history, "tiles": tiles, **options}]))

    def tiles_many(self, requests: Iterable[Mapping[str, Any]]) -> Iterator[Choice]:
        """The same for whole `/predict` requests, in batches. The timeout holds for each batch."""
        batch: list[tuple[bytes, PredictRequest, Tiles]] = []
        numbers = 0
        for raw in requests:
            body = _encode({"fields": ["tiles.halo", "confidence", "audience"], **raw})
            # Checked here, so that a bad request is refused whether or not the server is there.
            request = PredictRequest.from_json(body)
            if request.tiles is None or not {"tiles", "tiles.halo"} & {*(request.fields or ["tiles"])}:
                raise RequestError.at("tiles", cause="give a grid, and leave tiles or tiles.halo among the fields")
            size = 5 * len(request.history) + FUTURE * request.tiles.columns * request.tiles.rows
            if len(batch) == BATCH_REQUESTS or numbers + size > BATCH_NUMBERS:
                yield from self._choose(batch)
                batch, numbers = [], 0
            batch.append((body, request, request.tiles))
            numbers += size
        if batch:
            yield from self._choose(batch)

    def _choose(self, batch: list[tuple[bytes, PredictRequest, Tiles]]) -> list[Choice]:
        if time.monotonic() >= self._retry_at:
            try:
                results = self._post("predict/batch", b'{"requests":[%b]}' % b",".join(body for body, _, _ in batch))
                return [_choice(reply) for reply in results["results"]]
            except ServerError as error:
                self._retry_at = max(self._retry_at, time.monotonic() + RETRY_S)
                log.warning("%s; falling back to a ring", error)
        return [self._fall_back(request, grid) for _, request, grid in batch]

    def _fall_back(self, request: PredictRequest, grid: Tiles) -> Choice:
        try:
            view_deg = read_histories([request], [None], request.format).angles_deg[0, -1]
        except Refusals as refusals:
            raise refusals.errors[0] from None
        return Choice("ring", ring(view_deg, grid.columns, grid.rows, grid.fov_deg, self._margin_deg))

    def _post(self, route: str, body: bytes) -> dict[str, Any]:
        server = self._http.base_url.netloc.decode()
        call = self._threads.submit(self._http.post, route, content=body)
        try:
            response = call.result(self._timeout_s)
        except (TimeoutError, httpx.TimeoutException):
            call.cancel()
            raise ServerError(f"{server} did not answer within {self._timeout_s:g} s") from None
        except httpx.HTTPError as error:
            raise ServerError(f"cannot reach {server}: {error}") from None
        if (wait_s := response.headers.get("retry-after", "")).isdecimal():
            self._retry_at = time.monotonic() + int(wait_s)
        if response.status_code not in (200, 422):
            hint = "; check the API key" if response.status_code == 401 else ""
            raise ServerError(f"{server} answered {response.status_code} {response.reason_phrase}{hint}")
        try:
            reply: dict[str, Any] = orjson.loads(response.content)
        except orjson.JSONDecodeError:
            raise ServerError(f"{server} did not answer in JSON; is it a tilehalo server?") from None
        if response.status_code == 422:
            raise RequestError(reply["detail"])
        return reply


def _encode(request: Mapping[str, Any]) -> bytes:
    return orjson.dumps(request, default=lambda array: array.tolist())


def _choice(reply: dict[str, Any]) -> Choice:
    if "detail" in reply:
        raise RequestError(reply["detail"])
    first = reply["tiles"][0]
    return Choice("server", first["halo"], first.get("probability"), reply.get("confidence"), reply.get("audience", 0))

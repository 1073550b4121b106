"""The one predictor behind every door: POST, batch, stream, the command line and Python."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from itertools import count, repeat
from pathlib import Path
from typing import Any

import numpy as np
import orjson

from tilehalo.errors import RequestError
from tilehalo.geometry.sphere import Floats
from tilehalo.inference import segments
from tilehalo.inference.forecast import Forecast
from tilehalo.inference.graphs import Device
from tilehalo.inference.looks import look_up, no_looks
from tilehalo.inference.model import CHUNK, Model
from tilehalo.inference.replies import Reply, write_replies
from tilehalo.request.history import NEW_STREAM, Kept, read_histories
from tilehalo.request.poses import InvalidRows
from tilehalo.request.schema import PredictRequest
from tilehalo.store.audiences import Audiences, key_of, tick_of
from tilehalo.store.blocks import Looks, viewer_hash
from tilehalo.store.bundle import SHIPPED, Bundle

_NO_STREAM = NEW_STREAM, b""


@dataclass(slots=True)
class Answer:
    reply: Reply
    confidence: float
    forecast: Forecast
    row: int
    kept: Kept
    """For a stream: what to pass with its next message."""
    new: bytes
    """For a stream: this message's poses, which `to_poses` reads."""

    def path(self) -> tuple[Floats, Floats]:
        """The positions in the picture's frame, and the halo, whichever fields were asked for."""
        return self.forecast.positions_deg[self.row].copy(), self.forecast.halo_deg[self.row].copy()


class Predictor:
    """Answers requests in this process, exactly as the server does.

    `bundle` is a bundle's folder, or None for the one that ships. `audience` is a folder that
    `tilehalo-train audience` wrote.
    """

    def __init__(
        self,
        bundle: Path | str | None = None,
        *,
        version: str | None = None,
        audience: Audiences | Path | str | None = None,
        device: Device = "cpu",
    ) -> None:
        opened = Bundle.read(SHIPPED if bundle is None else bundle)
        self.manifest = opened.manifest
        self.version = version or self.manifest.name
        self.model = Model.load(opened, device)
        self.audiences = Audiences(audience) if isinstance(audience, Path | str) else audience
        if not self.manifest.uses_audience:
            self.audiences = None

    def predict(self, history: Any, **options: Any) -> dict[str, Any]:
        """The reply to one request, whose fields are the arguments. Raises `RequestError`."""
        (answer,) = self.answer([_request({"history": history, **options})])
        if isinstance(answer, RequestError):
            raise answer
        return _plain(answer.reply)

    def predict_many(self, requests: Sequence[Mapping[str, Any]]) -> list[dict[str, Any]]:
        """The replies in order, computed together. A bad request gets `{"detail": …}` in its place."""
        results: dict[int, dict[str, Any]] = {}
        for first in range(0, len(requests), CHUNK):
            valid = {}
            for i, fields in enumerate(requests[first : first + CHUNK], first):
                try:
                    valid[i] = _request(fields)
                except RequestError as error:
                    results[i] = {"detail": error.detail}
            for i, answer in zip(valid, self.answer(list(valid.values())), strict=True):
                results[i] = {"detail": answer.detail} if isinstance(answer, RequestError) else _plain(answer.reply)
        return [results[i] for i in range(len(requests))]

    def tile_preparation(self, request: PredictRequest) -> Callable[[], object] | None:
        """Slow arithmetic that `answer` would otherwise do itself, for a server to run in a thread first."""
        return segments.preparation(request)

    def answer(
        self, requests: Sequence[PredictRequest], kept: Sequence[Kept | None] | None = None
    ) -> list[Answer | RequestError]:
        """Answer a batch. `kept` holds, for each message of a stream, what the one before it left."""
        by_format = defaultdict(list)
        for i, request in enumerate(requests):
            by_format[request.format].append(i)
        results: dict[int, Answer | RequestError] = {}
        pending = [rows[first : first + CHUNK] for rows in by_format.values() for first in range(0, len(rows), CHUNK)]
        while pending:
            rows = pending.pop()
            try:
                answers = self._answer_alike([requests[i] for i in rows], [kept[i] if kept else None for i in rows])
                results.update(zip(rows, answers, strict=True))
            except InvalidRows as invalid:
                results.update((rows[row], error) for row, error in invalid.errors.items())
                if rest := [i for i in rows if i not in results]:
                    pending.append(rest)
        return [results[i] for i in range(len(requests))]

    def _answer_alike(self, requests: list[PredictRequest], kept: list[Kept | None]) -> list[Answer]:
        past, streams = read_histories(requests, kept, requests[0].format)
        coverage = np.array([request.coverage for request in requests], np.float32)
        forecast = self.model.forecast(past, coverage, *self._looks(requests))
        replies = write_replies(self.model, self.version, requests, forecast)
        after, new = zip(*(streams or [_NO_STREAM] * len(requests)), strict=True)
        return list(map(Answer, replies, forecast.confidence.tolist(), repeat(forecast), count(), after, new))

    def _looks(self, requests: list[PredictRequest]) -> tuple[list[int], Looks | None]:
        if self.audiences is None:
            return [], None
        found = [
            (row, video, block)
            for row, request in enumerate(requests)
            if (video := request.video) and (block := self.audiences.block(key_of(video)))
        ]
        looks = no_looks(len(found), max((len(block.viewers) for *_, block in found), default=0))
        for out, (row, video, block) in zip(looks, found, strict=True):
            viewer = requests[row].viewer
            look_up(block, tick_of(video), video.rate, None if viewer is None else viewer_hash(viewer), out)
        return [row for row, *_ in found], looks


def _as_builtin(value: Any) -> Any:
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    raise TypeError


def _request(fields: Mapping[str, Any]) -> PredictRequest:
    """Through JSON, so that tuples and NumPy values are taken, and the rules are the server's to the letter."""
    try:
        return PredictRequest.from_json(orjson.dumps(fields, default=_as_builtin))
    except orjson.JSONEncodeError as error:
        raise RequestError.at(cause=str(error)) from None


def _plain(reply: Reply) -> dict[str, Any]:
    """Through JSON, so that each float32 becomes the same short decimal that a client reads."""
    plain: dict[str, Any] = orjson.loads(orjson.dumps(reply, option=orjson.OPT_SERIALIZE_NUMPY))
    return plain

"""A batch call. Each of its requests is treated like one sent alone."""

from tilehalo.engine.batcher import Batcher
from tilehalo.engine.jobs import Job, Outcome
from tilehalo.errors import Failed, Overloaded, RequestError, TilehaloError
from tilehalo.inference.predictor import Answer
from tilehalo.request.messages import MAX_REQUEST_BYTES, split_batch
from tilehalo.request.schema import PredictRequest

MAX_PROBABILITIES = 2_000_000
MAX_REPLY_BYTES = 64 << 20
TOO_MUCH = f"one call returns at most {MAX_PROBABILITIES:,} tile probabilities and {MAX_REPLY_BYTES >> 20} MiB"


class Call:
    probabilities = reply_bytes = 0
    failed = False  # the server failed on one of the requests
    refused: TilehaloError | None = None

    async def answer(self, body: bytes, batcher: Batcher) -> Outcome:
        try:
            items = [Item(text, self) for text in split_batch(body)]
        except RequestError as error:
            return error
        batcher.submit(*items)
        results = []
        for item in items:
            if self.refused:
                item.outcome.cancel()  # so that it is not run
            else:
                results.append(result if isinstance(result := await item.outcome, bytes) else result.as_json())
        return self.refused or b'{"results":[%b]}' % b",".join(results)


class Item(Job):
    def __init__(self, text: bytes, call: Call) -> None:
        super().__init__(text)
        self._call = call

    def read(self) -> PredictRequest:
        if len(self.body) > MAX_REQUEST_BYTES:
            raise RequestError.at(cause=f"one request takes at most {MAX_REQUEST_BYTES >> 20} MiB")
        return super().read()

    def finish(self, request: PredictRequest, answer: Answer) -> None:
        if (tiles := request.tiles) and (request.fields is None or "tiles" in request.fields):
            self._call.probabilities += tiles.layout.tiles * len(tiles.spans)
        super().finish(request, answer)

    def end(self, outcome: Outcome) -> None:
        call = self._call
        call.reply_bytes += len(outcome) if isinstance(outcome, bytes) else 0
        call.failed |= isinstance(outcome, Failed)
        if isinstance(outcome, Overloaded):
            call.refused = outcome
        elif call.probabilities > MAX_PROBABILITIES or call.reply_bytes > MAX_REPLY_BYTES:
            call.refused = RequestError.at("requests", cause=f"{TOO_MUCH}: split it, or ask for less")
        super().end(call.refused or outcome)

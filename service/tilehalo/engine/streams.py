"""A stream's state: the server keeps a viewer's poses, and each message brings only the new ones."""

from tilehalo.engine.drift import Promise
from tilehalo.engine.jobs import Clock, Job
from tilehalo.engine.reloader import Reloader
from tilehalo.inference.predictor import Answer
from tilehalo.request.history import NEW_STREAM, Kept, to_poses
from tilehalo.request.messages import StreamMessage
from tilehalo.request.schema import PredictRequest
from tilehalo.store.playback import Tap

SAMPLES_PER_S = 20
"""Plenty for a mean over minutes."""
BURST_S = 0.25


class Sampler:
    """Picks the predictions that drift follows."""

    def __init__(self, model: Reloader, clock: Clock) -> None:
        self._model, self._clock, self._next_at = model, clock, float("-inf")

    def sample(self, message: StreamMessage, before: Kept | None, answer: Answer) -> Promise | None:
        if (now := self._clock()) < self._next_at:
            return None
        self._next_at = max(self._next_at, now - BURST_S) + 1 / SAMPLES_PER_S
        alone, informed = answer, int(answer.forecast.audience[answer.row] > 0)
        if informed:
            bare = message.model_copy(update={"video": None, "tiles": None, "samples": 0, "fields": ["step_s"]})
            (again,) = self._model.predictor.answer([bare], [before])
            alone = again if isinstance(again, Answer) else answer
        return Promise(answer, alone, message.coverage, self._model.drift[informed])


class Stream:
    """It takes one message at a time. `tap` stores its poses, if anything does."""

    def __init__(self, sampler: Sampler, tap: Tap | None) -> None:
        self.sampler, self.tap, self.kept = sampler, tap, NEW_STREAM
        self.promise: Promise | None = None

    def close(self) -> None:
        if self.tap:
            self.tap.close()


class Message(Job):
    def __init__(self, body: bytes, stream: Stream) -> None:
        super().__init__(body)
        self.stream = stream

    def read(self) -> StreamMessage:
        message = StreamMessage.from_json(self.body)
        self.kept = NEW_STREAM if message.reset else self.stream.kept
        if self.stream.tap and message.viewer is None:  # so that it is never in its own audience
            message.viewer = self.stream.tap.viewer
        return message

    def finish(self, request: PredictRequest, answer: Answer) -> None:
        assert isinstance(request, StreamMessage)
        stream = self.stream
        if stream.promise is None or request.reset or not stream.promise.score(to_poses(answer.kept.poses)):
            stream.promise = stream.sampler.sample(request, self.kept, answer)
        if stream.tap:
            stream.tap.add(request, to_poses(answer.new), request.reset)
        stream.kept = answer.kept
        super().finish(request, answer)

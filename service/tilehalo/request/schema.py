"""The request and the reply: one definition for every door and for OpenAPI."""

import struct
from contextlib import suppress
from functools import lru_cache, reduce
from operator import iadd
from typing import Annotated, Any, Literal, NamedTuple, Self

import orjson
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidateAs, ValidationError, model_validator

from tilehalo.errors import RequestError
from tilehalo.geometry.projections import Layout, Projection
from tilehalo.geometry.tiles import Span, segments

MAX_POSES = 4096
MAX_SAMPLES = 50
MAX_VIDEO_ID = 256
MAX_VIEWER = 256
MAX_FACE_CUTS = 16
"""The most columns and rows on each face of a cube."""
MAX_COLONS = 1000
"""Room for every field, and for a video id made of nothing else."""
LONG_BODY_BYTES = range(2 << 10, 256 << 10)
"""Those of long histories, which orjson reads three times as fast as pydantic does."""
MAX_TIME_S = 1e13
"""Above any clock in seconds or milliseconds, and low enough that a float still resolves a step."""

Format = Literal["yaw_pitch", "omaf", "equirect", "webxr", "unity"]
ReplyField = Literal[
    "model",
    "step_s",
    "positions",
    "aleatoric_variance",
    "epistemic_variance",
    "rate",
    "confidence",
    "halo_deg",
    "tiles",
    "tiles.halo",
    "tiles.share",
    "audience",
    "trajectories",
    "sample_variance",
]
Pose = Annotated[list[float], Field(min_length=2, max_length=4, fail_fast=True)]
Time = Annotated[float, Field(ge=-MAX_TIME_S, le=MAX_TIME_S)]
ViewDeg = Annotated[float, Field(ge=10, le=170)]
_EACH_POSE = Field(min_length=1, max_length=MAX_POSES, fail_fast=True)


def _packed(numbers: list[float]) -> bytes:
    """As float64, and at once: a batch of long lists would swamp the processor's caches and the garbage collector."""
    return struct.pack(f"{len(numbers)}d", *numbers)


class History(NamedTuple):
    numbers: bytes
    """Of all the poses, end to end."""
    widths: bytes
    """How many numbers each pose has."""

    @classmethod
    def of(cls, poses: list[list[float]]) -> "History":
        return cls(_packed(reduce(iadd, poses, [])), bytes(map(len, poses)))


def _whole(value: Any) -> Any:
    return int(value) if isinstance(value, float) and value.is_integer() else value


WHOLE = BeforeValidator(_whole)
"""For every integer field: JSON has one kind of number, and many languages write 12 as 12.0."""


_layout = lru_cache(maxsize=256)(Layout)
"""Looking one up is quicker than making it, and each request needs its own several times."""


class Strict(BaseModel):
    """Refuses unknown fields, so that a misspelt option is never ignored."""

    model_config = ConfigDict(extra="forbid", strict=True, allow_inf_nan=False)

    @classmethod
    def from_json(cls, body: bytes) -> Self:
        # Each unknown field makes an error, and a body of nothing else would hold up other requests for 0.1 s.
        if len(body) > 16 * MAX_COLONS and body.count(b":") > MAX_COLONS:
            raise RequestError.at(cause="there are far more fields than a request has")
        if len(body) in LONG_BODY_BYTES:
            # On a fault pydantic reads it after all, since it names the place, and in JSON's terms.
            with suppress(orjson.JSONDecodeError, RequestError):
                return cls.from_python(orjson.loads(body))
        try:
            request: Self = cls.__pydantic_validator__.validate_json(body)
        except ValidationError as error:
            raise RequestError.of(error) from None
        return request

    @classmethod
    def from_python(cls, value: Any) -> Self:
        try:
            request: Self = cls.__pydantic_validator__.validate_python(value)
        except ValidationError as error:
            raise RequestError.of(error) from None
        return request


class Tiles(Strict):
    """A grid over the whole sphere, a level viewport, and how the next 5 s are cut into segments."""

    columns: Annotated[int, Field(ge=1, le=64), WHOLE]
    rows: Annotated[int, Field(ge=1, le=32), WHOLE]
    projection: Projection = Field(
        "equirect",
        description=f"With `cubemap` or `eac`, `columns` and `rows` cut each face, and are at most {MAX_FACE_CUTS}. "
        "Faces come in the order right, left, up, down, front, back.",
    )
    fov_deg: list[ViewDeg] = Field(
        default_factory=lambda: [100.0, 90.0],
        min_length=2,
        max_length=2,
        description="The viewport's width and height; 100 by 90 unless given.",
    )
    segment_s: float = Field(1.0, ge=0.2, le=5)
    start_s: float = Field(0.0, ge=0, lt=5, description="How long from now the first segment begins.")
    segments: Annotated[int, Field(ge=1), WHOLE] | None = Field(
        None, description="The most segments to answer; all, to 5 s, unless given."
    )

    @model_validator(mode="after")
    def _fits_a_face(self) -> Self:
        if self.projection != "equirect" and max(self.columns, self.rows) > MAX_FACE_CUTS:
            raise ValueError(f"columns and rows cut each face of the cube, and can be at most {MAX_FACE_CUTS}")
        return self

    @property
    def layout(self) -> Layout:
        return _layout(self.columns, self.rows, self.projection)

    @property
    def spans(self) -> tuple[Span, ...]:
        """The segments to answer."""
        return segments(self.segment_s, self.start_s, self.segments)


class Video(Strict):
    """What is playing."""

    id: str = Field(min_length=1, max_length=MAX_VIDEO_ID)
    time_s: Time = Field(description="The video's clock at the last pose.")
    rate: float = Field(1.0, ge=0, le=16, description="How fast it plays; 0 when paused.")


class PredictRequest(Strict):
    """A viewer's recent head poses, and what to say about the next 5 s."""

    history: Annotated[History, ValidateAs(Annotated[list[Pose], _EACH_POSE], History.of)] = Field(
        description="Poses, oldest first. All of them inform the answer."
    )
    times_s: Annotated[bytes, ValidateAs(Annotated[list[Time], _EACH_POSE], _packed)] | None = Field(
        None, description="Each pose's time in real seconds, from any origin. Without it, poses are 0.2 s apart."
    )
    format: Format = Field("yaw_pitch", description="How a pose is written, here and in the reply.")
    yaw_offset_deg: float = Field(0.0, description="Added to the client's yaw to get the picture's; right is positive.")
    coverage: float = Field(0.9, ge=0.5, le=0.99, description="How often the halo should be right.")
    tiles: Tiles | None = None
    video: Video | None = None
    viewer: str | None = Field(
        None, min_length=1, max_length=MAX_VIEWER, description="The client's own opaque name for this viewer."
    )
    samples: Annotated[int, Field(ge=0, le=MAX_SAMPLES), WHOLE] = Field(
        0, description="How many alternative futures to give as `trajectories`."
    )
    fields: Annotated[list[ReplyField], Field(min_length=1, max_length=32, fail_fast=True)] | None = Field(
        None,
        description="The reply fields wanted; all but `tiles.share` unless given. "
        "`tiles` gives each segment its `probability` and `halo`, `tiles.halo` the halo, `tiles.share` its `share`.",
    )


class Rate(BaseModel):
    """log e(z|x) − log m(z) of each latent, in nats: high for motion unlike the training data."""

    h: float
    c: float


class Segment(BaseModel):
    """The tiles for the steps with start < t ≤ end."""

    start_s: float
    end_s: float
    probability: list[float] | None = Field(
        None, description="For each tile, row by row from the top left, the chance that it is in view at some step."
    )
    share: list[float] | None = Field(
        None, description="For each tile, the expected share of the viewport's pixels that fall in it. They sum to 1."
    )
    halo: list[int] | None = Field(None, description="The tiles to fetch, likeliest first.")
    partial: bool = Field(False, description="Present when the segment ran past 5 s and was cut there.")


class PredictReply(BaseModel):
    """The next 25 steps. A field is left out when `fields` does not name it."""

    model: str | None = Field(None, description="The version that answered.")
    step_s: float | None = None
    positions: list[list[float]] | None = Field(None, description="25 poses in the request's format and frame.")
    aleatoric_variance: list[float] | None = Field(None, description="deg²: how unpredictable this viewer is.")
    epistemic_variance: list[float] | None = Field(None, description="deg²: what more training data would remove.")
    rate: Rate | None = None
    confidence: float | None = Field(None, description="0 to 1. Under 0.5 means motion unlike the training data.")
    halo_deg: list[float] | None = Field(None, description="Radii that hold the true view `coverage` of the time.")
    tiles: list[Segment] | None = None
    audience: int | None = Field(None, description="How many earlier viewers informed the answer.")
    trajectories: list[list[list[float]]] | None = Field(None, description="`samples` paths of 25 poses.")
    sample_variance: list[float] | None = Field(None, description="deg²: the variance over `trajectories`.")

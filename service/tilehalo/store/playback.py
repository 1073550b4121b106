"""A stream's poses on the video's clock: cut wherever playback is not steady, thinned, and gathered for a writer."""

import secrets
import time
from collections.abc import Callable, MutableMapping, Sequence
from dataclasses import dataclass
from threading import Lock
from typing import NamedTuple, Protocol

import numpy as np

from tilehalo.geometry.sphere import Floats, Ints
from tilehalo.request.schema import MAX_TIME_S, PredictRequest, Video
from tilehalo.store.blocks import pseudonym, viewer_hash
from tilehalo.timing import MAX_GAP_S

SEEK_S = 0.3
"""A video's clock that strays further than this from steady playback has jumped. Less is the jitter of frames."""
MIN_RATE, MAX_RATE = 0.5, 2.0
"""Outside these rates a viewer is paused or skimming, and their motion says little about the video's clock."""
MOST_HZ = 20
"""Faster poses are thinned. The model reads 5 a second."""
RESENT_S = 6.5
"""A named viewer's first message that resets and is longer than this repeats what an earlier stream sent."""
MAX_PENDING_POSES, MAX_PENDING_STRETCHES = 1_000_000, 100_000
POSE_BYTES = 24
REASONS = NO_VIDEO, RATE, CLOCK = "no_video", "rate", "clock"
"""Why none of a stream was stored: it named no video, was paused or skimming, or its video's clock was never steady."""


class Count(Protocol):
    def __call__(self, name: str, amount: int, /, *labels: str) -> None: ...


class Viewing(NamedTuple):
    """One stream's viewer in one video."""

    video: str
    viewer: int
    opened_s: float
    """When the stream opened, in seconds since 1970."""


@dataclass(eq=False, slots=True, weakref_slot=True)
class Stretch:
    """Steady playback, tied to the stream's clock at one moment."""

    viewing: Viewing
    number: int
    """Random, so that it differs between the streams of one viewer."""
    rate: float
    stream_s: float
    video_s: float
    last_s: float
    """The stream's clock at the last pose so far."""

    def on_video(self, stream_s: float) -> float:
        return self.video_s + (stream_s - self.stream_s) * self.rate


Gathered = dict[Stretch, bytearray]
"""Float64 rows of the stream's time, yaw and pitch."""


class Pending:
    """Poses that the event loop adds and a thread takes. It stays bounded while that thread is stuck."""

    def __init__(self) -> None:
        self.poses = 0
        self._gathered: Gathered = {}
        self._dropped = 0
        self._guard = Lock()

    def add(self, stretch: Stretch, rows: bytes) -> None:
        poses = len(rows) // POSE_BYTES
        with self._guard:
            if self.poses + poses > MAX_PENDING_POSES or len(self._gathered) >= MAX_PENDING_STRETCHES:
                self._dropped += poses
            elif stretch in self._gathered:
                self._gathered[stretch] += rows
                self.poses += poses
            else:
                self._gathered[stretch] = bytearray(rows)
                self.poses += poses

    def take(self) -> tuple[Gathered, int]:
        """What has gathered, and how many poses found no room."""
        with self._guard:
            taken = self._gathered, self._dropped
            self._gathered, self._dropped, self.poses = {}, 0, 0
        return taken


def on_video_clock(gathered: Gathered) -> tuple[Ints, Floats, Floats]:
    """For each pose: the index of its stretch, its time in the video, and its yaw and pitch."""
    owner = np.repeat(np.arange(len(gathered)), [len(rows) // POSE_BYTES for rows in gathered.values()])
    poses = np.frombuffer(b"".join(gathered.values())).reshape(-1, 3)
    rate, stream_s, video_s = np.array([(s.rate, s.stream_s, s.video_s) for s in gathered])[owner].T
    return owner, (video_s + (poses[:, 0] - stream_s) * rate).round(4), poses[:, 1:]


class Tap:
    """One stream's way into the writers. `viewer` is a random name, for a stream that gives none."""

    __slots__ = ("_latest", "_name", "_on_close", "_opened_s", "_pending", "_reason", "_slot", "_stretch", "viewer")

    def __init__(
        self, pending: Sequence[Pending], latest: MutableMapping[int, Stretch], on_close: Callable[[str], None]
    ) -> None:
        """`latest` has the last stretch of each named viewer whom this worker has met lately."""
        self.viewer = pseudonym(secrets.randbits(64))
        self._pending, self._latest, self._on_close = pending, latest, on_close
        self._opened_s = time.time()
        self._name: str | None = None
        self._stretch: Stretch | None = None
        self._slot = 0.0
        self._reason: str | None = ""  # empty before the first message, and None once playback has been steady

    def add(self, request: PredictRequest, poses: Floats, reset: bool) -> None:
        """`poses` are one message's (n, 3) rows of time, yaw and pitch; its `video` is the state at the last."""
        video, stretch, now_s = request.video, self._stretch, poses.item(-3)
        if video is None or not (MIN_RATE <= video.rate <= MAX_RATE and 0 <= video.time_s < MAX_TIME_S / 2):
            self._stretch = None
            self._missed(NO_VIDEO if video is None else RATE if not MIN_RATE <= video.rate <= MAX_RATE else CLOCK)
            return
        if (
            stretch is None
            or reset
            or (stretch.viewing.video, stretch.rate, self._name) != (video.id, video.rate, request.viewer)
            or poses.item(0) - stretch.last_s > MAX_GAP_S
            or abs(stretch.on_video(now_s) - video.time_s) > SEEK_S
        ):
            stretch, poses = self._cut(video, request.viewer, poses, reset)
        else:
            stretch.last_s, self._reason = now_s, None
        if rows := self._thinned(poses):
            for pending in self._pending:
                pending.add(stretch, rows)

    def close(self) -> None:
        if self._reason:
            self._on_close(self._reason)

    def _missed(self, reason: str) -> None:
        if self._reason is not None:
            self._reason = reason

    def _cut(self, video: Video, name: str | None, poses: Floats, reset: bool) -> tuple[Stretch, Floats]:
        """A new stretch, and those of the message's poses that have a known place in it."""
        now_s, named = poses.item(-3), name not in (None, self.viewer)
        viewing = Viewing(video.id, viewer_hash(name or self.viewer), self._opened_s)
        stretch = self._stretch = Stretch(viewing, secrets.randbits(48), video.rate, now_s, video.time_s, now_s)
        since_s = now_s  # playback changed somewhere within this message
        if self._reason == "":  # unless it is the first
            since_s = now_s - video.time_s / video.rate - 1e-6
            if named and reset:
                since_s = max(since_s, self._resent_until(stretch, poses.item(0)))
        after_gaps_s = poses[1:, 0][np.diff(poses[:, 0]) > MAX_GAP_S]  # a gap may have been a pause
        poses = poses[poses[:, 0] >= after_gaps_s.max(initial=since_s)]
        if named:
            self._latest[viewing.viewer] = stretch
        self._name, self._slot = name, -np.inf
        self._missed(CLOCK)
        if len(poses) > 1:
            self._reason = None
        return stretch, poses

    def _resent_until(self, stretch: Stretch, first_s: float) -> float:
        """Where, on the stream's clock, a client that has reconnected stops repeating itself."""
        earlier = self._latest.get(stretch.viewing.viewer)
        if earlier is not None and earlier.viewing.video == stretch.viewing.video:
            ago_s = (stretch.video_s - earlier.on_video(earlier.last_s)) / stretch.rate
            if -SEEK_S <= ago_s <= min(stretch.stream_s - first_s, RESENT_S):
                return stretch.stream_s - max(ago_s, 0) + 1 / MOST_HZ
        return stretch.stream_s if stretch.stream_s - first_s > RESENT_S else first_s

    def _thinned(self, poses: Floats) -> bytes:
        """The first pose of each slot of the stream's clock."""
        firsts = []
        for index, time_s in enumerate(poses[:, 0].tolist()):  # for a message's few poses, quicker than NumPy
            if (slot := (time_s * MOST_HZ + 0.01) // 1) > self._slot:
                self._slot = slot
                firsts.append(index)
        return (poses if len(firsts) == len(poses) else poses[firsts]).tobytes()

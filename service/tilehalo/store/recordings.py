"""Streams kept as pseudonymous traces, in a folder of bounded size."""

import os
import re
import secrets
import time
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from tilehalo.errors import TilehaloError
from tilehalo.geometry.sphere import Floats
from tilehalo.request.schema import Video
from tilehalo.timing import MAX_GAP_S
from tilehalo.traces import write_rows

SEEK_S = 0.3
"""A video's clock that strays further than this from steady playback has jumped. Less is the jitter of frames."""
MIN_RATE, MAX_RATE = 0.5, 2.0
"""Outside these rates a viewer is paused or skimming, and their motion says little about the video's clock."""
MAX_VIDEO_S = 1e7
MAX_PENDING_POSES = 1_000_000
POSE_BYTES = 24
MIN_FILE_BYTES = 16 << 10
"""What a small file counts as, so that the limit bounds the number of files too."""
OWN_FILE = re.compile(r"recording-\d{8}T\d{6}Z-[0-9a-f]{12}\.parquet")


@dataclass(frozen=True, slots=True)
class Stretch:
    """One viewer's steady playback of one video, tied to the stream's clock at one moment."""

    video: str
    viewer: str
    number: int
    rate: float
    stream_s: float
    video_s: float


Pending = dict[Stretch, bytearray]
"""Float64 rows of the stream's time, yaw and pitch."""


class Recorder:
    """Gathers poses in memory. `take` hands them over, and `write` is meant for a thread."""

    def __init__(self, directory: Path, limit_bytes: int) -> None:
        directory.mkdir(mode=0o750, parents=True, exist_ok=True)
        if not os.access(directory, os.W_OK | os.X_OK):
            raise TilehaloError(f"{directory}: cannot record into a folder that is not writable")
        # A first write loads pyarrow and what it finds installed, which takes a second that replies must not wait for.
        zero = np.zeros(1)
        with TemporaryDirectory(prefix=".", dir=directory) as trial:
            write_rows(Path(trial) / ".trial.parquet", ["video"], ["viewer"], zero, zero, zero, [0])
        self.directory = directory
        self.limit_bytes = limit_bytes
        self.pending_poses = 0
        self._pending: Pending = {}
        self._dropped = 0
        self._unchecked_bytes = limit_bytes

    def add(self, stretch: Stretch, poses: Floats) -> None:
        if self.pending_poses + len(poses) > MAX_PENDING_POSES:
            self._dropped += len(poses)
            return
        self._pending.setdefault(stretch, bytearray()).extend(poses.tobytes())
        self.pending_poses += len(poses)

    def take(self) -> tuple[Pending, int]:
        """What has gathered, and how many poses found no room."""
        taken = self._pending, self._dropped
        self._pending, self._dropped, self.pending_poses = {}, 0, 0
        return taken

    def write(self, pending: Pending) -> None:
        """Add one whole file, then delete the oldest recordings that are over the limit."""
        stretches = list(pending)
        owner = np.repeat(np.arange(len(stretches)), [len(rows) // POSE_BYTES for rows in pending.values()])
        stream_s, yaw_deg, pitch_deg = np.frombuffer(b"".join(pending.values())).reshape(-1, 3).T
        rate, tied_stream_s, tied_video_s = np.array([(s.rate, s.stream_s, s.video_s) for s in stretches])[owner].T
        video, viewer, number = np.array([(s.video, s.viewer, s.number) for s in stretches], object)[owner].T
        time_s = (tied_video_s + (stream_s - tied_stream_s) * rate).round(4)
        moment = time.strftime("%Y%m%dT%H%M%SZ", time.gmtime())
        # The names sort by time, which is the order in which readers join a stretch that spans files.
        path = self.directory / f"recording-{moment}-{time.time_ns() % 10**9:08x}{secrets.token_hex(2)}.parquet"
        write_rows(path, video.tolist(), viewer.tolist(), time_s, yaw_deg, pitch_deg, number.tolist())
        self._unchecked_bytes += max(path.stat().st_size, MIN_FILE_BYTES)
        if self._unchecked_bytes > self.limit_bytes / 100:  # listing a full folder is too slow to do for every file
            self._unchecked_bytes = 0
            self._trim()

    def _trim(self) -> None:
        room = self.limit_bytes * 0.99
        for path in sorted((p for p in self.directory.iterdir() if OWN_FILE.fullmatch(p.name)), reverse=True):
            try:
                room -= max(path.stat().st_size, MIN_FILE_BYTES)
                if room < 0:
                    path.unlink()
            except FileNotFoundError:  # another worker is trimming too
                continue


class Recording:
    """One stream's poses, cut wherever playback is not steady. The pseudonym is random and lasts for the stream."""

    __slots__ = ("_last_s", "_messages", "_recorder", "_stretch", "_viewer")

    def __init__(self, recorder: Recorder) -> None:
        self._recorder = recorder
        self._viewer = secrets.token_hex(8)
        self._stretch: Stretch | None = None
        self._messages = 0
        self._last_s = 0.0

    def add(self, video: Video | None, poses: Floats, reset: bool) -> None:
        """`poses` are one message's (n, 3) rows of time, yaw and pitch; `video` is the player's state at the last."""
        self._messages += 1
        if video is None or not (MIN_RATE <= video.rate <= MAX_RATE and 0 <= video.time_s < MAX_VIDEO_S):
            self._stretch = None
            return
        now_s, before_s = float(poses[-1, 0]), self._last_s
        self._last_s = now_s
        stretch = self._stretch
        if (
            stretch is None
            or reset
            or (stretch.video, stretch.rate) != (video.id, video.rate)
            or poses[0, 0] - before_s > MAX_GAP_S
            or abs(stretch.video_s + (now_s - stretch.stream_s) * stretch.rate - video.time_s) > SEEK_S
        ):
            stretch = self._stretch = Stretch(video.id, self._viewer, self._messages, video.rate, now_s, video.time_s)
            # Playback changed somewhere within this message, so only its last pose has a known place in the video.
            since_s = now_s if self._messages > 1 else now_s - video.time_s / video.rate - 1e-6
            after_gaps_s = poses[1:, 0][np.diff(poses[:, 0]) > MAX_GAP_S]  # a gap may have been a pause
            poses = poses[poses[:, 0] >= after_gaps_s.max(initial=since_s)]
        self._recorder.add(stretch, poses)

"""A crowd of made-up viewers who, like real ones, mostly look at the same few things in a video."""

import numpy as np

from tilehalo.errors import TraceError
from tilehalo.geometry.sphere import Floats, wrap_deg
from tilehalo.timing import STEP_S
from tilehalo.traces import Trace
from tilehalo.traces.rows import MAX_SPAN_S
from tilehalo_training.data.splits import assign_splits

MAX_SAMPLES = 100_000_000
MAX_TRACES = 2_000_000
POINTS = 3
"""Points of interest in a video."""


def viewers(videos: int = 12, viewers: int = 24, seconds: float = 60, seed: int = 0) -> list[Trace]:
    """One trace for each viewer in each video, in the four splits."""
    if min(videos, viewers) < 1 or not STEP_S <= seconds <= MAX_SPAN_S:
        raise TraceError(f"give at least 1 video and 1 viewer, and {STEP_S} to {MAX_SPAN_S} seconds")
    steps = round(seconds / STEP_S)
    if videos * viewers > MAX_TRACES or videos * viewers * steps > MAX_SAMPLES:
        raise TraceError(f"that is over {MAX_TRACES:,} traces or {MAX_SAMPLES:,} samples; ask for fewer")
    angles_deg = _watch(np.random.default_rng(seed), videos, viewers, steps)
    traces = [
        Trace("viewers", f"video-{video}", f"viewer-{viewer}", None, 0, angles_deg[video, viewer])
        for video, viewer in np.ndindex(videos, viewers)
    ]
    return assign_splits(traces, seed=seed)


def _watch(rng: np.random.Generator, videos: int, viewers: int, steps: int) -> Floats:
    """(videos, viewers, steps, 2). Each head is a damped spring, pulled to a target that changes now and then."""
    # The points sway about their homes, and take turns at being the main event. (videos, POINTS, 2 or 1)
    home = rng.uniform((-180, -20), (180, 20), (videos, POINTS, 2))
    sway = rng.uniform(0, (60, 12), (videos, POINTS, 2))
    period_s = rng.uniform(20, 60, (videos, POINTS, 3))
    phase = rng.uniform(0, 2 * np.pi, (videos, POINTS, 3))

    # Each viewer keeps a temperament from one video to the next.
    dwell_s = rng.lognormal(np.log(4), 0.5, viewers)
    curiosity = rng.uniform(0.1, 0.4, viewers)
    pull = rng.uniform(0.15, 0.35, (viewers, 1))

    head: Floats = rng.normal(0, (30, 5), (videos, viewers, 2))
    velocity, aside = np.zeros_like(head), np.zeros_like(head)
    followed = np.zeros((videos, viewers), np.int64)
    angles_deg = np.empty((videos, viewers, steps, 2), np.float32)
    for step in range(steps):
        wave = np.sin(2 * np.pi * step * STEP_S / period_s + phase)
        points = home + sway * wave[..., :2]

        video, viewer = np.nonzero(rng.random((videos, viewers)) < (STEP_S / dwell_s if step else 1))
        # Gumbel noise makes the argmax a draw in proportion to exp(appeal).
        followed[video, viewer] = np.argmax(2 * wave[video, :, 2] + rng.gumbel(size=(len(video), POINTS)), axis=1)
        exploring = rng.random(len(video)) < curiosity[viewer]
        aside[video, viewer] = rng.normal(0, np.where(exploring[:, None], (70, 18), (7, 4)))

        miss = wrap_deg(points[np.arange(videos)[:, None], followed] + aside - head)
        velocity = 0.35 * velocity + 0.65 * pull * 60 * np.tanh(miss / 60) + rng.normal(0, (0.4, 0.25), head.shape)
        head = wrap_deg(head + velocity)
        head[..., 1] = head[..., 1].clip(-85, 85)
        angles_deg[:, :, step] = head
    return angles_deg

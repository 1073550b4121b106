"""Viewers, junk, and a worker's store with no server or threads around it."""

from collections import Counter
from dataclasses import replace

import numpy as np

from tilehalo.request.schema import PredictRequest, Video
from tilehalo.store.audiences import Audiences
from tilehalo.store.blocks import BEFORE, BLOCK
from tilehalo.store.capture import Capture
from tilehalo.traces import Trace


def trace_of(angles_deg, viewer, video="film", start=0):
    return Trace("source", video, viewer, None, start, np.asarray(angles_deg, np.float32))


def person(seed, ticks=150, video="film", start=0):
    """Smooth motion of their own."""
    period, phase = np.random.default_rng(seed).uniform([[4], [0]], [[20], [6]], (2, 4))
    waves = np.sin(np.arange(ticks)[:, None] / period + phase)
    return trace_of(waves[:, :2] * [90, 25] + waves[:, 2:] * [60, 15], f"person {seed}", video, start)


def mouse(seed, ticks=150, rest=40):
    """Rests where the video opens, and exactly still between drags."""
    rng, steps = np.random.default_rng(seed), np.zeros((ticks, 2))
    for at in range(rest, ticks, rest):
        steps[at : at + 4] = rng.uniform([-20, -2], [20, 2])
    return trace_of(steps.cumsum(0), f"mouse {seed}")


def junk(kind, seed, ticks=150):
    rng = np.random.default_rng(seed)
    place, noise = rng.uniform(-60, 60, 2), rng.normal(0, 1, (ticks, 2))
    angles_deg = {
        "idle": place + 0 * noise,
        "trembling": place + 0.3 * noise,
        "noise": rng.uniform([-180, -90], [180, 90], (ticks, 2)),
        "walk": (noise * [8, 1]).cumsum(0),
        "repeated": person(0, ticks).angles_deg,
        "blurred": person(0, ticks).angles_deg + 0.3 * noise,
    }[kind]
    return trace_of(angles_deg, f"junk {seed}")


JUNK = ("idle", "trembling", "noise", "walk", "repeated", "blurred")


def renamed(trace, viewer):
    return replace(trace, viewer=viewer)


def send(tap, poses, time_s, video="film", viewer=None, rate=1.0, reset=False):
    state = video and Video(id=video, time_s=time_s, rate=rate)
    request = PredictRequest.model_construct(video=state, viewer=viewer or tap.viewer)
    tap.add(request, np.array(poses, float), reset)


class Worker:
    def __init__(self, folder, learn=True, record=False, **limits):
        self.audience, self.record = folder / "audience", folder / "record"
        self.audience.mkdir(exist_ok=True)
        self.counts, self.damaged = Counter(), []
        self.audiences = Audiences(self.audience, self.damaged.append)
        self.capture = Capture(
            lambda name, amount, *labels: self.counts.update({"/".join([name, *labels]): amount}),
            record=self.record if record else None,
            learn=self.audiences if learn else None,
            **limits,
        )
        self.learner, self.recorder = self.capture.learner, self.capture.recorder
        self.taps = {}

    def feed(self, traces, first=0, end=10**6, each=5):
        """Each trace's samples from `first` to `end` on its own stream, `each` to a message."""
        for trace in traces:
            if (key := (trace.video, trace.viewer)) not in self.taps:
                self.taps[key] = self.capture.open()
            for at in range(first, min(end, len(trace.angles_deg)), each):
                angles_deg = trace.angles_deg[at : min(at + each, end)]
                time_s = (trace.start + at + len(angles_deg) - 1) * 0.2
                poses = np.c_[(at + np.arange(len(angles_deg))) * 0.2, angles_deg]
                send(self.taps[key], poses, time_s, trace.video, trace.viewer)
                self.audiences.block((trace.video, round(time_s * 5) // BLOCK))  # as the answer does

    def flush(self):
        for writer in filter(None, (self.learner, self.recorder)):
            writer.flush()
        self.audiences.refresh()

    def watch(self, traces, each=5, flush_every=10):
        """All at once, from start to end."""
        for at in range(0, max(len(trace.angles_deg) for trace in traces), flush_every):
            self.feed(traces, at, at + flush_every, each)
            self.flush()

    def fold(self):
        self.learner.fold(now=True)
        self.audiences.refresh()


def members(audiences, tick, video="film"):
    """The hashes of those who have a look at this tick. A folder is read afresh."""
    audiences = audiences if isinstance(audiences, Audiences) else Audiences(audiences)
    block = audiences.block((video, tick // BLOCK))
    return set() if block is None else set(block.viewers[block.looks[:, BEFORE + tick % BLOCK].any(0)].tolist())

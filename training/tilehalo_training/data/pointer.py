"""Mouse, touch, key and snap-turn motion, made from head traces.

The head's path stands for where the viewer wants to look. Each made-up viewer follows it with a device and habits drawn
from wide ranges, since the real ones are not known.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from tilehalo.geometry.sphere import Floats, wrap_deg
from tilehalo.timing import STEP_S
from tilehalo.traces import Trace

SOURCE = "made-up pointer motion"
SNAPS_DEG = (15, 22.5, 30, 30, 30, 45, 45, 45, 60)
MOST_SAMPLES = 600
"""Two minutes of each trace, so that long ones do not crowd out the variety of habits."""
STEADY_HANDS = 0.4
"""The share of those who drag whose strokes are straight and smooth, as a player's own filter makes them."""
MOST_WHIMS, WHIM_DEG = 0.5, np.array([35, 16])
"""Up to this share of strokes go anywhere, as up and down, which a head seldom does alone."""
HANDHELD = 0.15
"""The share of those who drag that also move the screen."""
MOST_PITCH_DEG = 85

Random = np.random.Generator
Stroke = Callable[[Floats], Floats]
"""From the move that the viewer wants, (2,) degrees, to the moves that they make in the next steps, (steps, 2)."""


def _between(rng: Random, low: float, high: float) -> float:
    """Even on a log scale."""
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def _progress(rng: Random, seconds: float) -> Floats:
    """The share done, at each step, of something that begins between two steps."""
    return np.minimum((np.arange(int(seconds / STEP_S) + 2) + rng.random()) * STEP_S / seconds, 1)


def _drags(rng: Random) -> Stroke:
    """A hand moves a mouse or a finger, only so far at a time. The view stops dead, or glides on."""
    reach_deg, usual_s, steady = _between(rng, 25, 200), _between(rng, 0.3, 3), rng.random() < STEADY_HANDS
    ease = rng.choice([0, rng.random(), 1])  # from an even speed to a gentle start and stop
    glide = rng.uniform(0.1, 0.7) if rng.random() < 0.2 else 0.0
    roughness, wander = (0.0, 0.0) if steady else (rng.uniform(0, 0.7), _between(rng, 0.01, 0.25))

    def stroke(wanted_deg: Floats) -> Floats:
        done = _progress(rng, max(usual_s * rng.lognormal(0, 0.5), STEP_S))
        eased = done + ease * (done * done * (3 - 2 * done) - done)
        shares = np.diff(eased, prepend=0).clip(0) * rng.lognormal(0, roughness, len(done))
        if glide:
            shares = np.convolve(shares, glide ** np.arange(round(-6 / np.log(glide)) + 1))
        shares = shares[:, None] / shares.sum()
        size_deg = np.hypot(*wanted_deg) + 1e-9
        aside_deg = wander * size_deg * rng.standard_normal((len(shares), 2))
        return np.asarray(shares * (wanted_deg + aside_deg) * min(1, reach_deg / size_deg))

    return stroke


def _keys(rng: Random) -> Stroke:
    """A held key pans at a steady speed along one axis, or two along both. Some players step once for each press."""
    speed_deg_s, stepped = _between(rng, 15, 130), rng.random() < 0.2
    press_deg = rng.choice([2, 3, 5, 10, 15])

    def stroke(wanted_deg: Floats) -> Floats:
        main = abs(wanted_deg).max() + 1e-9
        axes = np.sign(wanted_deg) * (abs(wanted_deg) >= main * rng.choice([1, 0.1]))
        seconds = max(main / speed_deg_s * rng.lognormal(0.2, 0.6), 0.05)
        held_s = _progress(rng, seconds)[:, None] * seconds
        # Each key is let go when its own axis is there.
        covered_deg = np.minimum(held_s, seconds * abs(wanted_deg) / main) * speed_deg_s
        if stepped:
            covered_deg = np.ceil(covered_deg / press_deg) * press_deg
        return np.asarray(np.diff(covered_deg, axis=0, prepend=0) * axes)

    return stroke


def _steered(wish_deg: Floats, rng: Random, stroke: Stroke) -> Floats:
    """The view rests until the wish has strayed from it, and then a stroke goes after it."""
    tolerance_deg, rest_s = _between(rng, 3, 50), _between(rng, 0.15, 8)
    lead, whims = rng.integers(1, 10), rng.uniform(0, MOST_WHIMS)
    wish_deg = wish_deg * [1, rng.choice([0, 0.3, 0.6, 1, 1])]
    moves_deg, view_deg, step = np.zeros(wish_deg.shape), wish_deg[0].copy(), 1
    while step < len(wish_deg):
        wanted_deg = wrap_deg(wish_deg[min(step + lead, len(wish_deg) - 1)] - view_deg)
        if np.hypot(*wanted_deg) < tolerance_deg:
            step += 2
            continue
        if rng.random() < whims:
            wanted_deg = rng.standard_normal(2) * WHIM_DEG * rng.lognormal(0, 0.6)
        made_deg = stroke(wanted_deg)[: len(wish_deg) - step]
        moves_deg[step : step + len(made_deg)] = made_deg
        view_deg += made_deg.sum(0)
        # Strokes come in bursts, as the hand goes back for more.
        step += len(made_deg) + int(rng.exponential(rest_s if rng.random() < 0.6 else 0.3) / STEP_S)
    pixel_deg = _between(rng, 0.005, 0.3)
    return np.asarray(np.round((wish_deg[0] + moves_deg.cumsum(0)) / pixel_deg) * pixel_deg)


def _dragged(wish_deg: Floats, rng: Random) -> Floats:
    """A phone in the hand follows part of each turn by itself, and the finger does the rest."""
    by_hand = _between(rng, 0.01, 0.6) if rng.random() < HANDHELD else 0.0
    carried_deg = by_hand * (np.unwrap(wish_deg, period=360, axis=0) - wish_deg[0])
    return np.asarray(_steered(wish_deg - carried_deg, rng, _drags(rng)) + carried_deg)


def _snapped(wish_deg: Floats, rng: Random) -> Floats:
    """A seated viewer's head does part of each turn, and a thumbstick does the rest in single snaps."""
    snap_deg, by_head, wait_s = rng.choice(SNAPS_DEG), min(rng.uniform(0.3, 1.3), 1), _between(rng, 1, 15)
    turned_deg = np.unwrap(wish_deg[:, 0], period=360) - wish_deg[0, 0]
    snaps_deg, step = np.zeros(len(wish_deg)), 0
    while (step := step + 2 + int(rng.exponential(wait_s) / STEP_S)) < len(wish_deg):
        behind_deg = (1 - by_head) * turned_deg[step] - snaps_deg[step]
        snaps_deg[step:] += np.copysign(snap_deg, behind_deg + rng.normal(0, snap_deg / 2))
    return np.stack([wish_deg[0, 0] + by_head * turned_deg + snaps_deg, wish_deg[:, 1]], -1)


DEVICES: dict[str, Callable[[Floats, Random], Floats]] = {
    "drags": _dragged,
    "keys": lambda wish_deg, rng: _steered(wish_deg, rng, _keys(rng)),
    "snaps": _snapped,
}
USUAL_MIX = ("drags", "drags", "keys", "drags", "snaps")


def pointer_traces(traces: Sequence[Trace], seed: int = 0, devices: Sequence[str] = USUAL_MIX) -> list[Trace]:
    """Each trace as it might have gone on one of `devices`, in turn. They make one source, and keep their names."""
    rng, made = np.random.default_rng(seed), []
    for i, trace in enumerate(traces):
        path_deg = DEVICES[devices[i % len(devices)]](trace.angles_deg[:MOST_SAMPLES].astype(float), rng)
        angles_deg = np.stack([wrap_deg(path_deg[:, 0]), path_deg[:, 1].clip(-MOST_PITCH_DEG, MOST_PITCH_DEG)], -1)
        made.append(replace(trace, source=SOURCE, angles_deg=angles_deg.astype(np.float32)))
    return made

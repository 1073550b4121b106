"""Expected values over a lattice of poses, for tables that give a number for each pose and tile.

Turning the head by one of a layout's turns only moves each tile along its ring. So a table needs the poses of one
turn alone, and the sum over all turns is a circular convolution, which a Fourier transform makes cheap. The transform
loses nothing: the result is the plain sum over the lattice.
"""

import math
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from tilehalo.geometry.mixture import MAX_SCALE_DEG, OFFSET_UNIT_DEG, SCALE_UNIT_DEG
from tilehalo.geometry.projections import Layout
from tilehalo.geometry.sphere import Floats

SHARPEST = 0.2
"""The least scale, in spacings. A sharper component would stick to the nearest pose; this one strays by 0.05."""


class Mixtures(NamedTuple):
    """Some distributions of the head's pose, each pooled from one or more steps of a forecast."""

    raw: Floats
    """(distributions, steps, 5 * components), as the decoder gives them."""
    pose_deg: Floats
    """(distributions, 2): the last pose, from which the offsets count."""
    widening: Floats
    """Added to the log scales. It broadcasts to (distributions, steps, 1)."""
    parts: Floats | float = 1.0
    """Each step's part of its distribution. It broadcasts likewise."""


class Lattice:
    def __init__(self, layout: Layout, spacing_deg: float) -> None:
        """`spacing_deg` divides 180. In yaw the poses are closer where that makes a turn hold a whole number."""
        self._rings = layout.rings()
        turns = len(self._rings)
        phases = math.ceil(360 / turns / spacing_deg)
        yaws, pitches_deg = turns * phases, np.arange(-90, 91, spacing_deg)
        self.spacing_deg = np.array([360 / yaws, spacing_deg])
        self.poses_deg = np.stack(np.meshgrid(np.arange(phases) * 360 / yaws, pitches_deg, indexing="ij"), -1)
        """(phases, pitches, 2): the poses of the first turn."""
        # The cells' edges, in laps of 360°. What lies past a pole counts as the pole.
        self._yaw_edges = ((np.arange(yaws + 1) - 0.5) / yaws).astype(np.float32)[:, None]
        self._pitch_edges = (np.r_[-1e9, pitches_deg[1:] - spacing_deg / 2, 1e9] / 360).astype(np.float32)[:, None]
        self._log_scales = [math.log(scale / SCALE_UNIT_DEG) for scale in (SHARPEST * spacing_deg, MAX_SCALE_DEG)]

        angles = 2 * np.pi / turns * np.outer(np.arange(turns // 2 + 1), np.arange(turns))
        cos, sin = np.cos(angles), np.sin(angles)
        kinds = 2 if turns > 2 else 1  # over two turns, every sine is 0
        self._waves = np.array([cos, sin], np.float32)[:kinds]
        """(kinds, frequencies, turns)"""
        # From the products of a distribution's waves and a table's, back to the turns.
        twice = np.where(np.arange(len(cos)) * 2 % turns, 2, 1)[:, None]  # for those that stand for a pair
        inverse = np.array([[cos, sin], [sin, -cos]])[:kinds, :kinds] * twice / turns
        self._inverse = inverse.swapaxes(1, 2).reshape(-1, turns).astype(np.float32)
        self._order = np.unique(self._rings.T, return_index=True)[1]

    def table(self, values: Floats) -> Floats:
        """What `expect` takes, from a value for each of `poses_deg` and each tile."""
        by_ring = values.reshape(-1, values.shape[-1])[:, self._rings]  # (poses, turns, rings)
        waves = np.tensordot(self._waves, by_ring, (2, 1))  # (kinds, frequencies, poses, rings)
        return np.ascontiguousarray(waves.transpose(1, 2, 0, 3)).reshape(*waves.shape[1:3], -1)

    def expect(self, mixtures: Mixtures, tables: Iterable[tuple[Floats, int]]) -> Floats:
        """(distributions, tiles). Each table comes with the end of the run of distributions that it is for."""
        count, (kinds, frequencies, _) = len(mixtures.raw), self._waves.shape
        waves = self._mass_waves(mixtures).reshape(kinds * count, frequencies, -1).swapaxes(0, 1)
        products = np.empty((kinds * count, frequencies, kinds * self._rings.shape[1]), np.float32)
        by_frequency, first = products.swapaxes(0, 1), 0
        for table, end in tables:
            last = kinds * end
            np.matmul(waves[:, first:last], table, out=by_frequency[:, first:last])
            first = last
        by_ring = products.reshape(count, len(self._inverse), -1).swapaxes(1, 2) @ self._inverse
        expected: Floats = by_ring.reshape(count, -1).take(self._order, axis=1)
        return np.maximum(expected, 0, out=expected)  # rounding leaves a few just under

    def _components(self, mixtures: Mixtures) -> tuple[Floats, Floats, Floats]:
        """The weights, (distributions, components); and the centres and sharpnesses, (yaw or pitch, all components).

        With angles in laps, a logistic's distribution function is (1 + tanh(sharpness * (angle - centre))) / 2.
        """
        count, steps, _ = mixtures.raw.shape
        runs = mixtures.raw.reshape(count, steps, 5, -1).transpose(2, 0, 1, 3).copy()
        logits, centre, log_scale = runs[0], runs[1:3], runs[3:]
        weight = np.exp(logits - logits.max(-1, keepdims=True))
        weight *= mixtures.parts / weight.sum(-1, keepdims=True)
        centre *= OFFSET_UNIT_DEG / 360
        centre += mixtures.pose_deg.T[..., None, None] / 360
        log_scale += mixtures.widening
        least, most = self._log_scales
        sharpness = (180 / SCALE_UNIT_DEG) / np.exp(np.minimum(np.maximum(log_scale, least), most))
        return weight.reshape(count, -1), centre.reshape(2, -1), sharpness.reshape(2, -1)

    def _mass_waves(self, mixtures: Mixtures) -> Floats:
        """(distributions, kinds * frequencies * phases, pitches): the waves, over the turns, of each pose's mass."""
        weight, (yaw, pitch), (yaw_sharpness, pitch_sharpness) = self._components(mixtures)
        apart = self._yaw_edges - yaw
        laps = np.rint(apart)
        apart -= laps
        across = apart * yaw_sharpness
        np.tanh(across, out=across)
        # The tails that lie past half a lap are spread evenly, so that every lap adds 2.
        apart *= 2 - 2 * np.tanh(yaw_sharpness / 2)
        across += apart
        laps *= 2
        across += laps

        up = self._pitch_edges - pitch
        up *= pitch_sharpness
        np.tanh(up, out=up)
        # Each axis has risen by 2 in all. The quarter goes where there are fewest numbers.
        by_yaw, by_pitch = across[1:] - across[:-1], (up[1:] - up[:-1]) * (weight.ravel() / 4)
        by_yaw = self._waves.reshape(-1, len(self._rings)) @ by_yaw.reshape(len(self._rings), -1)
        waves: Floats = by_yaw.reshape(-1, *weight.shape).swapaxes(0, 1) @ by_pitch.T.reshape(*weight.shape, -1)
        return waves

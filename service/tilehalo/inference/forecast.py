"""A batch's calibrated forecast. Each part is worked out when it is first asked for, and not otherwise."""

from functools import cached_property

import numpy as np

from tilehalo.geometry.sphere import Floats, Ints
from tilehalo.inference.calibration import Calibrator
from tilehalo.inference.graphs import Rows, Values
from tilehalo.inference.network import Network

PATHS_AT_ONCE = 16
"""Rows. More would grow ONNX Runtime's arena for good."""


def _placed(pose_deg: Floats, offset_deg: Floats) -> Floats:
    """Positions, with yaw wrapped and pitch held at the poles."""
    positions_deg = offset_deg + pose_deg
    yaw, pitch = positions_deg[..., 0], positions_deg[..., 1]
    yaw -= 360 * np.rint(yaw * (1 / 360))
    np.minimum(np.maximum(pitch, -90), 90, out=pitch)
    return positions_deg


class Forecast:
    """Rows of float32, in the picture's frame. `values` holds what the graphs took and gave, a row for each viewer."""

    def __init__(self, network: Network, calibrator: Calibrator, values: Values) -> None:
        self._network, self._calibrator, self.values = network, calibrator, values
        self.pose_deg: Floats = values["pose_deg"]
        self.length: Ints = values["length"][:, 0].astype(np.intp)
        self.audience: Ints = values["audience"]
        self.rate: Floats = values["rate"]
        self.mixture: Floats = values["mixture"]
        self.centre: Floats = values["centre"]
        self.spread: Floats = values["spread"]
        self.confidence = calibrator.confidence(self.rate, self.length)

    @cached_property
    def widening(self) -> Floats:
        return self._calibrator.widening(self.confidence, self.centre)

    @cached_property
    def groups(self) -> tuple[Ints, ...]:
        return self._calibrator.groups(self.length, self.audience, self.centre, self.confidence)

    @cached_property
    def positions_deg(self) -> Floats:
        return _placed(self.pose_deg[:, None], self.values["offset"])

    @cached_property
    def halo_deg(self) -> Floats:
        return self.halo_for(self.values["coverage"])

    @property
    def aleatoric(self) -> Floats:
        variance: Floats = self.values["aleatoric"] * self._calibrator.variance_scale
        return variance

    def halo_for(self, coverage: Floats) -> Floats:
        return self._calibrator.halo_deg(self.groups, self.centre + self.widening[:, None], self.spread, coverage)

    def epistemic(self, rows: Rows = slice(None)) -> Floats:
        return self._network.epistemic(self.values, rows)

    def paths_deg(self, rows: list[int], count: int) -> Floats:
        """(rows, count, FUTURE, 2): alternative futures. A smaller `count` gives the first of the same paths."""
        parts = [rows[first : first + PATHS_AT_ONCE] for first in range(0, len(rows), PATHS_AT_ONCE)]
        offsets_deg = np.concatenate([self._network.paths(self.values, part, count) for part in parts])
        return _placed(self.pose_deg[rows, None, None], offsets_deg)

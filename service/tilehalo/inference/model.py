"""A bundle at work on arrays: viewers' pasts in, calibrated forecasts out. Evaluation and serving both run this."""

from typing import Self

import numpy as np

from tilehalo.errors import BundleError
from tilehalo.geometry.sphere import Floats
from tilehalo.inference.calibration import Calibrator
from tilehalo.inference.forecast import Forecast
from tilehalo.inference.graphs import Device, Values
from tilehalo.inference.looks import informing, no_looks
from tilehalo.inference.network import Network, open_network
from tilehalo.request.history import Past, on_the_clock
from tilehalo.store.blocks import Looks
from tilehalo.store.bundle import Bundle
from tilehalo.store.calibration import Calibration
from tilehalo.timing import FUTURE, PAST

CHUNK = 128
"""The most rows to run at once. More is no faster on a CPU, and would grow ONNX Runtime's arena for good."""


class Model:
    def __init__(self, network: Network, calibration: Calibration) -> None:
        self.network, self.calibrator = network, Calibrator(calibration)

    @classmethod
    def load(cls, bundle: Bundle, device: Device = "cpu") -> Self:
        """A warm model whose graphs fit together and give finite answers."""
        manifest = bundle.manifest
        try:
            network = open_network(manifest.format_version, bundle.graphs, manifest.dropout, device)
            model = cls(network, manifest.calibration)
            model._try_out()
        except BundleError as error:
            raise BundleError(f"bundle {bundle.path}: {error}") from None
        return model

    def _try_out(self) -> None:
        draws, counts = np.random.RandomState(0), np.array([1, 5, 5 * PAST])
        angles_deg = draws.uniform(-1, 1, (counts.sum(), 2)) * np.repeat([0, 1, 90], counts)[:, None]
        looks = no_looks(2, members=3)
        looks[0] = draws.randint(-73, 74, looks.shape[1:])
        try:
            with np.errstate(all="ignore"):
                forecast = self.forecast(on_the_clock(angles_deg, counts), np.full(3, 0.9), [0, 1], looks)
                more = {
                    "halo": forecast.halo_deg,
                    "epistemic": forecast.epistemic(),
                    "path": forecast.paths_deg([2], 2),
                }
        except Exception as error:  # whatever ONNX Runtime or a misshapen output raises
            raise BundleError(f"the graphs cannot run: {' '.join(str(error).split())}") from None
        for name, value in (forecast.values | more).items():
            if not np.isfinite(value).all():
                raise BundleError(f"the graphs give a {name} that is not finite")
        width = self.network.sizes["mixture"]
        if forecast.mixture.shape != (3, FUTURE, width) or width % 5:
            raise BundleError(f"the mixture has the shape {forecast.mixture.shape}; it needs five numbers a component")

    def forecast(
        self, past: Past, coverage: Floats, watched: list[int] | None = None, looks: Looks | None = None
    ) -> Forecast:
        """The rows `watched` have the audiences `looks`."""
        history_deg = past.history_deg.astype(np.float32, copy=False)
        values: Values = {
            "history_deg": history_deg,
            "length": past.length.astype(np.float32)[:, None],
            "pose_deg": history_deg[:, -1].copy(),
            "memory": past.memory,
            "trail": past.trail,
            "coverage": coverage.astype(np.float32),
            "audience": np.zeros(len(coverage), np.intp),
        }
        rows = np.array(watched or [], np.intp)
        if looks is not None and len(rows):
            values["audience"][rows] = counts = informing(looks).sum(1)
            if not counts.all():
                rows, looks = rows[counts > 0], looks[counts > 0]
        self.network.run(values, rows, looks)
        return self.calibrated(values)

    def calibrated(self, values: Values) -> Forecast:
        return Forecast(self.network, self.calibrator, values)

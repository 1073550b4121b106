"""A bundle at work on arrays: histories in, calibrated forecasts out. Evaluation and serving both run this."""

import time
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from tilehalo.errors import BundleError
from tilehalo.geometry.sphere import Floats, Ints
from tilehalo.inference.calibration import Calibrator
from tilehalo.inference.graphs import Device, Graph
from tilehalo.inference.looks import no_looks, watching
from tilehalo.request.schema import MAX_SAMPLES
from tilehalo.store.blocks import Looks
from tilehalo.store.bundle import GRAPHS, Bundle
from tilehalo.store.calibration import Calibration
from tilehalo.timing import FUTURE, PAST

CHUNK = 128
"""The most rows to run at once. More is no faster on a CPU, and would grow ONNX Runtime's arena for good."""
LOAD_PAUSE_S = 0.005
"""Loading a graph holds the GIL. A pause between two lets a server's event loop catch up."""


@dataclass(slots=True)
class Forecast:
    """Rows of float32, in the picture's frame."""

    pose_deg: Floats
    positions_deg: Floats
    aleatoric: Floats
    epistemic: Floats
    rate: Floats
    confidence: Floats
    halo_deg: Floats
    audience: Ints
    mixture: Floats
    widening: Floats
    # What calibration and `Model.sample` need.
    centre: Floats
    spread: Floats
    mean: Floats
    scale: Floats
    summary: Floats


def _place(pose_deg: Floats, offset_deg: Floats) -> Floats:
    """Positions, (n, FUTURE, 2), with yaw wrapped and pitch held at the poles. Overwrites the offsets."""
    yaw, pitch = offset_deg[..., 0], offset_deg[..., 1]
    yaw += pose_deg[:, :1]
    yaw -= 360 * np.rint(yaw * (1 / 360))
    np.minimum(np.maximum(pitch + pose_deg[:, 1:], -90), 90, out=pitch)
    return offset_deg


class Model:
    def __init__(
        self, graphs: Mapping[str, bytes], calibration: Calibration, dropout: float, device: Device = "cpu"
    ) -> None:
        self.sizes: dict[str, int] = {}
        self.graphs = {}
        for name in GRAPHS:
            time.sleep(LOAD_PAUSE_S)
            self.graphs[name] = Graph(name, graphs[name], device, self.sizes)
        time.sleep(LOAD_PAUSE_S)
        self.calibrator = Calibrator(calibration)
        # Fixed draws, so that the same request gets the same answer. RandomState's stream is frozen for good.
        draws = np.random.RandomState(0)
        self.masks = ((draws.rand(self.sizes["draws"], self.sizes["hidden"]) >= dropout) / (1 - dropout)).astype("f")
        self._noise = draws.randn(MAX_SAMPLES, 2, self.sizes["latent"]).astype(np.float32)

    @classmethod
    def load(cls, bundle: Bundle, device: Device = "cpu") -> Self:
        """A warm model whose graphs fit together and give finite answers."""
        graphs = {name: bundle.load(f"{name}.onnx") for name in GRAPHS}
        try:
            model = cls(graphs, bundle.manifest.calibration, bundle.manifest.dropout, device)
            model._try_out()
        except BundleError as error:
            raise BundleError(f"bundle {bundle.path}: {error}") from None
        return model

    def _try_out(self) -> None:
        draws = np.random.RandomState(0)
        sizes_deg = np.array([0, 1, 90])[:, None, None]
        history_deg = draws.uniform(-1, 1, (3, PAST, 2)) * sizes_deg
        looks = no_looks(2)
        looks[0] = draws.randint(-73, 74, looks.shape[1:])
        try:
            with np.errstate(all="ignore"):
                forecast = self.forecast(history_deg, np.array([1, 5, PAST]), np.full(3, 0.9), [0, 1], looks)
        except Exception as error:  # whatever ONNX Runtime or a misshapen output raises
            raise BundleError(f"the graphs cannot run: {' '.join(str(error).split())}") from None
        for name in Forecast.__slots__:
            if not np.isfinite(getattr(forecast, name)).all():
                raise BundleError(f"the graphs give a {name} that is not finite")
        if forecast.mixture.shape != (3, FUTURE, self.sizes["mixture"]) or self.sizes["mixture"] % 5:
            raise BundleError(f"the mixture has the shape {forecast.mixture.shape}; it needs five numbers a component")

    def forecast(
        self,
        history_deg: Floats,
        length: Ints,
        coverage: Floats,
        watched: list[int] | None = None,
        looks: Looks | None = None,
    ) -> Forecast:
        """For (n, PAST, 2) histories, of which the rows `watched` have the audiences `looks`."""
        count, graphs, calibrator = len(length), self.graphs, self.calibrator
        history_deg, lengths = history_deg.astype(np.float32), length.astype(np.float32)[:, None]
        pose_deg = history_deg[:, -1].copy()
        mean, scale = graphs["encoder"](history_deg=history_deg, length=lengths)
        (rate,) = graphs["marginal"](mean=mean, scale=scale)
        summary = np.zeros((count, self.sizes["seconds"], self.sizes["summary"]), np.float32)
        audience = np.zeros(count, np.intp)
        if watched and looks is not None:
            rows = np.array(watched)
            (summary[rows],) = graphs["audience"](history_deg=history_deg[rows], length=lengths[rows], looks=looks)
            audience[rows] = watching(looks).sum(1)
        offset, aleatoric, epistemic, centre, spread, mixture = self._decode(
            mean, scale, np.zeros(mean.shape, np.float32), pose_deg, summary
        )
        confidence = calibrator.confidence(rate, length)
        wider = calibrator.widening(confidence, centre)
        groups = calibrator.groups(length, audience, centre, confidence)
        return Forecast(
            pose_deg=pose_deg,
            positions_deg=_place(pose_deg, offset),
            aleatoric=aleatoric * calibrator.variance_scale,
            epistemic=epistemic,
            rate=rate,
            confidence=confidence,
            halo_deg=calibrator.halo_deg(groups, centre + wider[:, None], spread, coverage.astype(np.float32)),
            audience=audience,
            mixture=mixture,
            widening=wider,
            centre=centre,
            spread=spread,
            mean=mean,
            scale=scale,
            summary=summary,
        )

    def _decode(
        self, mean: Floats, scale: Floats, noise: Floats, pose_deg: Floats, summary: Floats
    ) -> list[NDArray[Any]]:
        decoder = self.graphs["decoder"]
        return decoder(mean=mean, scale=scale, noise=noise, pose_deg=pose_deg, summary=summary, masks=self.masks)

    def sample(self, forecast: Forecast, rows: Ints, draws: Ints) -> Floats:
        """(len(rows), FUTURE, 2): the path of each given row under the given fixed draw of its latents."""
        paths = []
        for first in range(0, len(rows), CHUNK):
            own, noise = rows[first : first + CHUNK], self._noise[draws[first : first + CHUNK]]
            pose_deg = forecast.pose_deg[own]
            offset, *_ = self._decode(forecast.mean[own], forecast.scale[own], noise, pose_deg, forecast.summary[own])
            paths.append(_place(pose_deg, offset))
        return np.concatenate(paths)

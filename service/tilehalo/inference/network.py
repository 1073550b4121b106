"""A bundle's graphs, run in their order on named arrays. There is a class for each format version."""

import time
from collections.abc import Mapping

import numpy as np

from tilehalo.geometry.sphere import Floats, Ints
from tilehalo.inference.graphs import Device, Graph, Rows, Values
from tilehalo.inference.signatures import SIGNATURES
from tilehalo.request.memory import TRAIL_STEPS
from tilehalo.request.schema import MAX_SAMPLES
from tilehalo.store.blocks import MEMBERS, Looks

LOAD_PAUSE_S = 0.005
"""Loading a graph holds the GIL. A pause between two lets a server's event loop catch up."""
AUDIENCES_AT_ONCE = 32
"""Rows. More would outgrow the processor's cache."""


class Network:
    """Format 2."""

    VERSION = 2

    def __init__(self, contents: Mapping[str, bytes], device: Device = "cpu") -> None:
        self.sizes: dict[str, int] = {}
        self.graphs = {}
        for name, signature in SIGNATURES[self.VERSION].items():
            self.graphs[name] = Graph(name, contents[name], signature, device, self.sizes)
            time.sleep(LOAD_PAUSE_S)

    def run(self, values: Values, watched: Ints, looks: Looks | None) -> None:
        """Add to `values` all that every answer needs. The rows `watched` have the audiences `looks`."""
        values |= self.graphs["encoder"](values)
        values |= self.graphs["marginal"](values)
        values["summary"] = np.zeros((len(values["length"]), self.sizes["seconds"], self.sizes["summary"]), np.float32)
        if looks is not None:
            for first in range(0, len(watched), AUDIENCES_AT_ONCE):
                part = slice(first, first + AUDIENCES_AT_ONCE)
                values["summary"][watched[part]] = self._summary(values, watched[part], looks[part])
        values |= self._decode(values)

    def _summary(self, values: Values, rows: Rows, looks: Looks) -> Floats:
        return self.graphs["audience"](values, rows, looks=looks)["summary"]

    def _decode(self, values: Values) -> Values:
        return self.graphs["decoder"](values)

    def epistemic(self, values: Values, rows: Rows) -> Floats:
        return self.graphs["ensemble"](values, rows)["epistemic"]

    def paths(self, values: Values, rows: list[int], count: int) -> Floats:
        """(rows, count, FUTURE, 2) offsets."""
        return self.graphs["sampler"](values, rows)["paths"][:, :count]


class FormatOneNetwork(Network):
    """It has no memory, its epistemic variance is from dropout masks, and its paths are draws of the latents."""

    VERSION = 1

    def __init__(self, contents: Mapping[str, bytes], dropout: float, device: Device = "cpu") -> None:
        super().__init__(contents, device)
        # Fixed draws, so that the same request gets the same answer. RandomState's stream is frozen for good.
        draws = np.random.RandomState(0)
        self._masks = ((draws.rand(self.sizes["draws"], self.sizes["hidden"]) >= dropout) / (1 - dropout)).astype("f")
        self._noise = draws.randn(MAX_SAMPLES, 2, self.sizes["latent"]).astype(np.float32)

    def _summary(self, values: Values, rows: Rows, looks: Looks) -> Floats:
        absent = [(0, 0)] * 3 + [(0, MEMBERS - looks.shape[3])]
        return super()._summary(values, rows, np.pad(looks[:, :, len(TRAIL_STEPS) :], absent))

    def _decode(self, values: Values) -> Values:
        return self.graphs["decoder"](values, noise=np.zeros_like(values["mean"]), masks=self._masks)

    def epistemic(self, values: Values, rows: Rows) -> Floats:
        return values["epistemic"][rows]

    def paths(self, values: Values, rows: list[int], count: int) -> Floats:
        decoder, noise = self.graphs["decoder"], self._noise[:count]
        return np.stack([decoder(values, [row] * count, noise=noise, masks=self._masks)["offset"] for row in rows])


def open_network(version: int, contents: Mapping[str, bytes], dropout: float, device: Device = "cpu") -> Network:
    return FormatOneNetwork(contents, dropout, device) if version == 1 else Network(contents, device)

"""How much a study trains and measures."""

from dataclasses import dataclass, replace

from tilehalo_training.presets import SERVED, SMOKE, THESIS, Preset


@dataclass(frozen=True)
class Size:
    served: Preset
    thesis: Preset
    short: Preset
    """Stands in for `served` in sweeps and ablations."""
    narrow: Preset
    """Stands in for `thesis` in sweeps and on the synthetic sets."""
    betas: tuple[float, ...]
    """Swept, beside each preset's own."""
    shares: tuple[float, ...]
    """Of the training traces, smallest first."""
    share_steps: int
    """The steps of the regression's fit on each share."""
    windows: int
    """The most test windows to predict."""
    traces: int
    """The most traces in each set whose rates are compared."""
    windows_per_trace: int
    synthetic_traces: int
    """In each synthetic training set. A test set has a fifth as many."""

    @property
    def compared(self) -> dict[str, Preset]:
        return {"thesis": self.thesis, "narrow": self.narrow, "served": self.served}


_FEW = 200
"""Windows to calibrate on. The studies read the stand-ins' raw outputs, and calibration would double their cost."""
FULL = Size(
    served=SERVED,
    thesis=THESIS,
    short=replace(
        SERVED,
        name="short",
        steps=600,
        passes=20,
        checks=1,
        audience_share=0,
        pointer_share=0,
        calibration_windows=_FEW,
    ),
    narrow=replace(
        THESIS,
        name="narrow",
        encoder_units=64,
        decoder_units=32,
        latent_size=32,
        marginal_components=16,
        steps=3_000,
        checks=6,
        calibration_windows=_FEW,
    ),
    betas=(1e-2,),
    shares=(0.25, 0.5, 1),
    share_steps=4_000,
    windows=6_525,
    traces=200,
    windows_per_trace=15,
    synthetic_traces=1_000,
)

_FOLDED = replace(SMOKE, checks=1, audience_share=0, pointer_share=0, calibration_windows=_FEW)
_STEPWISE = replace(
    FULL.narrow, encoder_units=8, decoder_units=4, latent_size=4, marginal_components=2, steps=10, checks=1
)
SIZES = {
    "full": FULL,
    "smoke": Size(
        served=_FOLDED,
        thesis=_STEPWISE,
        short=_FOLDED,
        narrow=_STEPWISE,
        betas=(_STEPWISE.beta,),
        shares=(0.5, 1),
        share_steps=_FOLDED.steps,
        windows=400,
        traces=20,
        windows_per_trace=5,
        synthetic_traces=100,
    ),
}

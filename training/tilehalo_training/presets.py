"""The recipes. A preset is data: `dataclasses.replace` makes a variant."""

from dataclasses import dataclass, fields, replace
from typing import Literal, Self

from tilehalo.store.bundle import Training
from tilehalo.timing import PAST


@dataclass(frozen=True)
class Preset:
    name: str
    design: Literal["folded", "stepwise"]
    """`folded` reads and writes a second per LSTM step, in the viewer's frame. `stepwise` is the thesis's."""
    encoder_units: int
    decoder_units: int
    latent_size: int
    """Learned dimensions of each of h and c."""
    marginal_components: int
    beta: float
    batch_size: int
    learning_rate: float
    steps: int
    """The most optimiser steps."""
    passes: float
    """The most passes over the windows, which is what bounds a fit on little data."""
    checks: int = 20
    """How many times the fit stops to validate and to save a checkpoint."""
    patience: int = 6
    """Checks without a better validation loss before it stops early."""
    history: int = PAST
    stochastic: bool = True
    """False takes the noise and the rate out of the loss, which leaves a plain encoder and decoder."""
    kinematics: bool = True
    """Whether each latent also holds fixed statistics of the motion, which training cannot collapse."""
    refit_marginal: bool = True
    learned_spread: bool = True
    attenuated: bool = False
    """Kendall and Gal's loss, in which the variance weighs the error, in place of the great-circle error."""
    ensemble: int = 5
    """The small networks whose disagreement is the epistemic variance; 0 for none."""
    viewer_units: int = 192
    gist_units: int = 128
    """The decoder's two layers before its LSTM."""
    dropout: float = 0.1
    pointer_share: float = 0.15
    """The share of training windows that are mouse, key or snap-turn motion made from the others."""
    weight_decay: float = 0.15
    mixture_components: int = 4
    audience_share: float = 0.5
    """The share of training windows that get an audience."""
    augment: bool = True
    """Mirror windows, cut their histories, and add faster and slower copies of the traces."""
    reorient: bool = False
    """Turn each window to a random yaw and mirror half, or a network that reads absolute yaw learns the videos."""
    skip_first: int = 0
    """Samples at the start of a viewing that are never "now"."""
    calibration_windows: int = 40_000

    @classmethod
    def of(cls, training: Training) -> Self:
        """A bundle's preset. One of format 1 lacks some fields, and has others that are gone."""
        return cls(
            **{field.name: training.preset[field.name] for field in fields(cls) if field.name in training.preset}
        )


SERVED = Preset(
    name="served",
    design="folded",
    encoder_units=64,
    decoder_units=64,
    latent_size=16,
    marginal_components=52,
    beta=1e-3,
    batch_size=256,
    learning_rate=5e-3,
    steps=50_000,
    passes=4,  # by 12, a few hours of traces are learnt by heart
    patience=20,  # the loss falls most at the end, with the learning rate
)
THESIS = Preset(
    name="thesis",
    design="stepwise",
    encoder_units=1024,
    decoder_units=512,
    latent_size=512,
    marginal_components=200,
    beta=1e-4,
    batch_size=128,
    learning_rate=5e-4,
    steps=4_000,
    passes=60,
    checks=16,
    patience=16,
    history=5,
    kinematics=False,
    refit_marginal=False,
    learned_spread=False,
    ensemble=0,
    dropout=0,
    pointer_share=0,
    weight_decay=0,
    mixture_components=1,
    audience_share=0,
    augment=False,
    reorient=True,
    skip_first=PAST - 1,
    calibration_windows=1_500,
)
SMOKE = replace(
    SERVED,
    name="smoke",
    encoder_units=16,
    decoder_units=16,
    latent_size=4,
    marginal_components=8,
    mixture_components=2,
    ensemble=2,
    viewer_units=32,
    gist_units=16,
    batch_size=64,
    learning_rate=1e-2,
    steps=200,
    checks=4,
    calibration_windows=1_500,
)
PRESETS = {preset.name: preset for preset in (SERVED, THESIS, SMOKE)}

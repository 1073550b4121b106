"""The rates on the two synthetic sets, each with models of its own: Bell (2021), 4.3.1."""

from dataclasses import replace
from typing import Any

from matplotlib.figure import Figure

from tilehalo.inference.model import Model
from tilehalo.traces import Trace
from tilehalo_training.data.synthetic import HARD_SHIFTS, SIMPLE_SHIFTS, hard, simple
from tilehalo_training.study.detection import RATES, detect, draw_cases, encode
from tilehalo_training.study.lab import Figures, Lab

SETS: dict[str, tuple[Any, dict[str, dict[str, Any]]]] = {
    "hard": (hard, HARD_SHIFTS),
    "simple": (simple, SIMPLE_SHIFTS),
}
UNSHIFTED = "unshifted"
"""A second draw of the training distribution, which shows how far chance moves an AUROC from 0.5."""


def models(lab: Lab, name: str) -> dict[str, Model]:
    train = SETS[name][0](lab.size.synthetic_traces, seed=lab.seed)
    narrow = replace(lab.size.narrow, reorient=False)  # or it would be trained on more than the set's own motion
    return {"narrow": lab.model(narrow, train), "short": lab.model(lab.size.short, train)}


def fresh(lab: Lab, name: str, shift: str | None = None) -> list[Trace]:
    """Traces that no fit has seen: with one of the set's shifts, or the familiar ones to compare those with."""
    make, shifts = SETS[name]
    options = {} if shift in (None, UNSHIFTED) else shifts[str(shift)]
    traces: list[Trace] = make(lab.size.synthetic_traces // 5, split=shift or "test", seed=lab.seed, **options)
    return traces


def measure(lab: Lab) -> Figures:
    figures: Figures = {}
    for name, (_, shifts) in SETS.items():
        cases = {shift: fresh(lab, name, shift) for shift in (UNSHIFTED, *shifts)}
        for label, model in models(lab, name).items():
            familiar = encode(lab, model, fresh(lab, name))
            own = {shift: detect(familiar, encode(lab, model, traces)) for shift, traces in cases.items()}
            figures.setdefault(name, {})[label] = own
    return figures


def draw(figure: Figure, figures: Figures) -> None:
    figure.set_size_inches(12, 7)
    for row, (name, own) in zip(figure.subplots(len(figures), len(RATES)), figures.items(), strict=True):
        for axes, rate in zip(row, RATES, strict=True):
            draw_cases(axes, f"The {name} set", own, rate)
    figure.axes[-1].legend(fontsize=8)

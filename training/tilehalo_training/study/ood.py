"""The rates on real traces that are ever further from the training data: Bell (2021), 4.3."""

from matplotlib.figure import Figure

from tilehalo_training.data.corpus import carve
from tilehalo_training.study.detection import RATES, detect, draw_cases, encode
from tilehalo_training.study.lab import OTHER, Figures, Lab

CASES = {"users": "new_viewer", "videos": "new_video", "videos and users": "test", "other data set": OTHER}
UNSEEN = "other against test"
"""Neither side was trained on, so the rate gains nothing from knowing traces by heart."""


def measure(lab: Lab) -> Figures:
    fitted, figures = carve(lab.train(), lab.seed).fit, {}
    for name, preset in lab.size.compared.items():
        model = lab.model(preset)
        familiar = encode(lab, model, fitted)
        encoded = {key: encode(lab, model, lab.sets[key]) for key in CASES.values()}
        figures[name] = {case: detect(familiar, encoded[key]) for case, key in CASES.items()}
        figures[name][UNSEEN] = detect(encoded["test"], encoded[OTHER])
    return figures


def draw(figure: Figure, figures: Figures) -> None:
    figure.set_size_inches(12, 3.8)
    for axes, rate in zip(figure.subplots(1, len(RATES)), RATES, strict=True):
        draw_cases(axes, "Real traces", figures, rate)
    figure.axes[0].legend(fontsize=8)

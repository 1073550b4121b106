"""What an audience gains, by its size, beside a baseline that learns nothing."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import product
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from tilehalo.files import replacing
from tilehalo.geometry.sphere import Floats, distance_deg, to_angles, to_direction, wrap_deg
from tilehalo.inference.looks import FUTURE_STEPS, NOW
from tilehalo.inference.model import Model
from tilehalo.store.blocks import MEMBERS, UNIT, Looks
from tilehalo.timing import FUTURE
from tilehalo.traces import Trace
from tilehalo_training.evaluation.evaluate import Figures, error_figures, ratio, settled
from tilehalo_training.evaluation.tiles import TileOutcome
from tilehalo_training.evaluation.trial import run_trial

SIZES = {"0": 0, "1": 1, "2": 2, "5": 5, "10": 10, "20": 20, "all": MEMBERS}
TURN_DEG = np.array([90, 0], np.float32)
TUNING_WINDOWS = 1_000
# The baseline's settings to choose from: how far "near" reaches in radians, the steps that it takes to
# leave the viewer's own pose, and how many members that pose is worth.
_SETTINGS = list(product((0.15, 0.3, 0.6, 1.2), (4, 8, 16), (0.03, 0.2, 0.8)))
_TO_EVERY_STEP = np.array(
    [np.interp(np.arange(1, FUTURE + 1), (0, *FUTURE_STEPS), row) for row in np.eye(len(FUTURE_STEPS) + 1)]
)


def follow_nearest(pose_deg: Floats, looks: Looks, reach_rad: float, steps: float, doubt: float) -> Floats:
    """(n, FUTURE, 2): from the viewer's pose towards where the members who are now nearest to it go."""
    own, members = to_direction(pose_deg), looks[:, :, NOW:] * np.float32(1 / UNIT)
    weight = np.exp(-np.linalg.norm(members[:, :, 0] - own[..., None], axis=1) / reach_rad) * members[:, :, 0].any(1)
    weight /= weight.sum(1, keepdims=True) + doubt
    pull = np.einsum("nm,ndtm->ndt", weight, members) - (own * weight.sum(1, keepdims=True))[..., None]
    share = 1 - np.exp(-np.arange(1, FUTURE + 1) / steps)
    return to_angles((own[..., None] + pull @ _TO_EVERY_STEP * share).swapaxes(1, 2))


def _baseline_ratios(
    traces: Sequence[Trace],
    viewers: Sequence[Trace],
    most: int,
    size: int,
    settings: Sequence[tuple[float, float, float]],
) -> list[float]:
    windows = settled(traces, viewers)
    moments = windows.spaced(most)
    batch, looks = windows.cut(moments, 1), windows.looks(moments, np.random.default_rng(0), size)
    pose_deg = batch.history_deg[:, -1]
    still = distance_deg(pose_deg[:, None], batch.future_deg).mean()
    return [
        ratio(distance_deg(follow_nearest(pose_deg, looks, *each), batch.future_deg).mean(), still) for each in settings
    ]


def measure_gain(
    model: Model, traces: Sequence[Trace], viewers: Sequence[Trace], tuning: Sequence[Trace], most: int
) -> Figures:
    """On `traces`, with audiences drawn from `viewers`. The baseline is tuned for each size on `tuning`."""
    windows, figures = settled(traces, viewers), {}
    moments = windows.spaced(most)
    for name, size in SIZES.items():
        trial = run_trial(model, windows, moments, audience=size)
        measured = error_figures(trial) | TileOutcome.of(trial).figures()
        for figure in ("error_ratio", "halo_coverage", "tile_calibration"):
            figures[f"{figure}_{name}"] = measured[figure]
        best = _SETTINGS[np.argmin(_baseline_ratios(tuning, tuning, TUNING_WINDOWS, size, _SETTINGS))]
        (figures[f"baseline_ratio_{name}"],) = _baseline_ratios(traces, viewers, most, size, [best])
    videos = sorted({trace.video for trace in viewers})
    following = dict(zip(videos, videos[1:] + videos[:1], strict=True))
    wrong = {"turned": [replace(t, angles_deg=wrap_deg(t.angles_deg + TURN_DEG)) for t in viewers]}
    if len(videos) > 1:
        wrong["other_video"] = [replace(trace, video=following[trace.video]) for trace in viewers]
    for name, strangers in wrong.items():
        measured = error_figures(run_trial(model, settled(traces, strangers), moments, audience=MEMBERS))
        figures |= {f"{figure}_{name}": measured[figure] for figure in ("error_ratio", "halo_coverage")}
    return dict(sorted(figures.items(), key=lambda item: item[0].split("_")[0]))


def plot_gain(path: Path, figures: Mapping[str, Figures]) -> None:
    figure = Figure((3 * len(figures) + 0.5, 3.2), layout="constrained")
    for axes, (source, own) in zip(
        figure.subplots(1, len(figures), sharey=True, squeeze=False)[0], figures.items(), strict=True
    ):
        axes.plot(list(SIZES), [own[f"error_ratio_{name}"] for name in SIZES], "o-", label="model")
        axes.plot(list(SIZES), [own[f"baseline_ratio_{name}"] for name in SIZES], "s--", label="follow the nearest")
        axes.set_title(source, parse_math=False)
        axes.set_xlabel("earlier viewers")
        axes.grid(alpha=0.3)
    figure.axes[0].set_ylabel("error over holding still's")
    figure.axes[0].legend()
    path.parent.mkdir(parents=True, exist_ok=True)
    with replacing(path) as draft:
        figure.savefig(draft, format="png", dpi=90)

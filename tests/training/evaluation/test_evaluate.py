import numpy as np
import pytest
from scipy.stats import spearmanr

from tilehalo.geometry.sphere import distance_deg
from tilehalo.traces import Trace
from tilehalo_training.evaluation.evaluate import cap_area, evaluate, spearman
from tilehalo_training.evaluation.report import write_report


def test_spearman_agrees_with_scipy():
    a, b = np.random.default_rng(0).integers(9, size=(2, 100))
    assert spearman(a, a + b) == pytest.approx(spearmanr(a, a + b).statistic)


def test_cap_area():
    assert cap_area(np.array([0, 60, 90, 180])) == pytest.approx([0, 0.25, 0.5, 1])


def test_the_figures_are_those_of_the_served_replies(predictor, viewers):
    angles = viewers[0].angles_deg
    figures = evaluate(predictor.model, viewers[:1], coverage=0.8).figures
    nows = range(31, len(angles) - 24)
    replies = predictor.predict_many([{"history": angles[:now], "coverage": 0.8} for now in nows])
    future = np.array([angles[now : now + 25] for now in nows])
    error = distance_deg(np.array([reply["positions"] for reply in replies]), future)
    assert figures["windows"] == len(nows)
    assert figures["error_deg"] == pytest.approx(error.mean(), abs=1e-3)
    assert figures["still_error_deg"] == pytest.approx(distance_deg(angles[30:-25, None], future).mean(), abs=1e-3)
    assert figures["halo_coverage"] == pytest.approx((error <= [r["halo_deg"] for r in replies]).mean(), abs=2e-3)


def test_one_motionless_window_gives_finite_figures_and_names_stay_text(predictor, tmp_path):
    result = evaluate(predictor.model, [Trace("s", "v", "u", None, 900, np.zeros((26, 2), np.float32))])
    assert np.isfinite(list(result.figures.values())).all()
    write_report(tmp_path / "report.html", "<i>", {"<script>": result})
    page = (tmp_path / "report.html").read_text()
    assert "<script>" not in page
    assert "<i>" not in page
    assert page.count('src="data:image/png;base64,') == page.count("src=") == 1

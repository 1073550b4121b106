"""Every study at smoke size. A real fit takes seconds, so each design is fitted once and stands in for its variants."""

import json
import shutil

import numpy as np
import pytest
import typer
from matplotlib.image import imread
from typer.testing import CliRunner

from tilehalo.errors import TilehaloError
from tilehalo.traces import write_traces
from tilehalo_training.data.corpus import choose
from tilehalo_training.data.synthetic import hard
from tilehalo_training.fit import fit
from tilehalo_training.study.command import STUDIES, study_command

app = typer.Typer()
app.command()(study_command)


def study(name, traces, out, *options):
    arguments = [name, *map(str, traces), "--out", str(out), "--size", "smoke", *options]
    CliRunner().invoke(app, arguments, catch_exceptions=False)
    return json.loads((out / f"{name}.json").read_text())["figures"]


@pytest.fixture(scope="module")
def traces(viewers, tmp_path_factory):
    """Synthetic viewers, and as the other data set, paths that no head would take."""
    paths = [tmp_path_factory.mktemp("traces") / f"{name}.parquet" for name in ("viewers", "hard")]
    write_traces(paths[0], viewers)
    write_traces(paths[1], hard(20, points=30, split="test"))
    return paths


@pytest.fixture(scope="module")
def asked(smoke_bundle):
    """The preset and the number of traces of each fit that a study asks for."""
    asked, fitted = [], {"folded": smoke_bundle}

    def fit_once(traces, out, preset, *rest, **options):
        asked.append((preset, len(traces)))
        if preset.design in fitted:
            shutil.copytree(fitted[preset.design].path, out)
        else:
            fitted[preset.design] = fit(traces, out, preset, *rest, **options)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("tilehalo_training.fit.fit", fit_once)
        yield asked


@pytest.fixture(scope="module")
def out(tmp_path_factory, asked):
    return tmp_path_factory.mktemp("studies")


def test_error(traces, out):
    figures = study("error", traces, out)
    models, samples = figures["models"], figures["samples"]["served"]
    assert models["holding still"]["error_ratio"] == 1
    assert models["served"]["error_ratio"] < 1
    assert np.mean(models["served"]["by_step_rad"]) == pytest.approx(models["served"]["error_rad"], rel=1e-4)
    assert samples["best of 5"]["error_rad"] < samples["best of 2"]["error_rad"] < samples["best of 1"]["error_rad"]


def test_variance(traces, viewers, out):
    served = study("variance", traces, out)["served"]
    assert served["by_video"].keys() == {trace.video for trace in choose(viewers, "test")}
    assert served["curve"]["spearman"] > 0.8
    assert served["by_pace"]["speed_deg_s"] == sorted(served["by_pace"]["speed_deg_s"])


def test_ood(traces, out):
    served = study("ood", traces, out)["served"]
    assert served["other data set"]["window"]["h+c"]["high"] > 0.9
    assert 0.2 < served["users"]["window"]["h+c"]["high"] < 0.8


def test_synthetic_needs_no_traces(out):
    simple = study("synthetic", [], out)["simple"]["short"]
    assert simple["sigma 2"]["trace"]["h+c"]["high"] > 0.9
    assert 0.2 < simple["unshifted"]["trace"]["h+c"]["high"] < 0.8


def test_collapse(traces, out, asked):
    figures = study("collapse", traces, out)
    assert figures["pictures"]["other data set"]["served"]["separability"] > 0.9
    assert len({(preset.kinematics, preset.refit_marginal) for preset, _ in asked if preset.design == "folded"}) == 4


def test_regression(traces, out, asked):
    figures = study("regression", traces, out)
    assert "coverage" not in figures["models"]["none"]
    assert figures["models"]["both"]["rms_kept_deg"][-1] == pytest.approx(figures["models"]["both"]["rms_deg"], 1e-4)
    assert figures["models"]["both"]["coverage"][9] > figures["models"]["aleatoric"]["coverage"][9]  # a larger variance
    assert figures["data"]["other"]["1"]["epistemic_deg2"] > figures["data"]["test"]["1"]["epistemic_deg2"]
    assert any(preset.attenuated for preset, _ in asked)
    half, whole = asked[-2:]
    assert half[0] == whole[0]
    assert half[1] == round(whole[1] / 2)


def test_classification(traces, out):
    models = study("classification", traces, out)["models"]
    assert models["both"]["nll"] < np.log(24) / 1.5
    assert models["aleatoric"]["epistemic_logit_variance"] < 1e-9 < models["both"]["epistemic_logit_variance"]


def test_a_second_run_fits_nothing_and_gives_the_same(traces, out, monkeypatch):
    first = study("variance", traces, out)
    monkeypatch.delattr("tilehalo_training.fit.fit")
    (out / "variance.png").unlink()
    assert study("variance", traces, out) == first
    assert imread(out / "variance.png").std() > 0


def test_what_is_missing_is_named_before_any_fit(traces, tmp_path):
    for name, given, message in [
        ("errors", traces, f"choose {', '.join(STUDIES)}"),
        ("error", [], "needs TRACES"),
        ("all", traces[:1], "needs a second data set"),
        ("error", traces[::-1], "hard.parquet has no train split"),
    ]:
        with pytest.raises(TilehaloError, match=message):
            study(name, given, tmp_path / "out")
    assert not (tmp_path / "out").exists()

from dataclasses import replace

import numpy as np
import onnx
import pytest

from tilehalo import Predictor
from tilehalo.errors import BundleError
from tilehalo.store.bundle import SHIPPED, Bundle
from tilehalo_training import bundles
from tilehalo_training.data.corpus import choose
from tilehalo_training.data.windows import Windows
from tilehalo_training.fit import fit
from tilehalo_training.presets import SERVED, SMOKE, THESIS
from tilehalo_training.provenance import Seen

NARROW_THESIS = replace(
    THESIS, encoder_units=16, decoder_units=8, latent_size=8, marginal_components=2, steps=10, checks=1
)


def signature(bundle):
    graphs = (onnx.load(bundle.path / f"{name}.onnx").graph for name in bundle.graphs)
    return [({value.name for value in graph.input}, {value.name for value in graph.output}) for graph in graphs]


def test_an_interrupted_fit_resumes_to_the_same_weights(viewers, tmp_path, monkeypatch):
    """It is short, since sums that TensorFlow orders differently in each run part the weights in the end."""
    brief, traces = replace(SMOKE, steps=12, checks=3), choose(viewers, "train")
    trained, draw, batches = [], Windows.draw, []

    class Trained(Exception):
        pass

    def stop_there(network, *_):
        trained.append(np.concatenate([weights.ravel() for weights in network.get_weights()]))
        raise Trained

    def counted(self, *arguments, augment=True):
        if len(arguments) == 4:  # a step of training
            batches.append(None)
            if len(batches) == 10:
                raise KeyboardInterrupt
            return draw(self, *arguments)
        return draw(self, *arguments, augment=augment)

    monkeypatch.setattr("tilehalo_training.fit.refit_marginals", stop_there)
    monkeypatch.setattr(Windows, "draw", counted)
    for out, ending in [("resumed", KeyboardInterrupt), ("resumed", Trained), ("unbroken", Trained)]:
        with pytest.raises(ending):
            fit(traces, tmp_path / out, brief)
    assert len(batches) == 10 + 4 + 12
    assert np.quantile(abs(trained[0] - trained[1]), 0.99) < 1e-4


def test_a_finished_fit_leaves_no_checkpoint(smoke_bundle):
    assert list(smoke_bundle.path.parent.iterdir()) == [smoke_bundle.path]


def test_the_thesis_preset_runs_on_the_same_predictor(smoke_bundle, viewers, turning, tmp_path):
    bundle = fit(choose(viewers, "train"), tmp_path / "thesis", NARROW_THESIS)
    assert signature(bundle) == signature(smoke_bundle)
    reply = Predictor(bundle.path).predict(turning, samples=50, tiles={"columns": 4, "rows": 2})
    assert reply["epistemic_variance"] == [0] * 25
    assert reply["aleatoric_variance"] == pytest.approx(reply["sample_variance"], rel=0.95, abs=1e-3)
    assert Predictor(bundle.path).predict(turning[-5:])["positions"] == reply["positions"]


def test_a_fit_from_the_shipped_bundle_starts_from_its_weights(viewers, tmp_path):
    shipped, traces = Bundle.read(SHIPPED), choose(viewers, "train")
    brief = replace(SERVED, steps=8, checks=1, calibration_windows=500, refit_marginal=False)
    bundle = fit(traces, tmp_path / "next", brief, parent=shipped)
    assert bundle.manifest.training.parent == shipped.manifest.name
    before, after = (
        np.concatenate([w.ravel() for w in bundles.unpack(b, bundles.WEIGHTS).values()]) for b in (shipped, bundle)
    )
    assert 0 < np.median(abs(after - before)) < 0.005
    assert np.isin(Seen.of(shipped).fitted_motions, Seen.of(bundle).fitted_motions).all()


def test_a_folder_of_other_files_is_never_replaced(viewers, tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    with pytest.raises(BundleError, match="something other than a bundle"):
        fit(viewers, tmp_path, SMOKE)
    assert (tmp_path / "notes.txt").read_text() == "mine"

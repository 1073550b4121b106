import hashlib
import json
import shutil

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

from tilehalo import Predictor
from tilehalo.errors import BundleError
from tilehalo.store.bundle import GRAPHS, SHIPPED


@pytest.fixture
def bundle(tmp_path):
    return shutil.copytree(SHIPPED, tmp_path / "bundle")


def edit_manifest(bundle, change):
    manifest = json.loads((bundle / "manifest.json").read_text())
    change(manifest)
    (bundle / "manifest.json").write_text(json.dumps(manifest))


def vouch_for(bundle, name, content):
    (bundle / name).write_bytes(content)
    edit_manifest(bundle, lambda manifest: manifest["checksums"].update({name: hashlib.sha256(content).hexdigest()}))


def refusal(bundle):
    with pytest.raises(BundleError) as error:
        Predictor(bundle)
    assert "\n" not in str(error.value)
    return str(error.value)


def test_the_shipped_bundle_is_small_and_fused():
    assert sum(path.stat().st_size for path in SHIPPED.iterdir()) < 5e6
    operators = {name: [node.op_type for node in onnx.load(SHIPPED / f"{name}.onnx").graph.node] for name in GRAPHS[2]}
    assert operators["encoder"].count("LSTM") == operators["decoder"].count("LSTM") == 1


@pytest.mark.parametrize("name", ["manifest.json", "decoder.onnx", "weights.npz"])
def test_a_truncated_or_missing_file_is_named(bundle, name):
    (bundle / name).write_bytes((bundle / name).read_bytes()[:-9])
    assert name in refusal(bundle)
    (bundle / name).unlink()
    assert f"cannot read {name}" in refusal(bundle)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda manifest: manifest.update(format_version=3), "format version 3"),
        (lambda manifest: manifest["checksums"].pop("encoder.onnx"), "encoder.onnx does not match"),
        (lambda manifest: manifest["checksums"].update({"../secret": "0"}), "checksums"),
        (lambda manifest: manifest["calibration"]["variance_scale"].pop(), "wrong shape"),
        (lambda manifest: manifest["calibration"]["quantiles"]["pace"][0].pop(), "calibration"),
    ],
)
def test_a_bad_manifest_is_refused(bundle, change, cause):
    edit_manifest(bundle, change)
    assert cause in refusal(bundle)


def test_a_graph_that_is_no_graph_or_the_wrong_one(bundle):
    vouch_for(bundle, "decoder.onnx", b"not a graph")
    assert "decoder.onnx cannot be loaded" in refusal(bundle)
    vouch_for(bundle, "decoder.onnx", (bundle / "marginal.onnx").read_bytes())
    assert "are needed" in refusal(bundle)


def test_graphs_of_two_models_do_not_fit(bundle, smoke_bundle):
    vouch_for(bundle, "marginal.onnx", smoke_bundle.files["marginal.onnx"])
    assert "marginal.onnx: mean has the shape" in refusal(bundle)


def test_weights_that_are_not_finite(bundle):
    model = onnx.load(bundle / "decoder.onnx")
    for tensor in model.graph.initializer:
        if tensor.data_type == onnx.TensorProto.FLOAT:
            tensor.CopyFrom(numpy_helper.from_array(np.full(tensor.dims, np.nan, np.float32), tensor.name))
    vouch_for(bundle, "decoder.onnx", model.SerializeToString())
    assert "not finite" in refusal(bundle)


def test_a_graph_cannot_read_other_files(bundle, monkeypatch):
    monkeypatch.chdir(bundle)
    onnx.save(onnx.load("encoder.onnx"), "encoder.onnx", save_as_external_data=True, location="outside.bin")
    vouch_for(bundle, "encoder.onnx", (bundle / "encoder.onnx").read_bytes())
    assert "encoder.onnx cannot be loaded" in refusal(bundle)

"""A user's whole path, through the real commands: traces, a model, the store, and a request over a socket."""

import json
import subprocess
import sys
from pathlib import Path

import httpx
import pytest

from tests.server import serve
from tilehalo import Predictor


def train(folder, *arguments, status=0):
    command = [Path(sys.executable).with_name("tilehalo-train"), *arguments]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=600)
    assert done.returncode == status, done.stderr
    assert "Traceback" not in done.stderr
    return done


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("work")
    train(folder, "synth", "viewers", "--out", "traces.parquet")
    train(folder, "fit", "traces.parquet", "--preset", "smoke", "--out", "bundle")
    return folder


def test_from_training_to_a_request_over_a_socket(folder, turning):
    train(folder, "publish", "bundle", "--models", "store")
    train(folder, "audience", "traces.parquet", "--split", "New-Video", "--out", "audience")
    with serve("--models", folder / "store", "--audience", folder / "audience") as server:
        reply = httpx.post(f"{server.url}/predict", json={"history": turning.tolist()}, trust_env=False)
    assert reply.json() == Predictor(folder / "bundle", version="1").predict(turning)


def test_evaluate_prints_figures_and_writes_a_report(folder):
    figures = json.loads(train(folder, "evaluate", "bundle", "traces.parquet", "--json", "--windows", "300").stdout)
    assert {"still_error_deg", "error_ratio_audience", "halo_coverage_first_6s"} <= figures["traces"].keys()
    assert "<img" in (folder / "tilehalo-report.html").read_text()


def test_calibrate_then_a_worse_bundle_is_refused_with_its_own_status(folder):
    assert "halo_coverage" in train(folder, "calibrate", "bundle", "traces.parquet", "--out", "again").stdout
    train(folder, "synth", "hard", "--out", "gate.parquet")
    refused = train(folder, "publish", "again", "--models", "gated", "--gate", "gate.parquet", status=3)
    assert "against the current" in refused.stderr
    assert not (folder / "gated" / "1").exists()


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["fit", "traces.parquet", "--out", "x", "--split", "tarin"], "the splits found are: new_video"),
        (["fit", "traces.parquet", "--out", "x", "--from", "shipped", "--preset", "thesis"], "of the preset served"),
        (["evaluate", "nowhere", "traces.parquet"], "cannot read manifest.json"),
    ],
)
def test_a_mistake_gets_one_plain_line(folder, arguments, cause):
    (line,) = train(folder, *arguments, status=1).stderr.splitlines()
    assert cause in line

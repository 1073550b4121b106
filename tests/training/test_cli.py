"""A user's whole path, through the commands: traces, a model, the store, and a request over a socket."""

import json
import sys
from dataclasses import replace

import httpx
import numpy as np
import pytest

from tests.server import serve
from tests.training.altered import altered, no_tiles
from tilehalo import Predictor
from tilehalo.traces import write_traces
from tilehalo_training import cli


@pytest.fixture
def train(viewers, smoke_bundle, tmp_path, monkeypatch, capsys):
    """Runs `tilehalo-train` in this process, which has TensorFlow loaded, in a folder with traces and a bundle."""
    monkeypatch.chdir(tmp_path)
    write_traces(tmp_path / "traces.parquet", [replace(t, angles_deg=t.angles_deg[:60]) for t in viewers])
    (tmp_path / "bundle").symlink_to(smoke_bundle.path)

    def train(*arguments, status=0):
        monkeypatch.setattr(sys, "argv", ["tilehalo-train", *arguments])
        with pytest.raises(SystemExit) as ended:
            cli.main()
        output = capsys.readouterr()
        assert (ended.value.code or 0) == status, output.err
        return output

    return train


def test_from_a_bundle_to_a_request_over_a_socket(train, tmp_path, turning):
    train("publish", "bundle", "--models", "store")
    train("audience", "traces.parquet", "--split", "New-Video", "--out", "audience")
    with serve("--models", tmp_path / "store", "--audience", tmp_path / "audience") as server:
        reply = httpx.post(f"{server.url}/predict", json={"history": turning.tolist()}, trust_env=False)
    assert reply.json() == Predictor(tmp_path / "bundle", version="1").predict(turning)


@pytest.mark.parametrize(("split", "found"), [("New-Video", True), ("new_vidoe", False)])
def test_evaluate_prints_figures_and_reads_the_audiences_split_as_any_other(train, tmp_path, split, found):
    done = train("evaluate", "bundle", "traces.parquet", "--json", "--windows", "50", "--audience-split", split)
    figures = json.loads(done.out)["traces"]
    assert "still_error_deg" in figures
    assert ("error_ratio_audience" in figures) == found == ("the splits found are: new_video" not in done.err)
    assert "<img" in (tmp_path / "tilehalo-report.html").read_text()


def test_a_worse_bundle_is_rejected_with_its_own_status(train, smoke_bundle, tmp_path):
    train("publish", "bundle", "--models", "store")
    altered(smoke_bundle, tmp_path / "worse", no_tiles)
    gate = ("--models", "store", "--gate", "traces.parquet", "--split", "new_viewer")
    rejected = train("publish", "worse", *gate, status=3)
    assert "95% interval" in rejected.out
    assert "tiles is worse" in rejected.err
    assert "dry run" in train("publish", "bundle", *gate, "--dry-run").out
    assert not (tmp_path / "store/2").exists()


def test_a_failed_night_stays_marked_until_one_ends_well(train, tmp_path):
    night = ("retrain", "recordings", "--models", "store")
    assert "no such file or folder" in train(*night, status=1).err
    (tmp_path / "recordings").mkdir()
    train(*night, "--dry-run")
    assert (tmp_path / "store" / "retraining").exists()
    assert "Nothing was published" in train(*night).out
    assert not (tmp_path / "store" / "retraining").exists()


@pytest.mark.parametrize("library", ["numpy", "tensorflow"])
def test_running_out_of_memory_gets_one_plain_line(train, monkeypatch, library):
    import tensorflow as tf

    monkeypatch.setattr(cli, "read_traces", lambda _: {"numpy": np, "tensorflow": tf}[library].ones([2**29, 2**29]))
    (line,) = train("fit", "traces.parquet", "--out", "x", status=1).err.splitlines()
    assert line.startswith("error: out of memory")


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["fit", "traces.parquet", "--out", "x", "--split", "tarin"], "the splits found are: new_video"),
        (["fit", "traces.parquet", "--out", "x", "--from", "shipped", "--preset", "thesis"], "of the preset served"),
        (["evaluate", "nowhere", "traces.parquet"], "cannot read manifest.json"),
        (["publish", ".", "--models", "store"], "cannot read manifest.json"),
        (["publish", "bundle", "--models", "store", "--audience", "."], "add --gate"),
        (
            ["publish", "shipped", "--models", "store", "--gate", "traces.parquet", "--audience", "none"],
            "none does not",
        ),
        (["retrain", "traces.parquet", "--models", "store", "--audience", "none"], "none does not exist"),
    ],
)
def test_a_mistake_gets_one_plain_line(train, arguments, cause):
    (line,) = train(*arguments, status=1).err.splitlines()
    assert cause in line

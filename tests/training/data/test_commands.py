import pytest
import typer
from typer.testing import CliRunner

from tilehalo.errors import TraceError
from tilehalo.traces import read_traces
from tilehalo_training.data.commands import import_command, synth_command

app = typer.Typer()
app.command("import")(import_command)
app.command("synth")(synth_command)


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(line):
        result = CliRunner().invoke(app, line, catch_exceptions=False)
        assert result.exit_code == 0, result.output
        return result.output

    return run


def test_from_synth_through_csv_to_new_splits(run, tmp_path):
    made = run("synth viewers --videos 4 --viewers 4 --seconds 90 --out own/a.csv")
    assert made.startswith("own/a.csv: 16 traces, 4 videos, 4 viewers, 0.40 hours (train: 9, ")
    assert run("import own --layout csv --out a.parquet") == made.replace("own/a.csv", "a.parquet")
    assert "train: 4" in run("import own --layout csv --out a.parquet --test-share 0.5")
    run("import own --layout csv --out a.parquet --test-video video-2 --test-viewer viewer-0 --test-viewer viewer-3")
    test = [(trace.video, trace.viewer) for trace in read_traces([tmp_path / "a.parquet"]) if trace.split == "test"]
    assert test == [("video-2", "viewer-0"), ("video-2", "viewer-3")]


def test_options_reach_the_thesis_sets(run):
    assert "(train: 10, test: 2)" in run("synth hard --count 10 --points 2 --turn-deg 70 180 --out a.parquet")
    with pytest.raises(TraceError, match="no option sigma_rad"):
        run("synth hard --sigma-rad 2 --out a.parquet")


@pytest.mark.parametrize("source", ["own", "own/a.csv"])
def test_import_never_replaces_its_source(run, tmp_path, source):
    run("synth simple --count 1 --out own/a.csv")
    before = (tmp_path / "own/a.csv").read_bytes()
    with pytest.raises(TraceError, match="replace or join the source"):
        run(f"import {source} --layout csv --out own/a.csv --test-share 0.5")
    assert (tmp_path / "own/a.csv").read_bytes() == before

import json
import subprocess
import sys

import pytest
import typer

from tests.server import environment
from tests.service.api.wire import assert_same, predictor
from tilehalo import cli
from tilehalo.api import server
from tilehalo.engine.settings import Settings
from tilehalo.errors import TilehaloError
from tilehalo.store.bundle import SHIPPED
from tilehalo.store.models import ModelStore


@pytest.fixture
def tilehalo(monkeypatch, capsys):
    def run(*arguments, app=cli.app):
        monkeypatch.setattr(sys, "argv", ["tilehalo", *map(str, arguments)])
        monkeypatch.setattr(sys, "excepthook", sys.excepthook)
        with pytest.raises(SystemExit) as ended:
            cli.run(app)
        return ended.value.code, *capsys.readouterr()

    return run


def test_predict_answers_for_the_end_of_a_long_fast_trace(tilehalo, tmp_path):
    rows = [(i / 250, i / 25 - 100, 10.0) for i in range(5000)]
    trace = tmp_path / "trace.csv"
    trace.write_text("time_s,yaw_deg,pitch_deg\n" + "".join(f"{t},{yaw},{pitch}\n" for t, yaw, pitch in rows))
    status, out, _ = tilehalo("predict", trace, "--coverage", 0.8, "--grid", 4, 2)
    history = [row[1:] for row in rows[49::50]]
    assert status == 0
    assert_same(json.loads(out), predictor().predict(history, coverage=0.8, tiles={"columns": 4, "rows": 2}))
    assert json.loads(tilehalo("predict", trace, "--field", "step_s")[1]) == {"step_s": 0.2}
    status, _, err = tilehalo("predict", trace, "--coverage", 90)
    assert (status, err.startswith("error: coverage: ")) == (1, True)


def test_models(tilehalo, tmp_path):
    for _ in range(2):
        ModelStore(tmp_path).publish(SHIPPED, lambda current: None)

    def current():
        return [(line.split()[0], line.partition("(")[2]) for line in listing().splitlines() if "(current" in line]

    def listing():
        return tilehalo("models", "list", "--models", tmp_path)[1]

    assert current() == [("2", "current)")]
    for command, expected in [
        (["rollback"], ("1", "current, pinned)")),
        (["activate", "shipped"], ("shipped", "current, pinned)")),
        (["unpin"], ("2", "current)")),
    ]:
        assert tilehalo("models", *command, "--models", tmp_path)[0] == 0
        assert current() == [expected]
    (tmp_path / "1" / "encoder.onnx").unlink()
    assert "damaged" in listing()


@pytest.mark.parametrize("arguments", [["predict", "missing"], ["models", "list", "--models", "missing"]])
def test_a_fault_is_one_line(tilehalo, arguments):
    status, out, err = tilehalo(*arguments)
    assert (status, out, len(err.splitlines())) == (1, "", 1)
    assert err.startswith("error: missing: no such")


def test_an_error_can_choose_its_exit_status(tilehalo):
    class Refused(TilehaloError):
        exit_status = 3

    def refuse():
        raise Refused("too\nweak")

    app = typer.Typer()
    app.command()(refuse)
    assert tilehalo(app=app) == (3, "", "error: too weak\n")


def test_each_serve_option_is_also_a_variable(tilehalo, monkeypatch, tmp_path):
    given = []
    monkeypatch.setattr(server, "serve", given.append)
    monkeypatch.setattr("os.environ", environment())
    tilehalo("serve")
    assert given.pop() == Settings(host="127.0.0.1")
    values = {"host": "::1", "port": 1, "workers": 3, "device": "cuda", "api_key": "k", "max_streams": 5, "learn": True}
    values |= dict.fromkeys(["models", "bundle", "audience", "record", "metrics_dir"], tmp_path)
    values |= dict.fromkeys(["audience_mb", "record_mb", "drain_s", "queue_s", "stream_age_s", "idle_s", "slow_s"], 7.0)
    assert values.keys() | {"origin"} == Settings.model_fields.keys()
    for name, value in (values | {"origin": "http://a http://b"}).items():
        monkeypatch.setenv(f"TILEHALO_{name.upper()}", str(value))
    tilehalo("serve")
    assert given.pop() == Settings(**values, origin=("http://a", "http://b"))


def test_serving_imports_nothing_heavy():
    script = "import sys, tilehalo.cli, tilehalo.api.server; print(*sys.modules)"
    modules = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout.split()
    assert not {"tensorflow", "tilehalo_training", "pyarrow", "matplotlib", "scipy"} & set(modules)

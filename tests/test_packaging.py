"""Installs the project as a user would, with only its declared dependencies, and serves it far from the checkout."""

import json
import subprocess
import sys
import tomllib
from pathlib import Path

import httpx
import pytest
from packaging.requirements import Requirement

from tests.server import environment, serve
from tilehalo import Predictor
from tilehalo.traces import write_traces
from tilehalo_training.data.synthetic import NAMES, synthesise

ROOT = Path(__file__).parents[1]
PACKAGE = ROOT / "service/tilehalo"
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]


def run(*command, cwd=None):
    done = subprocess.run(command, cwd=cwd, env=environment(), capture_output=True, text=True, timeout=900)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout.strip()


@pytest.fixture(scope="module")
def programs(tmp_path_factory):
    """One new environment for both ways in, so that the dependencies are fetched once."""
    folder = tmp_path_factory.mktemp("environment")
    run(sys.executable, "-m", "venv", folder)
    return folder / "bin"


def wheel(programs, folder):
    run(programs / "pip", "wheel", "--no-deps", "--wheel-dir", folder, ROOT)
    return next(folder.glob("tilehalo-*.whl"))


def git_url(programs, folder):
    if not (ROOT / ".git").exists():
        pytest.skip("needs a git checkout")
    return f"git+{ROOT.as_uri()}@{run('git', 'rev-parse', 'HEAD', cwd=ROOT)}"


@pytest.mark.parametrize("platform", ["linux", "darwin"])
@pytest.mark.parametrize("machine", ["x86_64", "aarch64", "arm64"])
def test_the_cuda_extra_never_brings_a_second_build_of_onnx_runtime(platform, machine):
    wanted = map(Requirement, PROJECT["dependencies"] + PROJECT["optional-dependencies"]["cuda"])
    system = {"sys_platform": platform, "platform_machine": machine}
    names = {need.name for need in wanted if not need.marker or need.marker.evaluate(system)}
    assert len(names & {"onnxruntime", "onnxruntime-gpu"}) == 1


def test_the_npm_package_has_the_projects_version():
    assert json.loads((PACKAGE / "client/package.json").read_text())["version"] == PROJECT["version"]


@pytest.mark.install
@pytest.mark.parametrize("source", [wheel, git_url])
def test_an_install_serves_the_shipped_model_and_the_playground(source, programs, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("PYTHONPATH", raising=False)
    run(programs / "pip", "uninstall", "--yes", "tilehalo")
    run(
        programs / "pip",
        "install",
        "--no-compile",
        "--constraint",
        ROOT / "constraints.txt",
        source(programs, tmp_path),
    )
    where = "from tilehalo.store.bundle import SHIPPED; print(SHIPPED)"
    assert Path(run(programs / "python", "-c", where)).is_relative_to(programs.parent.resolve())

    files = {f"/playground/{file.name}": file for file in (PACKAGE / "api/playground").iterdir()}
    files["/"] = files.pop("/playground/index.html")
    files |= {f"/{name}": PACKAGE / "client" / name for name in ("tilehalo.js", "tilehalo.d.ts")}
    history, shipped = [[10.0, 0.0], [12.5, 0.4]], Predictor()
    with serve(command=[programs / "tilehalo"]) as server, httpx.Client(base_url=server.url, timeout=60) as http:
        for route, file in files.items():
            assert http.get(route).content == file.read_bytes(), route
        reply = http.post("/predict", json={"history": history}).json()
        assert reply["model"] == shipped.version
        assert reply["halo_deg"] == pytest.approx(shipped.predict(history)["halo_deg"], abs=0.02)

        write_traces(tmp_path / "traces.csv", synthesise(NAMES[0])[:4])
        run(programs / "tilehalo", "replay", server.url, "traces.csv", "--plot", "replay.svg")
        assert (tmp_path / "replay.svg").exists()

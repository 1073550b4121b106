"""Each image's steps, followed in a clean folder in place of a container."""

import json
import os
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from load_tests import LOOPBACK, ROOT
from load_tests.servers import ALL_CORES, fetch, free_port, running

TARGETS = ["serve", "cuda", "train"]


def stages():
    found = {}
    for line in (ROOT / "docker/Dockerfile").read_text().splitlines():
        word, _, rest = line.partition(" ")
        if word == "FROM":
            base, name = rest.split(" AS ")
            current = found[name] = list(found.get(base, []))
        elif word.isupper():
            current.append((word, rest))
    return found


def said(target, instruction):
    return [rest for word, rest in stages()[target] if word == instruction]


def installer(target):
    (stage,) = (rest.split()[0].removeprefix("--from=") for rest in said(target, "COPY") if rest.endswith("/app/venv"))
    return stage


def build(target, app):
    """Runs the steps that make the target's /app/venv, with `app` as /app. Returns its command and environment."""
    lines = (ROOT / ".dockerignore").read_text().splitlines()
    admitted = [line[1:] for line in lines if line.startswith("!")]
    ignored = shutil.ignore_patterns(*(line[3:] for line in lines if line.startswith("**/")))
    host = os.environ | {"PATH": f"{Path(sys.base_prefix, 'bin')}:{Path(sys.executable).parent}:{os.defpath}"}
    host["PIP_COMPILE"] = "0"  # byte-compiling is much of an install's time
    for word, rest in stages()[installer(target)]:
        if word == "RUN":
            subprocess.run(rest, shell=True, cwd=app, env=host, check=True)
        elif word == "COPY":
            assert rest == ". source"
            (app / "source").mkdir()
            for name in admitted:
                if (ROOT / name).is_dir():
                    shutil.copytree(ROOT / name, app / "source" / name, ignore=ignored)
                else:
                    shutil.copy(ROOT / name, app / "source")
        else:
            assert (word, rest) == ("WORKDIR", "/app")
    shutil.rmtree(app / "source")  # the last stage takes only the environment
    env = dict(pair.split("=", 1) for rest in said(target, "ENV") for pair in shlex.split(rest))
    env |= {"PATH": f"{app}/venv/bin:{os.defpath}", "HOME": str(app), "TILEHALO_HOST": LOOPBACK}
    return json.loads(said(target, "ENTRYPOINT")[-1]), env


@pytest.mark.parametrize("target", TARGETS)
def test_an_image_runs_as_a_numbered_user_and_installs_pinned_versions(target):
    assert int(said(target, "USER")[-1].split(":")[0]) > 0
    installs = [step for step in said(installer(target), "RUN") if "pip install" in step]
    assert installs
    assert all("-c source/constraints.txt" in step for step in installs)


@pytest.mark.install
def test_the_serving_image_answers_without_tensorflow(tmp_path):
    entrypoint, env = build("serve", tmp_path)
    assert not list(tmp_path.glob("venv/lib/*/site-packages/tensorflow"))
    port = free_port()
    env["TILEHALO_PORT"] = str(port)
    healthcheck = json.loads(said("serve", "HEALTHCHECK")[-1].partition(" CMD ")[2])
    with running([*entrypoint, *json.loads(said("serve", "CMD")[-1])], port, env=env, cores=ALL_CORES):
        assert fetch(port, "/")[0] == fetch(port, "/tilehalo.js")[0] == 200
        assert subprocess.run(healthcheck, env=env).returncode == 0


@pytest.mark.install
def test_the_training_image_runs_the_retraining_job(tmp_path):
    entrypoint, env = build("train", tmp_path)

    def train(*arguments):
        here = [f"{tmp_path}{argument}" if argument.startswith("/") else argument for argument in arguments]
        return subprocess.run([*entrypoint, *here], env=env, stdout=subprocess.PIPE, text=True)

    small = ("viewers", "--videos", "8", "--viewers", "40", "--seconds", "12")
    assert train("synth", *small, "--out", "/data/recordings/a.parquet").returncode == 0
    job = yaml.safe_load((ROOT / "docker/kubernetes/retraining/cronjob.yaml").read_text())
    (container,) = job["spec"]["jobTemplate"]["spec"]["template"]["spec"]["containers"]
    done = train(*container["args"])
    assert done.returncode == 0
    assert done.stdout.count("against the current version") == 2
    # So little data may earn either verdict; the store must agree with it.
    assert ("Published version 1" in done.stdout) == (tmp_path / "data/models/1").exists()


@pytest.mark.install
@pytest.mark.cuda_install
def test_the_cuda_image_holds_cuda_and_never_falls_back_to_the_cpu(tmp_path):
    entrypoint, env = build("cuda", tmp_path)
    assert list(tmp_path.glob("venv/lib/*/site-packages/nvidia/**/libcudnn.so*"))
    env |= {"TILEHALO_PORT": str(free_port()), "CUDA_VISIBLE_DEVICES": ""}
    refusal = subprocess.run([*entrypoint, "serve"], env=env, capture_output=True, text=True, timeout=120)
    assert refusal.returncode == 1
    assert "CUDA" in refusal.stderr
    assert "Traceback" not in refusal.stderr

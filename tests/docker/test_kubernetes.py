"""The manifests as `kubectl kustomize` builds them, which needs no cluster."""

import os
import shutil
import subprocess
import tempfile
from functools import cache
from pathlib import Path

import httpx
import kubernetes_validate
import pytest
import yaml

from load_tests import ROOT
from tests.server import serve, until
from tilehalo.api.server import STOP_S

pytestmark = pytest.mark.skipif(not shutil.which("kubectl"), reason="needs kubectl")

FOLDER = ROOT / "docker/kubernetes"
DEPLOYMENTS = [("serving",), ("learning",), ("retraining",), ("retraining", "cuda")]


@cache
def built(base, *components):
    """The objects by kind, of a kustomization such as an operator writes."""
    with tempfile.TemporaryDirectory() as own:
        first, *others = (os.path.relpath(FOLDER / name, own) for name in (base, *components))
        Path(own, "kustomization.yaml").write_text(yaml.safe_dump({"resources": [first], "components": others}))
        done = subprocess.run(["kubectl", "kustomize", own], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return {item["kind"]: item for item in yaml.safe_load_all(done.stdout)}


def pod(item):
    return item["spec"].get("jobTemplate", item)["spec"]["template"]


def container(item):
    (only,) = pod(item)["spec"]["containers"]
    return only


@pytest.mark.parametrize("version", ["1.31", "1.37"])
def test_every_object_fits_the_strict_schema(version):
    for item in built("retraining", "cuda").values():
        assert kubernetes_validate.validate(item, version, strict=True) == version


def test_every_manifest_is_applied():
    listed = set()
    for path in FOLDER.glob("*/kustomization.yaml"):
        content = yaml.safe_load(path.read_text())
        names = content.get("resources", []) + [patch["path"] for patch in content.get("patches", [])]
        listed |= {path, *(path.parent / name for name in names)}
    assert listed >= set(FOLDER.glob("*/*"))


def test_selectors_take_the_servers_and_not_the_retraining_job():
    objects = built("retraining")
    selectors = [objects[kind]["spec"]["selector"]["matchLabels"] for kind in ("Deployment", "PodDisruptionBudget")]
    for selector in [*selectors, objects["Service"]["spec"]["selector"]]:
        assert selector.items() <= pod(objects["Deployment"])["metadata"]["labels"].items()
        assert not selector.items() <= pod(objects["CronJob"])["metadata"]["labels"].items()
    scaled = objects["HorizontalPodAutoscaler"]["spec"]["scaleTargetRef"]
    assert scaled["name"] == objects["Deployment"]["metadata"]["name"]


@pytest.mark.parametrize("kind", ["Deployment", "CronJob"])
def test_no_pod_is_given_the_services_own_tilehalo_port(kind):
    assert pod(built("retraining")[kind])["spec"]["enableServiceLinks"] is False


@pytest.mark.parametrize("names", DEPLOYMENTS)
def test_busy_workers_pass_the_autoscalers_target(names):
    objects = built(*names)
    resources = container(objects["Deployment"])["resources"]
    workers = 1 if "nvidia.com/gpu" in resources["limits"] else int(resources["limits"]["cpu"])
    (metric,) = objects["HorizontalPodAutoscaler"]["spec"]["metrics"]
    tolerance = 1.1  # the autoscaler's own
    assert (
        100 * workers / int(resources["requests"]["cpu"])
        > tolerance * metric["resource"]["target"]["averageUtilization"]
    )


@pytest.mark.parametrize(
    ("base", "options", "folders"),
    [
        ("serving", set(), set()),
        ("learning", {"TILEHALO_LEARN"}, {"audience"}),
        ("retraining", {"TILEHALO_LEARN", "TILEHALO_RECORD"}, {"audience", "recordings"}),
    ],
)
def test_servers_store_head_motion_only_where_asked(base, options, folders):
    server = container(built(base)["Deployment"])
    assert {variable["name"] for variable in server["env"]} == {"TILEHALO_API_KEY", *options}
    assert {m["subPath"] for m in server["volumeMounts"] if m["name"] == "data" and not m.get("readOnly")} == folders


@pytest.mark.skipif(os.getuid() != 0, reason="only root can give a folder away")
def test_the_pods_user_can_write_to_a_volume_that_ignores_fs_group(tmp_path):
    objects = built("retraining")
    (tmp_path / "models").mkdir(0o755)  # as the kubelet makes a subPath, when a server starts first
    subprocess.run([word.replace("/data", str(tmp_path)) for word in container(objects["Job"])["command"]], check=True)
    folders = [mount["subPath"] for mount in container(objects["Deployment"])["volumeMounts"] if "subPath" in mount]
    assert len(folders) == 3
    for kind in ("Deployment", "CronJob"):
        user = pod(objects[kind])["spec"]["securityContext"]["runAsUser"]
        for folder in folders:
            subprocess.run(["touch", kind], cwd=tmp_path / folder, user=user, check=True)


def test_the_pods_command_passes_its_probes_and_drains_in_time(tmp_path):
    deployment = built("retraining")["Deployment"]
    spec = container(deployment)
    for mount in spec["volumeMounts"]:
        (tmp_path / mount["mountPath"][1:]).mkdir(parents=True)
    command, *options = (argument.replace("/data", f"{tmp_path}/data") for argument in spec["args"])
    assert command == "serve"
    env = {v["name"]: v.get("value", "secret").replace("/data", f"{tmp_path}/data") for v in spec["env"]}
    with (
        serve(*options, env=env) as server,
        httpx.Client(base_url=server.url, trust_env=False, timeout=30) as kubelet,
    ):

        def passes(probe):
            return kubelet.get(spec[probe]["httpGet"]["path"]).status_code == 200

        assert all(map(passes, ("startupProbe", "readinessProbe", "livenessProbe")))
        assert kubelet.post("/predict", json={"history": [[0, 0]]}).status_code == 401
        server.process.terminate()
        until(lambda: not passes("readinessProbe"))
        assert passes("livenessProbe")
        server.process.kill()

    drain_s, readiness = float(options[options.index("--drain-s") + 1]), spec["readinessProbe"]
    assert readiness["periodSeconds"] * readiness["failureThreshold"] < drain_s
    assert drain_s + STOP_S < pod(deployment)["spec"]["terminationGracePeriodSeconds"]

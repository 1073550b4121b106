import httpx
import kubernetes_validate
import pytest
import yaml

from load_tests import ROOT
from tests.server import serve, until
from tilehalo.api.server import STOP_S
from tilehalo_training.publish import GateRefusal

FOLDER = ROOT / "docker/kubernetes"
FILES = sorted(path for path in FOLDER.glob("*/*.yaml") if path.name != "kustomization.yaml")
OBJECTS = {
    item["kind"]: item
    for path in FILES
    if path.name != "recording.yaml"  # a patch
    for item in yaml.safe_load_all(path.read_text())
}
POD = OBJECTS["Deployment"]["spec"]["template"]
JOB = OBJECTS["CronJob"]["spec"]["jobTemplate"]["spec"]


@pytest.mark.parametrize("version", ["1.31", "1.37"])
def test_every_manifest_fits_the_strict_schema(version):
    for path in FILES:
        for item in yaml.safe_load_all(path.read_text()):
            assert kubernetes_validate.validate(item, version, strict=True) == version


def test_every_manifest_is_applied():
    listed = set()
    for path in FOLDER.glob("*/kustomization.yaml"):
        content = yaml.safe_load(path.read_text())
        names = content["resources"] + [patch["path"] for patch in content.get("patches", [])]
        listed |= {(path.parent / name).resolve() for name in names}
    assert listed == {*FILES, FOLDER / "serving"}


def test_selectors_take_the_servers_and_not_the_retraining_job():
    selectors = [OBJECTS[kind]["spec"]["selector"]["matchLabels"] for kind in ("Deployment", "PodDisruptionBudget")]
    for selector in [*selectors, OBJECTS["Service"]["spec"]["selector"]]:
        assert selector.items() <= POD["metadata"]["labels"].items()
        assert not selector.items() <= JOB["template"]["metadata"]["labels"].items()
    assert (
        OBJECTS["HorizontalPodAutoscaler"]["spec"]["scaleTargetRef"]["name"]
        == OBJECTS["Deployment"]["metadata"]["name"]
    )


def test_no_pod_is_given_the_services_own_tilehalo_port():
    assert POD["spec"]["enableServiceLinks"] is JOB["template"]["spec"]["enableServiceLinks"] is False


def test_a_refusal_by_the_gate_is_not_retried():
    (rule,) = JOB["podFailurePolicy"]["rules"]
    assert rule["onExitCodes"]["values"] == [GateRefusal.exit_status]


def test_the_pods_command_passes_its_probes_and_drains_in_time(tmp_path):
    (container,) = POD["spec"]["containers"]
    for mount in container["volumeMounts"]:
        (tmp_path / mount["mountPath"][1:]).mkdir(parents=True)
    command, *options = (argument.replace("/data", f"{tmp_path}/data") for argument in container["args"])
    assert command == "serve"
    (key,) = container["env"]
    with (
        serve(*options, env={key["name"]: "a key"}) as server,
        httpx.Client(base_url=server.url, trust_env=False, timeout=30) as kubelet,
    ):

        def passes(probe):
            return kubelet.get(container[probe]["httpGet"]["path"]).status_code == 200

        assert all(map(passes, ("startupProbe", "readinessProbe", "livenessProbe")))
        assert kubelet.post("/predict", json={"history": [[0, 0]]}).status_code == 401
        server.process.terminate()
        until(lambda: not passes("readinessProbe"))
        assert passes("livenessProbe")
        server.process.kill()

    drain_s, readiness = float(options[options.index("--drain-s") + 1]), container["readinessProbe"]
    assert readiness["periodSeconds"] * readiness["failureThreshold"] < drain_s
    assert drain_s + STOP_S < POD["spec"]["terminationGracePeriodSeconds"]

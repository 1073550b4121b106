import re

import yaml

from load_tests import ROOT

DOCKER = ROOT / "docker"
COMPOSE = yaml.safe_load((DOCKER / "compose.yaml").read_text())
SERVICES = COMPOSE["services"]


def test_nginx_and_prometheus_know_every_replica():
    replicas = {
        f"{name}:8000" for name, service in SERVICES.items() if service.get("build", {}).get("target") == "serve"
    }
    (job,) = yaml.safe_load((DOCKER / "prometheus/prometheus.yml").read_text())["scrape_configs"]
    assert len(replicas) == 2
    assert set(job["static_configs"][0]["targets"]) == replicas
    assert set(re.findall(r"server (\S+:\d+)", (DOCKER / "nginx.conf").read_text())) == replicas


def test_ports_are_published_on_loopback_only():
    ports = [port for service in SERVICES.values() for port in service.get("ports", [])]
    assert ports
    assert all(port.startswith("127.0.0.1:") for port in ports)


def test_what_is_mounted_or_built_exists():
    for service in SERVICES.values():
        for source, *_ in (volume.split(":") for volume in service["volumes"]):
            assert (DOCKER / source).exists() if source.startswith(".") else source in COMPOSE["volumes"]
        if build := service.get("build"):
            assert f" AS {build['target']}\n" in (DOCKER / build["context"] / build["dockerfile"]).read_text()


def test_one_container_fills_the_empty_volume_and_the_others_wait_for_it():
    started = {name: service for name, service in SERVICES.items() if "profiles" not in service}
    mounts = {name: volume for name, s in started.items() for volume in s["volumes"] if volume.startswith("data:")}
    (filler,) = (name for name, volume in mounts.items() if not volume.endswith(":nocopy"))
    assert len(mounts) > 1
    assert all(filler in started[name]["depends_on"] for name in mounts.keys() - {filler})


def test_head_motion_is_stored_only_if_the_shell_asks():
    for replica in ("tilehalo-a", "tilehalo-b"):
        variables = SERVICES[replica]["environment"]
        assert variables["TILEHALO_LEARN"] is variables["TILEHALO_RECORD"] is None

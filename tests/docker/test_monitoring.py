"""The alert rules and the dashboard, against a real Prometheus that scrapes a real server."""

import math
import re
import shutil
import subprocess
import time

import httpx
import orjson
import pytest
import yaml
from websockets.sync.client import connect

from load_tests import LOOPBACK, ROOT
from load_tests.servers import ALL_CORES, fetch, free_port, running, tilehalo
from tilehalo.store.audiences import add_traces

PROMETHEUS = ROOT / "docker/prometheus"
RULES = [rule for group in yaml.safe_load((PROMETHEUS / "alerts.yml").read_text())["groups"] for rule in group["rules"]]
PANELS = orjson.loads((ROOT / "docker/grafana/dashboards/tilehalo.json").read_bytes())["panels"]

needs_prometheus = pytest.mark.skipif(not shutil.which("prometheus"), reason="needs Prometheus and promtool")


@needs_prometheus
@pytest.mark.parametrize("arguments", ["check config prometheus.yml", "test rules alerts_test.yml"])
def test_promtool_passes(arguments):
    result = subprocess.run(["promtool", *arguments.split()], cwd=PROMETHEUS, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr


def test_each_alert_has_a_case_that_fires_it_and_a_runbook_section():
    cases = yaml.safe_load((PROMETHEUS / "alerts_test.yml").read_text())["tests"]
    fired = {check["alertname"] for case in cases for check in case.get("alert_rule_test", []) if check["exp_alerts"]}
    sections = re.findall(r"^## (Tilehalo\w+)$", (ROOT / "docs/runbook.md").read_text(), re.MULTILINE)
    assert {rule["alert"] for rule in RULES} == fired == set(sections)


def watch_a_viewer(port, trace):
    """A bad request, then 12 s of one viewing, sent without waiting."""
    assert fetch(port, "/predict", b"{}")[0] == 422
    with connect(f"ws://{LOOPBACK}:{port}/stream", proxy=None) as stream:
        for second, pose in enumerate(trace.angles_deg[:60:5].tolist()):
            message = {"history": [pose], "times_s": [second], "video": {"id": trace.video, "time_s": second}}
            stream.send(orjson.dumps(message), text=True)
            assert b"positions" in stream.recv(30, decode=False)


@needs_prometheus
def test_every_panel_and_every_alert_finds_its_series(tmp_path, viewers):
    queries = {target["expr"].replace("$__rate_interval", "1m") for p in PANELS for target in p.get("targets", [])}
    # An alert's whole expression is empty while all is well, so ask for each series that it reads.
    # A status that no healthy server has given has no series yet.
    selectors = {found for rule in RULES for found in re.findall(r"(?:tilehalo_\w+|\bup\b)(?:\{.*?\})?", rule["expr"])}
    queries |= {selector for selector in selectors if '"5.."' not in selector}

    add_traces(tmp_path / "audience", viewers[1:20])
    with tilehalo("--audience", tmp_path / "audience", cores=ALL_CORES) as server:
        config = yaml.safe_load((PROMETHEUS / "prometheus.yml").read_text())
        config["global"] = {"scrape_interval": "1s", "evaluation_interval": "1s"}
        config["rule_files"] = [str(PROMETHEUS / name) for name in config["rule_files"]]
        (job,) = config["scrape_configs"]
        job["static_configs"] = [{"targets": [f"{LOOPBACK}:{server.port}"]}]
        (tmp_path / "prometheus.yml").write_text(yaml.safe_dump(config))
        port = free_port()
        command = ["prometheus", f"--config.file={tmp_path}/prometheus.yml", f"--storage.tsdb.path={tmp_path}/data"]
        with (
            running(
                [*command, f"--web.listen-address={LOOPBACK}:{port}"], port, cores=ALL_CORES, probe=("/-/ready", None)
            ),
            httpx.Client(base_url=f"http://{LOOPBACK}:{port}/api/v1", trust_env=False, timeout=30) as api,
        ):

            def has_a_value(query):
                series = api.get("/query", params={"query": query}).raise_for_status().json()["data"]["result"]
                return any(math.isfinite(float(one["value"][1])) for one in series)

            deadline = time.monotonic() + 60
            while queries and time.monotonic() < deadline:
                watch_a_viewer(server.port, viewers[0])
                time.sleep(1)
                queries = {query for query in queries if not has_a_value(query)}
            assert not queries

            rules = [rule for group in api.get("/rules").json()["data"]["groups"] for rule in group["rules"]]
            assert [rule["health"] for rule in rules] == ["ok"] * len(RULES)
            assert not has_a_value('ALERTS{alertstate="firing"}')

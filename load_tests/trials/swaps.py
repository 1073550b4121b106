"""Fifty changes of version at half of full load, with truncated, slowly copied and wrong-shaped bundles among them."""

import asyncio
import hashlib
import shutil
import time
from pathlib import Path

import numpy as np
import onnx
import orjson
from onnx import numpy_helper

from load_tests.bench import CONNECTIONS, Bench
from load_tests.generator import Generator
from load_tests.servers import ONE_POSE, Server, fetch, tilehalo
from load_tests.workloads import Workload, histories
from tilehalo import Predictor
from tilehalo.files import write_atomically
from tilehalo.store.bundle import MANIFEST, SHIPPED
from tilehalo.store.models import EMPTY

SECONDS = 20
KINDS = ["good", "good", "truncated", "good", "good", "slow", "good", "wrong shape", "good", "good"] * 5
BAD = {"truncated", "wrong shape"}
SWITCH_LIMIT_S = 5
NOTICED_S = 1.5
"""Long enough for a worker to have tried a version."""
DECODER = "decoder.onnx"


def make_version(path: Path, kind: str) -> None:
    """The shipped bundle with weights of its own, so that a reply shows which version it came from."""
    shutil.copytree(SHIPPED, path)
    decoder = onnx.load(path / ("marginal.onnx" if kind == "wrong shape" else DECODER))
    random = np.random.default_rng(int(path.name))
    for tensor in decoder.graph.initializer:
        weights = numpy_helper.to_array(tensor)
        if weights.dtype == np.float32 and weights.size > 1000:
            changed = weights * random.normal(1, 0.1, weights.shape).astype(np.float32)
            tensor.CopyFrom(numpy_helper.from_array(changed, tensor.name))
    content = decoder.SerializeToString()
    manifest = orjson.loads((path / MANIFEST).read_bytes())
    manifest["checksums"][DECODER] = hashlib.sha256(content).hexdigest()
    (path / MANIFEST).write_bytes(orjson.dumps(manifest))
    (path / DECODER).write_bytes(content[: len(content) // 2] if kind == "truncated" else content)


def swap(server: Server, store: Path, drafts: Path) -> tuple[list[float], int]:
    """Returns how long each sound version took to be served, and how many bad ones were served.

    `publish` refuses bad bundles, so this writes to the store directly, as a careless copy would.
    """

    def served() -> str:
        return str(orjson.loads(fetch(server.port, "/predict", ONE_POSE)[1]).get("model"))

    switch_s, bad_served = [], 0
    for number, kind in enumerate(KINDS, 1):
        version = str(number)
        (drafts / version).rename(store / version)
        decoder = store / version / DECODER
        content = decoder.read_bytes()
        if kind == "slow":
            decoder.write_bytes(b"")
        pointer = EMPTY.model_copy(update={"version": version, "issued": number})
        write_atomically(store / "current.json", pointer.model_dump_json().encode())
        if kind == "slow":
            for tenths in range(1, 11):
                time.sleep(NOTICED_S / 10)
                bad_served += served() == version
                decoder.write_bytes(content[: len(content) * tenths // 10])
        began = time.perf_counter()
        if kind in BAD:
            time.sleep(NOTICED_S)
            bad_served += served() == version
        else:
            while served() != version and time.perf_counter() - began < SWITCH_LIMIT_S:
                time.sleep(0.1)
            switch_s.append(time.perf_counter() - began)
    return switch_s, bad_served


async def run(bench: Bench) -> None:
    workload = Workload.posts(histories(bench.traces))
    store, drafts = bench.folder / "models", bench.folder / "drafts"
    store.mkdir()
    for number, kind in enumerate(KINDS, 1):
        make_version(drafts / str(number), kind)
    with tilehalo("--models", store) as server:
        half = (await bench.saturated(server, workload, seconds=bench.seconds / 10)).per_s / 2
        async with Generator(server.port, workload, CONNECTIONS) as generator:
            calm = await generator.pace(half, bench.seconds)
            before_mb = server.memory_mb()
            swapping = asyncio.create_task(asyncio.to_thread(swap, server, store, drafts))
            swapped = await generator.pace(half, 2 * SWITCH_LIMIT_S * len(KINDS), until=swapping)
            switch_s, bad_served = await swapping
        after_mb = server.memory_mb()
        refusals = server.metric("tilehalo_model_reloads_total", outcome="failed")

    sound = [str(number) for number, kind in enumerate(KINDS, 1) if kind not in BAD]
    bench.predictors = {**bench.predictors, **{name: Predictor(store / name, version=name) for name in sound}}
    bench.check(swapped, workload)
    bench.show("requests a second", half)
    bench.bar(f"failed requests, of {len(swapped.status):,}", swapped.failed, "==", 0)
    bench.bar(f"the slowest of {len(switch_s)} switches, s", max(switch_s), "<", SWITCH_LIMIT_S)
    bench.bar("bad or half-copied versions served", bad_served, "==", 0)
    bench.bar("failed reloads that the metric counted", refusals, ">=", len(KINDS) - KINDS.count("good"))
    bench.show("p99 without swaps, ms", calm.ms(99))
    bench.show("p99 with swaps, ms", swapped.ms(99))
    bench.bar("p99 with swaps over that without", swapped.ms(99) / calm.ms(99), "<=", 2)
    bench.show("memory before, MB", before_mb)
    bench.bar("memory after over that before", after_mb / before_mb, "<", 1.1)

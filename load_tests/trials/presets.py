"""The `served` preset against the full-size `thesis` preset, in the same server."""

from load_tests.bench import Bench, ratios
from load_tests.servers import tilehalo
from load_tests.workloads import Workload, histories
from tilehalo import Predictor

SECONDS = 3


async def run(bench: Bench) -> None:
    workload = Workload.posts(histories(bench.traces))
    thesis = Predictor(bench.thesis_bundle)
    bench.predictors = {**bench.predictors, thesis.version: thesis}
    rates = []
    for name, options in {"served": (), "thesis": ("--bundle", bench.thesis_bundle)}.items():
        with tilehalo(*options) as server:
            # A slow model sheds a long queue, so each gets the number of connections that suits it.
            trials = {n: (await bench.saturated(server, workload, n)).per_s for n in (16, 64, 256)}
            best = max(trials, key=trials.__getitem__)
            rates.append([(await bench.saturated(server, workload, best)).per_s for _ in range(bench.repeats)])
            bench.show(f"{name}: requests a second, over {best} connections", rates[-1])
            bench.show(f"{name}: lone p50, ms", (await bench.lone(server, workload)).ms(50))
            bench.show(f"{name}: memory, MB", server.memory_mb())
    bench.bar("served's throughput over thesis's", ratios(*rates), ">=", 25)

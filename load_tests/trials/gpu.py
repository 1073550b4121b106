"""`Predictor` by batch size on the CPU and on CUDA, for the `served` and `thesis` presets."""

from load_tests.bench import Bench
from load_tests.replies import agree
from load_tests.trials.doors import time_batches
from load_tests.workloads import histories, thinned
from tilehalo import Predictor

SECONDS = 2


async def run(bench: Bench) -> None:
    requests = histories(bench.traces)
    for name, bundle in {"served": None, "thesis": bench.thesis_bundle}.items():
        cuda, cpu = Predictor(bundle, device="cuda"), Predictor(bundle)
        sample = thinned(requests, 64)
        differing = sum(
            not agree(*pair) for pair in zip(cuda.predict_many(sample), cpu.predict_many(sample), strict=True)
        )
        bench.bar(f"{name}: replies that differ between CUDA and the CPU", differing, "==", 0)
        time_batches(bench, f"{name} on one core", cpu, requests)
        time_batches(bench, f"{name} on CUDA", cuda, requests)

"""An audience that a server learned from streams, against the one that the command builds of the same viewers."""

from dataclasses import replace

from load_tests.bench import Bench
from load_tests.servers import ALL_CORES, tilehalo
from load_tests.watching import PATIENT, ask, of_split, openings, teach, windows_of
from tilehalo.store.audiences import add_traces

SECONDS = 80
"""Of each video: past the end of a minute's block."""
VIDEOS = 3


async def run(bench: Bench) -> None:
    clips, folder = openings(bench.traces, VIDEOS, bench.seconds), bench.folder / "audience"
    earlier, windows = of_split(clips, "new_video"), windows_of(of_split(clips, "test"), every=20)
    add_traces(folder, [replace(trace, video=f"{trace.video} built") for trace in earlier])
    with tilehalo("--audience", folder, "--learn", *PATIENT, cores=ALL_CORES) as server:
        none, built = ask(server, windows), ask(server, windows, " built")
        await teach(server, earlier)
        learned = ask(server, windows)
    bench.show(f"windows scored, after {len(earlier):,} streams", len(windows))
    for name, score in {"no": none, "a built": built, "a learned": learned}.items():
        bench.show(f"error ratio with {name} audience, of {score.audience:.1f} on average", score.error_ratio)
    bench.bar("the built audience's gain", none.error_ratio - built.error_ratio, ">", 0.02)
    bench.bar(
        "learned against built: the gap in error ratio", abs(learned.error_ratio - built.error_ratio), "<=", 0.005
    )

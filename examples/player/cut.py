"""Cuts an equirectangular video into DASH tiles at three qualities, with one FFmpeg command."""

import shutil
import subprocess
import sys
from pathlib import Path
from typing import Annotated

import typer

COLUMNS, ROWS = 6, 3
SHRINK = (4, 2, 1)  # each quality's picture is this many times smaller on a side, lowest quality first
WIDTH_STEP = 2 * COLUMNS * max(SHRINK)  # H.264 wants even sides, in the lowest quality too
FPS = 30
SEGMENT_S = 1
PANORAMA_S = 30
TILES = Path(__file__).parent / "tiles"


def panorama(width: int) -> list[str]:
    """FFmpeg's input for a moving test picture, with the same fine detail in every direction."""
    picture = f"testsrc2=size={width}x{width // 2}:rate={FPS}:duration={PANORAMA_S}"
    return ["-f", "lavfi", "-i", f"{picture},eq=saturation=0.5,drawgrid=w=16:h=16:color=white@0.6,noise=c0s=30"]


def filters(width: int) -> str:
    """Labels the picture of each tile in each quality `[tile-quality]`. Tiles go row by row from the top left."""
    side, tiles = width // COLUMNS, range(COLUMNS * ROWS)
    whole = f"[0:v:0]setpts=PTS-STARTPTS,fps={FPS},scale={width}:{side * ROWS},setsar=1,format=yuv420p"
    graph = [f"{whole},split={len(tiles)}" + "".join(f"[whole{tile}]" for tile in tiles)]
    for tile in tiles:
        row, column = divmod(tile, COLUMNS)
        copies = "".join(f"[copy{tile}-{quality}]" for quality in range(len(SHRINK)))
        graph.append(f"[whole{tile}]crop={side}:{side}:{column * side}:{row * side},split={len(SHRINK)}{copies}")
        graph += [f"[copy{tile}-{q}]scale=iw/{shrink}:-1[{tile}-{q}]" for q, shrink in enumerate(SHRINK)]
    return ";".join(graph)


def adaptation_set(tile: int) -> str:
    """A tile's qualities, and its place in the picture as DASH's spatial relationship description (SRD)."""
    row, column = divmod(tile, COLUMNS)
    place = f"0,{column},{row},1,1,{COLUMNS},{ROWS}"
    srd = f'<SupplementalProperty schemeIdUri="urn:mpeg:dash:srd:2014" value="{place}"/>'
    streams = ",".join(str(tile * len(SHRINK) + quality) for quality in range(len(SHRINK)))
    return f"id={tile},descriptor={srd},streams={streams}"


def cut(
    video: Annotated[
        Path | None, typer.Argument(exists=True, dir_okay=False, help="Unless given, a panorama is generated.")
    ] = None,
    width: Annotated[int, typer.Option(min=4 * WIDTH_STEP, help="The picture's width in the top quality.")] = 2880,
    seconds: Annotated[int | None, typer.Option(min=1, help="Stop after this much of the video.")] = None,
) -> None:
    """Cut an equirectangular video into DASH tiles, in the folder `tiles` beside this file."""
    if not shutil.which("ffmpeg"):
        sys.exit("FFmpeg is not on the PATH; install it first")
    width -= width % WIDTH_STEP
    tiles, frames = range(COLUMNS * ROWS), FPS * SEGMENT_S
    command = ["ffmpeg", "-nostdin", "-loglevel", "error"]
    command += ["-i", str(video.resolve())] if video else panorama(width)
    command += ["-filter_complex", filters(width), *(["-t", str(seconds)] if seconds else [])]
    command += [word for tile in tiles for quality in range(len(SHRINK)) for word in ("-map", f"[{tile}-{quality}]")]
    # Each segment begins with a key frame, so that a tile can change quality there. Without B-frames, the order
    # of decoding is the order of showing.
    command += ["-c:v", "libx264", "-preset", "veryfast", "-crf", "25", "-threads", "1"]
    command += ["-bf", "0", "-g", str(frames), "-sc_threshold", "0"]
    # With one file for each quality of a tile, the manifest lists byte ranges: the exact sizes that `plan` wants.
    command += ["-f", "dash", "-seg_duration", str(SEGMENT_S), "-single_file", "1"]
    command += ["-adaptation_sets", " ".join(map(adaptation_set, tiles)), "video.mpd"]
    TILES.mkdir(exist_ok=True)
    print(f"Cutting {COLUMNS}x{ROWS} tiles at {len(SHRINK)} qualities into {TILES}")
    if subprocess.run(command, cwd=TILES).returncode:
        sys.exit("FFmpeg could not cut the video; its reason is above")


if __name__ == "__main__":
    typer.run(cut)

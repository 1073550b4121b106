import shutil
import subprocess

import numpy as np
import pytest

from tilehalo.geometry.projections import Layout
from tilehalo.geometry.tiles import in_view, view_shares

FACE, SCREEN = 240, 200
needs_ffmpeg = pytest.mark.skipif(not shutil.which("ffmpeg"), reason="FFmpeg is not installed")


def picture(layout):
    """v360's name for the projection, and a picture in which each pixel is its tile's number."""
    tiles = np.arange(layout.tiles, dtype=np.uint8).reshape(layout.faces, layout.rows, layout.columns)
    faces = tiles.repeat(FACE // layout.rows, 1).repeat(FACE // layout.columns, 2)
    if layout.projection == "equirect":
        return "equirect", faces[0].repeat(4, 0).repeat(8, 1)
    if layout.projection == "cubemap":
        return "c3x2", np.block([list(faces[:3]), list(faces[3:])])
    right, left, up, down, front, back = faces
    packed = np.block([[left, front, right], [np.rot90(down), np.rot90(back, -1), np.rot90(up)]])
    padded = [np.pad(half, 2, "edge") for half in np.vsplit(packed, 2)]
    return "eac", np.vstack(padded)


def ffmpeg_shares(layout, yaw, pitch, fov):
    name, pixels = picture(layout)
    view = f"v360={name}:flat:interp=near:yaw={yaw}:pitch={pitch}:h_fov={fov[0]}:v_fov={fov[1]}:w={SCREEN}:h={SCREEN}"
    raw = ["-f", "rawvideo", "-pix_fmt", "gray"]
    command = ["ffmpeg", "-v", "error", *raw, "-s", "{1}x{0}".format(*pixels.shape), "-i", "-", "-vf", view, *raw, "-"]
    screen = subprocess.run(command, input=pixels.tobytes(), capture_output=True, check=True).stdout
    return np.bincount(np.frombuffer(screen, np.uint8), minlength=layout.tiles) / SCREEN**2


@needs_ffmpeg
@pytest.mark.parametrize("layout", [Layout(12, 6), Layout(4, 3, "cubemap"), Layout(4, 3, "eac")], ids=str)
@pytest.mark.parametrize("pose", [(20, 10), (100, -25), (-70, 30), (175, 15), (35, 80), (-120, -75)], ids=str)
def test_tiles_are_where_ffmpeg_shows_them(predictor, layout, pose):
    """The poses look at each face off its centre, so that a face that is turned or mirrored would show."""
    fov, (columns, rows, projection) = (100, 70), layout
    shown = ffmpeg_shares(layout, *pose, fov)
    assert view_shares(np.array(pose), columns, rows, fov, projection) == pytest.approx(shown, abs=0.005)
    assert in_view(np.array(pose), columns, rows, fov, projection)[shown > 0.001].all()

    tiles = layout._asdict() | {"fov_deg": fov, "segment_s": 0.2, "segments": 1}
    (segment,) = predictor.predict([pose] * 31, tiles=tiles, fields=["tiles", "tiles.share"])["tiles"]
    assert abs(segment["share"] - shown).sum() < 0.2
    assert set(np.flatnonzero(shown > 0.03)) <= set(segment["halo"])
    assert np.array(segment["probability"])[shown > 0.03].min() > 0.75


@pytest.mark.parametrize(
    "layout", [Layout(5, 3), Layout(1, 1), Layout(3, 3, "cubemap"), Layout(4, 4, "eac"), Layout(3, 2, "eac")], ids=str
)
def test_a_turn_moves_each_tile_along_its_ring(layout):
    rings, (columns, rows, projection) = layout.rings(), layout
    assert set(rings.ravel()) == set(range(layout.tiles))
    for pitch in (-70, 10, 65):
        poses = np.array([(10, pitch), (10 + 360 / len(rings), pitch)])
        before, after = view_shares(poses, columns, rows, (120, 100), projection)
        assert after[rings] == pytest.approx(np.roll(before[rings], 1, 0), abs=1e-4)

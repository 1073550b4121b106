import numpy as np
import pytest

from tilehalo.errors import TilehaloError, TraceError
from tilehalo.replay.sizes import Sizes
from tilehalo.request.schema import Tiles

BYTES = np.arange(1, 9).reshape(2, 2, 2) * 1000  # segments, tiles, qualities
HEADER = "video,columns,rows,segment,tile,quality,bytes"
ROWS = [f"clip,2,1,{segment},{tile},{quality},{size}" for (segment, tile, quality), size in np.ndenumerate(BYTES)]


def read(tmp_path, *lines):
    (tmp_path / "sizes.csv").write_text("\n".join(lines), encoding="utf-8")
    return Sizes.read(tmp_path / "sizes.csv")


def test_rows_may_come_in_any_order(tmp_path):
    sizes = read(tmp_path, "Tile sizes", HEADER.upper(), *reversed(ROWS))
    assert (sizes.columns, sizes.rows, sizes.videos["clip"].tolist()) == (2, 1, BYTES.tolist())
    assert sizes.ladder_mbps(segment_s=2) == pytest.approx([0.032, 0.04])


def test_segments_may_count_from_one_and_a_qp_may_name_a_quality(tmp_path):
    rows = [f"2;1;{s + 1};{tile};{(38, 22)[q]};{size}" for (s, tile, q), size in np.ndenumerate(BYTES)]
    sizes = read(tmp_path, "columns;rows;segment;tile;quality;bytes", *rows)
    assert sizes.videos["sizes"].tolist() == BYTES.tolist()


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        (ROWS[:5] + ROWS[6:], "no row for segment 1, tile 0, quality 1"),
        (ROWS[:-1], "no row for segment 1, tile 1, quality 1"),
        ([*ROWS, "clip,2,1,99999999999,0,0,5"], "no row for segment 2, tile 0, quality 0"),
        ([*ROWS, ROWS[2]], "line 10: this video, segment, tile and quality came before"),
        ([*ROWS, "clip,2,1,0,2,0,5"], "line 10: tile is 2; number the tiles of a 2x1 grid from 0"),
        ([*ROWS, "other,3,1,0,0,0,5"], "line 10: columns is 3, and 2 above"),
        ([*ROWS, "other,2,1,0,0,0,5", "other,2,1,0,1,0,5"], "the same number of qualities"),
        (["clip,2,1,0,0,0,0"], "line 2: bytes is 0; give a whole number from 1 up"),
        (["clip,2,1,0,0,0,1.670"], "line 2: bytes is 1.67"),
    ],
)
def test_a_bad_file_is_refused_with_its_cause(tmp_path, rows, cause):
    with pytest.raises(TraceError, match=cause):
        read(tmp_path, HEADER, *rows)


def test_made_up_sizes_run_from_the_low_rate_to_the_high_one():
    tiles = Tiles(columns=12, rows=6, segment_s=2)
    assert Sizes.made_up(tiles, 5, 40).ladder_mbps(2) == pytest.approx([5, 10, 20, 40])
    with pytest.raises(TilehaloError, match="above that"):
        Sizes.made_up(tiles, 5, 5)

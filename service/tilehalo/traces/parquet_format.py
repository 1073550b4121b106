"""Trace files as Parquet."""

import io
from collections.abc import Iterator
from itertools import chain
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from tilehalo.errors import TraceError
from tilehalo.traces.columns import BATCH_ROWS, POSE, find_columns, to_rows, to_tables
from tilehalo.traces.numbers import shown
from tilehalo.traces.rows import Locate, Origin, Rows

VERSION = 1
VERSION_KEY = b"tilehalo.traces.version"
RECORDED_KEY = b"tilehalo.traces.recorded"
MAX_ROWS = 500_000_000
"""Parquet can pack more rows into a small file than any memory holds."""


def read(path: Path, named: bool) -> tuple[Rows, Locate, Origin]:

    def locate(row: int) -> str:
        return f"{path}, row {row + 1}"

    with path.open("rb") as source:
        try:
            file = pq.ParquetFile(source, page_checksum_verification=True)
            metadata = file.schema_arrow.metadata or {}
            if (version := metadata.get(VERSION_KEY, b"%d" % VERSION)) != b"%d" % VERSION:
                raise TraceError(
                    f"{path}: its trace format is version {shown(version.decode(errors='replace'))}, "
                    f"and this tilehalo reads version {VERSION}; upgrade tilehalo"
                )
            return to_rows(_batches(path, file, named), locate, named, str), locate, _origin(metadata)
        except MemoryError:  # Arrow's is an ArrowException too
            raise
        except (pa.ArrowException, OSError, UnicodeDecodeError) as error:
            raise TraceError(f"{path}: damaged, or not Parquet: {shown(str(error), 200)}") from error


def is_recording(path: Path) -> bool:
    """False too for a file that cannot be read, which `read` then explains."""
    try:
        return _origin(pq.read_schema(path).metadata or {}) == "recorded"
    except (pa.ArrowException, OSError, UnicodeDecodeError):
        return False


def _origin(metadata: dict[bytes, bytes]) -> Origin:
    return "recorded" if RECORDED_KEY in metadata else "written" if VERSION_KEY in metadata else "foreign"


def _batches(path: Path, file: Any, named: bool) -> Iterator[dict[str, Any]]:
    if file.metadata.num_rows > MAX_ROWS:
        raise TraceError(f"{path}: {file.metadata.num_rows:,} rows is over the limit of {MAX_ROWS:,}; give a sample")
    header = file.schema_arrow.names
    columns = {name: header[i] for name, i in find_columns(str(path), header, named).items()}
    for batch in file.iter_batches(BATCH_ROWS, columns=list(columns.values()), use_threads=False):
        yield {name: _plain(path, name, batch[stored]) for name, stored in columns.items()}


def _plain(path: Path, name: str, column: Any) -> Any:
    """Floats for a numeric pose column, and text for any other."""
    kind = column.type.value_type if pa.types.is_dictionary(column.type) else column.type
    if pa.types.is_nested(kind) or (name in POSE and pa.types.is_temporal(kind)):
        raise TraceError(f"{path}: {name} has the type {kind}; store it as {'numbers' if name in POSE else 'text'}")
    if name in POSE and (pa.types.is_floating(kind) or pa.types.is_integer(kind)):
        return column.cast(pa.float64(), safe=False)
    return column.cast(pa.string())


def encode(rows: Rows, recorded: bool) -> bytes:
    metadata = {VERSION_KEY: b"%d" % VERSION} | ({RECORDED_KEY: b"true"} if recorded else {})
    sink, tables = io.BytesIO(), to_tables(rows, str)
    first = next(tables)
    schema = first.schema.with_metadata(metadata)
    with pq.ParquetWriter(sink, schema, compression="zstd", write_page_checksum=True) as writer:
        for table in chain([first], tables):
            writer.write_table(table)
    return sink.getvalue()

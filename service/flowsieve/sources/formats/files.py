"""Read files of flows in pieces, so that memory does not grow with their length."""

import gzip
import io
import json
import re
import shutil
import tempfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO, Literal, cast

import polars as pl

from flowsieve.errors import FlowsieveError, TooLarge, UnreadableFlows
from flowsieve.flows.batch import Flows
from flowsieve.flows.schema import Schema
from flowsieve.limits import MAX_LINE_CHARS
from flowsieve.sources.formats import arrow, packets
from flowsieve.sources.formats.cells import Table, to_flows
from flowsieve.sources.formats.delimited import DelimitedReader
from flowsieve.sources.formats.objects import ObjectReader, objects_table, split_json, split_lines

_BLOCK_CHARS = 2 * 2**20
_BLOCK_ROWS = 25_000
GZIP = b"\x1f\x8b"
_PARQUET, _ZIP = b"PAR1", b"PK\x03\x04"
_BINARY = (GZIP, _PARQUET, _ZIP, arrow.FILE_MAGIC, arrow.MARKER, *packets.MAGIC)
_ARRAY = re.compile(rb"(\xef\xbb\xbf)?\s*\[\s*[{\]]")
_OBJECT_LINES = re.compile(rb"(\xef\xbb\xbf)?\s*\{[ \t]*\"")
_OBJECT = re.compile(rb"(\xef\xbb\xbf)?\s*\{\s*\"")
_BETWEEN_VALUES = re.compile(r"[\s,]*")
# Only where each value ends is wanted, so its numbers are not worked out.
_SCANNER = json.JSONDecoder(parse_float=len, parse_int=len, object_pairs_hook=len)

#: A piece of a file: a table, or JSON text with whether it is one object a line.
Piece = Table | tuple[bytes, bool]


def read_flows(path: Path, schema: Schema, labels: bool = False) -> Iterator[Flows]:
    """A file's flows in order, in batches. Its format is told by its content."""
    objects = ObjectReader(schema, labels)
    with naming(path):
        for piece in _pieces(path, schema):
            if isinstance(piece, Table):
                flows = to_flows(piece, schema, labels)
            else:
                text, by_line = piece
                flows = objects.read_lines(text) if by_line else objects.read_json(text)
            schema.check_meter(flows.values)
            yield flows


def read_tables(path: Path) -> Iterator[Table]:
    """A file's cells under its own column names, for when there is no schema yet."""
    with naming(path):
        for piece in _pieces(path, None):
            if isinstance(piece, Table):
                yield piece
            else:
                text, by_line = piece
                yield objects_table(split_lines(text) if by_line else split_json(text))


def read_pieces(path: Path) -> Iterator[Piece]:
    """A file in pieces that a service can read, for passing it on."""
    with naming(path):
        yield from _pieces(path, None)


def line_format(head: bytes) -> Literal["csv", "ndjson"] | None:
    """The format of a file that starts like this, if it is one with a flow on each line."""
    if _OBJECT_LINES.match(head):
        return "ndjson"
    return None if head.startswith(_BINARY) or _ARRAY.match(head) or _OBJECT.match(head) else "csv"


def read_delimited(stream: BinaryIO, schema: Schema | None) -> Iterator[Table]:
    reader = DelimitedReader(schema)
    for block in _line_blocks(decode_text(stream)):
        yield from reader.read(block)


def json_blocks(stream: BinaryIO, by_line: bool) -> Iterator[bytes]:
    """Long JSON as several short documents."""
    return map(str.encode, (_line_blocks if by_line else _array_blocks)(decode_text(stream)))


def decode_text(stream: BinaryIO) -> io.TextIOWrapper:
    return io.TextIOWrapper(stream, encoding="utf-8-sig", errors="replace")


@contextmanager
def naming(path: Path) -> Iterator[None]:
    try:
        yield
    except FlowsieveError as error:
        raise type(error)(f"{path}: {error}") from error
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise UnreadableFlows(f"{path}: the gzip file is damaged or cut short: {error}") from error
    except OSError as error:
        raise UnreadableFlows(f"{path}: {error.strerror or error}.") from error
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
        raise UnreadableFlows(f"{path}: the file is damaged or cut short: {error}") from error


def _pieces(path: Path, schema: Schema | None) -> Iterator[Piece]:
    with path.open("rb") as file:
        zipped = file.peek(2)[:2] == GZIP
        stream = cast(io.BufferedReader, gzip.GzipFile(fileobj=file)) if zipped else file
        head = stream.peek(4096)
        if not head.strip(b"\xef\xbb\xbf \r\n"):
            raise UnreadableFlows("the file is empty.")
        if head.startswith((_PARQUET, arrow.FILE_MAGIC)):
            scan = pl.scan_parquet if head.startswith(_PARQUET) else pl.scan_ipc
            with _on_disk(path, stream, zipped) as plain:
                yield from _slices(scan(plain, glob=False))
        elif head.startswith(arrow.MARKER):
            with _on_disk(path, stream, zipped) as plain:
                for frame in arrow.read_stream(plain):
                    yield from _slices(frame.lazy())
        elif head.startswith(packets.MAGIC):
            with _on_disk(path, stream, zipped) as plain, packets.metered(plain) as flows:
                yield from read_delimited(flows, schema)
        elif head.startswith(_ZIP):
            raise UnreadableFlows("this is a zip file or a spreadsheet. Unpack it, or save as CSV.")
        elif _ARRAY.match(head):
            yield from ((block, False) for block in json_blocks(stream, by_line=False))
        elif _OBJECT_LINES.match(head):
            yield from ((block, True) for block in json_blocks(stream, by_line=True))
        elif _OBJECT.match(head):
            yield stream.read(_BLOCK_CHARS), False
        else:
            yield from read_delimited(stream, schema)


@contextmanager
def _on_disk(path: Path, stream: BinaryIO, zipped: bool) -> Iterator[Path]:
    """For readers that need a plain file: `path`, or a copy of what it unpacks to or pipes in."""
    if path.is_file() and not zipped:
        yield path
        return
    with tempfile.NamedTemporaryFile() as copy:
        shutil.copyfileobj(stream, copy)
        copy.flush()
        yield Path(copy.name)


def _slices(frame: pl.LazyFrame) -> Iterator[Table]:
    rows = frame.select(pl.len()).collect().item()
    for start in range(0, max(rows, 1), _BLOCK_ROWS):
        yield Table.of(frame.slice(start, _BLOCK_ROWS).collect())


def _line_blocks(text: io.TextIOWrapper) -> Iterator[str]:
    while block := text.read(_BLOCK_CHARS):
        rest = text.readline(MAX_LINE_CHARS)
        if len(rest) == MAX_LINE_CHARS:
            raise TooLarge(f"a line is longer than the limit of {MAX_LINE_CHARS:,} characters.")
        yield block + rest


def _array_blocks(text: io.TextIOWrapper) -> Iterator[str]:
    """Cut one long array into several short ones."""
    block = text.read(_BLOCK_CHARS)
    while more := text.read(_BLOCK_CHARS):
        end = start = block.find("[") + 1
        with suppress(ValueError, RecursionError):  # The last value runs on into `more`.
            while True:
                at = cast(re.Match[str], _BETWEEN_VALUES.match(block, end)).end()
                end = _SCANNER.raw_decode(block, at)[1]
        if end == start or block[: start - 1].strip():
            raise UnreadableFlows("this is not valid JSON, or not an array of flow objects.")
        yield block[:end] + "]"
        block = "[" + (block[end:] + more).lstrip().removeprefix(",")
    yield block

"""Read files of flows in pieces, so that memory does not grow with their length."""

import gzip
import io
import logging
import re
import shutil
import tempfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO, Literal, cast

import polars as pl

from flowsieve.errors import FlowsieveError, TooLarge, UnreadableFlows
from flowsieve.flows.batch import Flows
from flowsieve.flows.options import DEFAULT_OPTIONS, ReadOptions
from flowsieve.flows.schema import Schema
from flowsieve.limits import MAX_LINE_CHARS
from flowsieve.sources.formats import arrow, captures, nfcapd, packets
from flowsieve.sources.formats.cells import Table
from flowsieve.sources.formats.delimited import DAMAGED_LINE, DelimitedReader
from flowsieve.sources.formats.json_text import array_blocks, objects_table, split
from flowsieve.sources.formats.objects import ObjectReader
from flowsieve.sources.tables import renamed, unpaired, whole_input

_BLOCK_CHARS = 2 * 2**20
_BLOCK_ROWS = 25_000
GZIP = b"\x1f\x8b"
_PARQUET, _ZIP = b"PAR1", b"PK\x03\x04"
_BINARY = (GZIP, _PARQUET, _ZIP, arrow.FILE_MAGIC, arrow.MARKER, *captures.MAGIC, *nfcapd.MAGIC)
_ARRAY = re.compile(rb"(\xef\xbb\xbf)?\s*\[\s*[{\]]")
_OBJECT_LINES = re.compile(rb"(\xef\xbb\xbf)?\s*\{[ \t]*\"")
_OBJECT = re.compile(rb"(\xef\xbb\xbf)?\s*\{\s*\"")

log = logging.getLogger(__name__)

#: A piece of a file: a table, or JSON text with whether it is one object a line.
Piece = Table | tuple[bytes, bool]


def read_flows(
    path: Path, schema: Schema, labels: bool = False, options: ReadOptions = DEFAULT_OPTIONS
) -> Iterator[Flows]:
    """A file's flows in order, in batches. Its format is told by its content."""
    objects = ObjectReader(schema, labels, options)

    def read(piece: Piece) -> Flows:
        if isinstance(piece, Table):
            flows = unpaired(renamed(piece, options.columns), schema, labels, options)
        else:
            flows = objects.unpaired(*piece)
        schema.check_meter(flows.values)
        return flows

    with naming(path):
        pieces = _pieces(path, None if options.columns else schema)
        yield from whole_input(map(read, pieces), schema, str(path))


def read_tables(
    path: Path, options: ReadOptions = DEFAULT_OPTIONS, quiet: bool = True
) -> Iterator[Table]:
    """A file's cells under its own column names, for when there is no schema yet."""
    with naming(path):
        for piece in _pieces(path, None, quiet):
            table = piece if isinstance(piece, Table) else objects_table(split(*piece))
            yield renamed(table, options.columns)


def read_pieces(path: Path) -> Iterator[Piece]:
    """A file in pieces that a service can read, for passing it on."""
    with naming(path):
        yield from _pieces(path, None)


@contextmanager
def unpacked(path: Path) -> Iterator[BinaryIO]:
    with path.open("rb") as file:
        yield cast(BinaryIO, gzip.GzipFile(fileobj=file)) if file.peek(2)[:2] == GZIP else file


def head_of(path: Path) -> bytes:
    with naming(path), unpacked(path) as file:
        return file.read(512)


def line_format(head: bytes) -> Literal["csv", "ndjson"] | None:
    """The format of a file that starts like this, if it is one with a flow on each line."""
    if _OBJECT_LINES.match(head):
        return "ndjson"
    return None if head.startswith(_BINARY) or _ARRAY.match(head) or _OBJECT.match(head) else "csv"


def read_delimited(
    stream: BinaryIO, schema: Schema | None, is_file: bool = False
) -> Iterator[Table]:
    reader = DelimitedReader(schema)
    for block in _line_blocks(decode_text(stream), is_file):
        yield from reader.read(block)


def json_blocks(stream: BinaryIO, by_line: bool, is_file: bool = False) -> Iterator[bytes]:
    """Long JSON as several short documents."""
    text = decode_text(stream)
    blocks = _line_blocks(text, is_file) if by_line else array_blocks(text, _BLOCK_CHARS)
    return map(str.encode, blocks)


def decode_text(stream: BinaryIO) -> io.TextIOWrapper:
    return io.TextIOWrapper(stream, encoding="utf-8-sig", errors="replace")


@contextmanager
def naming(path: Path) -> Iterator[None]:
    try:
        yield
    except FlowsieveError as error:
        raise type(error)(f"{path}: {error}") from error
    except EOFError as error:
        raise UnreadableFlows(
            f"{path}: the gzip file is cut short. To read the flows before the cut, unpack it "
            "first: gzip -dc < FILE > FLOWS"
        ) from error
    except (gzip.BadGzipFile, zlib.error) as error:
        raise UnreadableFlows(f"{path}: the gzip file is damaged or cut short: {error}") from error
    except OSError as error:
        raise UnreadableFlows(f"{path}: {error.strerror or error}.") from error
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
        raise UnreadableFlows(f"{path}: the file is damaged or cut short: {error}") from error


def _pieces(path: Path, schema: Schema | None, quiet: bool = False) -> Iterator[Piece]:
    """`quiet` is for a first look, so that what is wrong with a file is said only once."""

    def warn(shortfall: str) -> None:
        if not quiet:
            log.warning("%s: %s.", path, shortfall)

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
        elif head.startswith(captures.MAGIC):
            with packets.metered(captures.Capture(stream), warn) as flows:
                yield from read_delimited(flows, schema)
        elif head.startswith(nfcapd.MAGIC):
            with _on_disk(path, stream, zipped) as plain:
                reader = DelimitedReader(schema)
                for text in nfcapd.csv_blocks(plain, warn):
                    yield from reader.read(text)
        elif head.startswith(_ZIP):
            raise UnreadableFlows("this is a zip file or a spreadsheet. Unpack it, or save as CSV.")
        elif _ARRAY.match(head):
            yield from ((block, False) for block in json_blocks(stream, by_line=False))
        elif _OBJECT_LINES.match(head):
            yield from ((block, True) for block in json_blocks(stream, True, is_file=True))
        elif _OBJECT.match(head):
            yield stream.read(_BLOCK_CHARS), False
        else:
            yield from read_delimited(stream, schema, is_file=True)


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


def _line_blocks(text: io.TextIOWrapper, is_file: bool) -> Iterator[str]:
    """In a file, a line that is too long or holds zeros, as after a crash, is one bad row."""
    started = False
    while block := text.read(_BLOCK_CHARS):
        block += (rest := text.readline(MAX_LINE_CHARS))
        started = is_file and (started or "\n" in block.partition("\0")[0])
        if len(rest) == MAX_LINE_CHARS:
            if not started:
                raise TooLarge(f"a line is longer than the limit of {MAX_LINE_CHARS:,} characters.")
            while rest and not rest.endswith("\n"):
                rest = text.readline(MAX_LINE_CHARS)
            block = block[: block.rfind("\n") + 1] + DAMAGED_LINE + "\n"
        yield without_zeros(block) if started else block


def without_zeros(text: str) -> str:
    if "\0" not in text:
        return text
    return "\n".join(DAMAGED_LINE if "\0" in line else line for line in text.split("\n"))

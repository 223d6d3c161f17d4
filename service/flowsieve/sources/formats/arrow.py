"""Read Arrow IPC in bounded memory."""

import struct
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from flatbuffers import number_types
from flatbuffers.table import Table as Flatbuffer

from flowsieve.errors import FlowsieveError, TooLarge, UnreadableFlows
from flowsieve.limits import MAX_BODY_BYTES, MAX_CELLS, check_rows
from flowsieve.sources.formats.cells import Table

FILE_MAGIC, MARKER = b"ARROW1", b"\xff\xff\xff\xff"
_PIECE_BYTES = 4 * 2**20
# From Arrow's Message.fbs: two kinds of message, and where each table keeps its fields.
_DICTIONARY_BATCH, _RECORD_BATCH = 2, 3
_KIND, _HEADER, _BODY_LENGTH = 6, 8, 10
_ROWS, _NODES, _BUFFERS, _COMPRESSION = 4, 6, 8, 10
_DICTIONARY_DATA = 6


def read_arrow(body: bytes) -> Table:
    """A request's body, unless it would be too large once unpacked."""
    is_file = body.startswith(FILE_MAGIC)
    with _as_unreadable():
        _check_size(body, 8 if is_file else 0)
        return Table.of((pl.read_ipc if is_file else pl.read_ipc_stream)(body))


def read_stream(path: Path) -> Iterator[pl.DataFrame]:
    """A long stream, a few record batches at a time. polars would read it whole."""
    from arro3.core import Table as Batches
    from arro3.io import read_ipc_stream

    with _as_unreadable():
        reader, piece, size = read_ipc_stream(str(path)), list[Any](), 0
        schema = reader.schema
        for batch in reader:
            if size > _PIECE_BYTES:
                yield pl.DataFrame(Batches.from_batches(piece, schema=schema))
                piece, size = [], 0
            piece.append(batch)
            size += batch.nbytes
        yield pl.DataFrame(Batches.from_batches(piece, schema=schema))


@contextmanager
def _as_unreadable() -> Iterator[None]:
    try:
        yield
    except FlowsieveError:
        raise
    except (Exception, pl.exceptions.PanicException) as error:  # arro3 raises bare Exceptions.
        raise UnreadableFlows(f"This is not readable Arrow IPC: {str(error)[:200]}") from error


def _check_size(body: bytes, at: int) -> None:
    """A few compressed bytes can claim gigabytes, and no Arrow reader takes a limit."""
    rows = size = cells = 0
    for kind, header, data in _messages(body, at):
        batch = header if kind == _RECORD_BATCH else _child(header, _DICTIONARY_DATA)
        rows += _count(batch, _ROWS) if kind == _RECORD_BATCH else 0
        cells += sum(count for count, _ in _pairs(batch, _NODES))
        if batch.Offset(_COMPRESSION):  # Each compressed buffer starts with its unpacked size.
            size += sum(
                max(struct.unpack_from("<q", data, offset)[0], stored)
                for offset, stored in _pairs(batch, _BUFFERS)
                if stored
            )
        check_rows(rows)
        if size > MAX_BODY_BYTES or cells > MAX_CELLS:
            raise TooLarge("The Arrow table is too large once unpacked. Send smaller batches.")


def _messages(body: bytes, at: int) -> Iterator[tuple[int, Flatbuffer, memoryview]]:
    """The kind, header and data of each message that holds values."""
    if not body.startswith(MARKER, at):
        # Some writers leave the frame off a file's first message, which is only the schema.
        at = body.index(MARKER, at, None if at else 4)
    while at < len(body) and (length := struct.unpack_from("<I", body, at + 4)[0]):
        message = Flatbuffer(body, Flatbuffer(body, 0).Indirect(at + 8))
        data = at + 8 + length
        if (at := data + _count(message, _BODY_LENGTH)) > len(body):
            raise ValueError("it is cut short")
        kind = message.GetSlot(_KIND, 0, number_types.Uint8Flags)
        if kind in (_DICTIONARY_BATCH, _RECORD_BATCH):
            yield kind, _child(message, _HEADER), memoryview(body)[data:at]


def _count(table: Flatbuffer, field: int) -> int:
    return int(table.GetSlot(field, 0, number_types.Uint64Flags))


def _child(table: Flatbuffer, field: int) -> Flatbuffer:
    return Flatbuffer(table.Bytes, table.Indirect(table.Pos + table.Offset(field)))


def _pairs(table: Flatbuffer, field: int) -> Any:
    if not (at := table.Offset(field)):
        return []
    count = min(table.VectorLen(at), 2**16)
    return np.frombuffer(table.Bytes, "<u8", 2 * count, table.Vector(at)).reshape(-1, 2).tolist()

"""Read Arrow IPC in bounded memory: polars reads a stream whole, whatever its size."""

import struct
from collections.abc import Iterator
from contextlib import contextmanager
from typing import BinaryIO

import polars as pl

from flowsieve.errors import TooLarge, UnreadableFlows
from flowsieve.limits import MAX_BODY_BYTES, MAX_CELLS, check_rows
from flowsieve.sources.formats.cells import Table

FILE_MAGIC, MARKER = b"ARROW1", b"\xff\xff\xff\xff"
_SCHEMA, _DICTIONARY_BATCH, _RECORD_BATCH = 1, 2, 3
_PIECE_BYTES = 4 * 2**20


def read_arrow(body: bytes) -> Table:
    """A request's body, unless it would be too large once unpacked."""
    is_file = body.startswith(FILE_MAGIC)
    with _as_unreadable():
        _check_size(body, 8 if is_file else 0)
        return Table.of((pl.read_ipc if is_file else pl.read_ipc_stream)(body))


def read_stream(stream: BinaryIO) -> Iterator[pl.DataFrame]:
    """A long stream, a few record batches at a time."""
    # What later batches still need: the schema, and each dictionary by its id.
    context: dict[int | None, bytes] = {}
    piece, size = list[bytes](), 0
    with _as_unreadable():
        while (frame := stream.read(8)) and (length := _read(frame, "<I", 4)):
            if size > _PIECE_BYTES:
                yield pl.read_ipc_stream(b"".join(piece))
                piece, size = list(context.values()), 0
            message = _Flatbuffer(header := stream.read(length), 0)
            kind, data = message.number(1, "<B"), stream.read(message.number(3, "<Q"))
            piece += (frame, header, data)
            if kind == _SCHEMA:
                context[None] = frame + header
            elif kind == _DICTIONARY_BATCH:
                name, is_delta = message.table(2).number(0, "<q"), message.table(2).number(2, "<B")
                context[name] = context.get(name, b"") * is_delta + frame + header + data
            else:
                size += len(data)
        yield pl.read_ipc_stream(b"".join(piece))


@contextmanager
def _as_unreadable() -> Iterator[None]:
    try:
        yield
    except (
        struct.error,
        MemoryError,
        OSError,
        OverflowError,
        ValueError,
        pl.exceptions.PolarsError,
        pl.exceptions.PanicException,
    ) as error:
        raise UnreadableFlows(f"This is not readable Arrow IPC: {str(error)[:200]}") from error


def _check_size(body: bytes, at: int) -> None:
    """Walk the messages' headers. A few compressed bytes can claim gigabytes."""
    rows = size = cells = 0
    if not body.startswith(MARKER, at):
        # Some writers leave the frame off a file's first message, which is only the schema.
        at = body.index(MARKER, at, None if at else 4)
    while at < len(body) and (length := _read(body, "<I", at + 4)):
        message = _Flatbuffer(body, at + 8)
        kind, data = message.number(1, "<B"), at + 8 + length
        at = data + message.number(3, "<Q")
        if at > len(body):
            raise ValueError("it is cut short")
        if kind not in (_DICTIONARY_BATCH, _RECORD_BATCH):
            continue
        batch = message.table(2) if kind == _RECORD_BATCH else message.table(2).table(1)
        rows += batch.number(0, "<Q") if kind == _RECORD_BATCH else 0
        cells += sum(count for count, _ in batch.pairs(1))
        if batch.has(3):  # Each compressed buffer starts with its unpacked size.
            buffers = ((data + offset, stored) for offset, stored in batch.pairs(2) if stored)
            size += sum(max(_read(body, "<q", start), stored) for start, stored in buffers)
        check_rows(rows)
        if size > MAX_BODY_BYTES or cells > MAX_CELLS:
            raise TooLarge("The Arrow table is too large once unpacked. Send smaller batches.")


def _read(body: bytes, kind: str, at: int) -> int:
    return int(struct.unpack_from(kind, body, at)[0])


class _Flatbuffer:
    """A table in the FlatBuffers encoding, whose fields are known by number."""

    def __init__(self, body: bytes, pointer: int) -> None:
        self._body = body
        self._start = pointer + _read(body, "<I", pointer)
        self._index = self._start - _read(body, "<i", self._start)

    def has(self, field: int) -> int:
        entry = 4 + 2 * field
        if entry >= _read(self._body, "<H", self._index):
            return 0
        return _read(self._body, "<H", self._index + entry)

    def number(self, field: int, kind: str) -> int:
        return _read(self._body, kind, self._start + at) if (at := self.has(field)) else 0

    def table(self, field: int) -> "_Flatbuffer":
        return _Flatbuffer(self._body, self._start + self.has(field))

    def pairs(self, field: int) -> list[tuple[int, int]]:
        if not self.has(field):
            return []
        start = self._start + self.has(field) + self.number(field, "<I") + 4
        count = min(_read(self._body, "<I", start - 4), 2**16)
        return list(struct.iter_unpack("<QQ", self._body[start : start + 16 * count]))

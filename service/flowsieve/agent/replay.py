"""Sources that are read once from start to end: finished files, pipes and live packets."""

import os
import queue
import threading
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from msgspec.structs import replace

from flowsieve.agent.batches import BATCH_ROWS, BLOCK_BYTES, Batch, Lines, cut_flows, cut_pieces
from flowsieve.agent.sender import Sender, Stopped
from flowsieve.errors import FlowsieveError
from flowsieve.flows.options import DEFAULT_OPTIONS, ReadOptions
from flowsieve.sources.formats import captures
from flowsieve.sources.formats.files import (
    head_of,
    line_format,
    naming,
    read_flows,
    read_pieces,
    read_tables,
    unpacked,
)
from flowsieve.sources.formats.packets import Meter
from flowsieve.sources.logs import log_of
from flowsieve.sources.timing import needs_settling, settled

POLL_SECONDS = 0.25
_PIPE_BYTES = 64 * 2**10
# Past this the pipe fills, and its writer waits.
_PIPE_READS_HELD = 256


def file_batches(
    path: Path, rows: int = BATCH_ROWS, options: ReadOptions = DEFAULT_OPTIONS
) -> Iterator[Batch]:
    """A file in any format. The same file is always cut the same way."""
    head = (
        None if head_of(path).startswith(captures.MAGIC) else next(read_tables(path, options), None)
    )
    if head is not None and needs_settling(head):
        options = settled(path, options)
    # The two directions of a connection must meet before the file is cut into batches.
    if head is not None and (log := log_of(head.header)) and log.pairing:
        return cut_flows(read_flows(path, log.fixed, False, options), log.fixed, rows)
    return (replace(batch, options=options.query()) for batch in _as_written(path, rows))


def _as_written(path: Path, rows: int) -> Iterator[Batch]:
    with naming(path), unpacked(path) as file:
        data = file.read(BLOCK_BYTES)
        if data.strip() and line_format(data):
            lines = Lines(rows)
            while data:
                yield from lines.feed(data)
                data = file.read(BLOCK_BYTES)
            yield from lines.feed(b"", last=True)
            return
    yield from cut_pieces(read_pieces(path), rows)


def send_file(path: Path, sender: Sender, rows: int) -> None:
    if is_pipe(path):
        send_pipe(path, sender, rows)
        return
    for batch in file_batches(path, rows, sender.options):
        if sender.stop.requested:
            raise Stopped(f"Stopped before the end of {path}.")
        sender.send(batch, str(path))


def is_pipe(path: Path) -> bool:
    return str(path) in ("-", "/dev/stdin") or path.is_fifo()


def send_pipe(path: Path, sender: Sender, rows: int = BATCH_ROWS) -> None:
    if str(path) == "-":
        _forward(lambda: 0, "standard input", sender, rows)
    else:
        _forward(lambda: os.open(path, os.O_RDONLY), str(path), sender, rows)


def send_packets(interface: str, sender: Sender) -> None:
    with Meter(interface, live=True) as meter:
        _forward(meter.flows.fileno, interface, sender, BATCH_ROWS, meter.finish)
        if sender.stop.requested:
            return
        try:
            meter.check()
        except FlowsieveError as error:
            raise FlowsieveError(
                f"{interface}: {error} Capturing needs an interface that is up, and root or "
                "CAP_NET_RAW."
            ) from error


def _forward(
    descriptor: Callable[[], int],
    source: str,
    sender: Sender,
    rows: int,
    finish: Callable[[], None] | None = None,
) -> None:
    """Send a pipe's lines as they come. On a stop, `finish` asks the writer for its last ones."""
    reads: queue.Queue[bytes | OSError] = queue.Queue(_PIPE_READS_HELD)

    def read() -> None:
        try:
            pipe = descriptor()  # Opening a named pipe waits for its writer.
            while data := os.read(pipe, _PIPE_BYTES):
                reads.put(data)
            reads.put(b"")
        except OSError as error:
            reads.put(error)

    threading.Thread(target=read, daemon=True).start()
    lines, ended, left = Lines(rows), False, None
    while not ended and left != 0:
        if sender.stop.requested and finish is not None:
            finish()
            time.sleep(0.05)
        elif sender.stop.requested:
            left = reads.qsize() if left is None else left
        elif reads.empty():
            sender.stop.wait(POLL_SECONDS)
        data = b""
        while not ended and left != 0 and len(data) < BLOCK_BYTES and not reads.empty():
            if isinstance(more := reads.get(), OSError):
                raise FlowsieveError(f"{source}: {more.strerror}.")
            data, ended, left = data + more, not more, left and left - 1
        with naming(Path(source)):
            batches = lines.feed(data, last=ended)
        for batch in batches:
            sender.send(batch, source)

"""Cut a sender's input into batches. Nearly always, only the service reads the flows in them."""

import io
import secrets
from collections.abc import Iterator
from itertools import groupby
from operator import itemgetter

import msgspec
from msgspec.structs import replace

from flowsieve.errors import TooLarge, UnreadableFlows
from flowsieve.flows import Flows, Schema
from flowsieve.limits import MAX_LINE_CHARS
from flowsieve.sources.formats.bodies import Format
from flowsieve.sources.formats.cells import Table
from flowsieve.sources.formats.delimited import DelimitedReader
from flowsieve.sources.formats.files import Piece, decode_text, line_format, without_zeros
from flowsieve.sources.formats.json_text import split_json
from flowsieve.sources.tables import as_table

#: How much is read at once, and so about the most that a batch of lines holds.
BLOCK_BYTES = 512 * 2**10
BATCH_ROWS = 1_000
# With more text than this and still no header, there is not going to be one.
_TITLE_BYTES = 1_024


class Batch(msgspec.Struct, frozen=True):
    body: bytes
    kind: Format
    #: Each flow's line in its file, or its row where the format has no lines.
    places: list[int]
    #: A batch that is sent again under the same key counts once.
    key: str = msgspec.field(default_factory=lambda: secrets.token_hex(16))
    #: `ReadOptions` for the service, as a query.
    options: str = ""
    #: Why each row that the sender itself rejected, and left out of `body`, was rejected.
    left_out: list[str] = []


class Heading(msgspec.Struct, frozen=True):
    """All that the lines read so far say about the lines to come."""

    kind: Format | None = None
    header: str = ""
    lines: int = 0
    #: Whether the line that comes next began with more zeros than a line may hold.
    damaged: bool = False


def cut_lines(
    data: bytes, heading: Heading, last: bool, rows: int = BATCH_ROWS
) -> tuple[list[Batch], int, Heading]:
    """Batches of the whole lines in `data`, how many bytes they took, and the heading after them.

    With `last`, nothing more will come, so a line needs no ending.
    """
    # Truncating a file under a writer that does not append leaves zeros up to where it writes.
    if not heading.lines and data.startswith(b"\0"):
        return [], len(data) - len(data.lstrip(b"\0")), heading
    size = len(data) if last else data.rfind(b"\n") + 1 or data.rfind(b"\r", 0, -1) + 1
    # A crash can leave a stretch of zeros where the disk had not yet been written.
    if not size and heading.lines and (heading.damaged or b"\0" in data):
        return [], len(data), replace(heading, damaged=True)
    if len(data) - size >= MAX_LINE_CHARS and b"\0" not in data:
        raise TooLarge(f"a line is longer than the limit of {MAX_LINE_CHARS:,} characters.")
    if not size:
        return [], 0, heading
    kind = heading.kind if heading.lines else line_format(data)
    if kind is None:
        raise UnreadableFlows(
            "only plain CSV and NDJSON can be read while they are written. "
            "Give the finished file to: flowsieve send FILE"
        )
    text = decode_text(io.BytesIO(data[:size])).read()
    if heading.lines or b"\n" in data.partition(b"\0")[0]:
        text = without_zeros("\0" * heading.damaged + text)
    lines = text.removesuffix("\n").split("\n")
    if kind == "ndjson":
        runs = [("", [line for line in lines if line.strip()])]
    elif heading.lines:
        runs = _under(heading.header, text)
    else:
        runs = _first_runs(text, heading.header, last or size > _TITLE_BYTES)
    # Until a flow follows it, what looks like the header may be a title above the real one.
    if not heading.lines and not any(flows for _, flows in runs) and size < BLOCK_BYTES // 2:
        return [], size if last else 0, heading
    batches, at = [], 0
    for header, same in groupby(runs, itemgetter(0)):
        flows = [line for _, run in same for line in run]
        places = [heading.lines + (at := lines.index(line, at) + 1) for line in flows]
        for start in range(0, len(flows), rows):
            body = "\n".join([header, *flows[start : start + rows], ""]).lstrip("\n")
            batches.append(Batch(body.encode(), kind, places[start : start + rows]))
    return batches, size, Heading(kind, runs[-1][0], heading.lines + len(lines))


def _under(header: str, text: str) -> list[tuple[str, list[str]]]:
    reader = DelimitedReader()
    return [*reader.rows(header), *reader.rows(text)]


def _first_runs(text: str, earlier: str, enough: bool) -> list[tuple[str, list[str]]]:
    try:
        return list(DelimitedReader().rows(text))
    except UnreadableFlows:
        # A meter whose file is truncated under it does not write its header again.
        if earlier:
            return _under(earlier, text)
        if enough:
            raise
        return []


class Lines:
    """Cuts input that cannot be read a second time, holding back the unfinished end."""

    def __init__(self, rows: int = BATCH_ROWS) -> None:
        self._rows, self._heading, self._held = rows, Heading(), b""

    def feed(self, data: bytes, last: bool = False) -> list[Batch]:
        self._held += data
        batches, size = [], 1
        while size:
            some, size, self._heading = cut_lines(self._held, self._heading, last, self._rows)
            batches += some
            self._held = self._held[size:]
        return batches


def cut_pieces(pieces: Iterator[Piece], rows: int) -> Iterator[Batch]:
    """Batches from a format that has no lines."""
    done = 0
    for piece in pieces:
        for body, kind, count in _bodies(piece, rows):
            yield Batch(body, kind, list(range(done + 1, done + count + 1)))
            done += count


def cut_flows(batches: Iterator[Flows], schema: Schema, rows: int) -> Iterator[Batch]:
    """Batches of flows that the sender has read itself."""
    done = 0
    for flows in batches:
        reasons, table = list(flows.errors.values()), as_table(flows.accepted(), schema)
        for body, kind, count in list(_bodies(table, rows)) or [(b"", "arrow", 0)]:
            yield Batch(body, kind, list(range(done + 1, done + count + 1)), left_out=reasons)
            done, reasons = done + count, []


def _bodies(piece: Piece, rows: int) -> Iterator[tuple[bytes, Format, int]]:
    if isinstance(piece, Table):
        named = piece.cells.rename(dict(zip(piece.cells.columns, piece.header, strict=True)))
        for part in named.iter_slices(rows):
            part.write_ipc_stream(packed := io.BytesIO(), compression="lz4")
            yield packed.getvalue(), "arrow", part.height
    else:
        flows = split_json(piece[0])
        for start in range(0, len(flows), rows):
            some = flows[start : start + rows]
            yield b"[%b]" % b",".join(some), "json", len(some)

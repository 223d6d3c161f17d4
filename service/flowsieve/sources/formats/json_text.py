"""Cut JSON text into its flows, within the limits on a batch."""

import io
import json
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import islice
from typing import Any, cast

import msgspec
import polars as pl

from flowsieve.errors import TooLarge, UnreadableFlows
from flowsieve.flows.columns import canonical
from flowsieve.flows.schema import check_header
from flowsieve.limits import MAX_COLUMNS, MAX_LINE_CHARS, MAX_ROWS, check_rows
from flowsieve.sources.formats.cells import Table
from flowsieve.sources.formats.typed import NOT_JSON
from flowsieve.sources.logs import log_of

_ROWS = msgspec.json.Decoder(list[msgspec.Raw])
_DECODE = msgspec.json.Decoder().decode
_BETWEEN_VALUES = re.compile(r"[\s,]*")
# Only where each value ends is wanted, so its numbers are not worked out.
_SCANNER = json.JSONDecoder(parse_float=len, parse_int=len, object_pairs_hook=len)
_SHORT_BYTES = 16_384


def split(body: bytes, by_line: bool) -> list[bytes]:
    return split_lines(body) if by_line else split_json(body)


def split_json(body: bytes) -> list[bytes]:
    """The text of each flow in a JSON document."""
    # Counted first, because millions of tiny values take far more memory than their text.
    objects = body.count(b"{")
    check_rows(objects + body.count(b"[") - 1)
    if body.count(b",") > max(min(MAX_COLUMNS * objects, len(body) // 5), 100 * MAX_COLUMNS):
        raise TooLarge("The JSON has too many values. Send an array of flat flow objects.")
    if body.lstrip()[:1] == b"[":
        for prepare in (bytes, quote_constants):
            with suppress(*NOT_JSON):
                return [bytes(row) for row in _bounded(_ROWS.decode(prepare(body)))]
    try:
        document = json.loads(body.decode("utf-8-sig", errors="replace"))
        rows = _bounded(document if isinstance(document, list) else [document])
        return [json.dumps(row).encode() for row in rows]
    except RecursionError:
        raise UnreadableFlows("The JSON is nested too deeply. A flow is a flat object.") from None
    except ValueError as error:
        if body.lstrip()[:1] == b"[" and body.rstrip()[-1:] != b"]":
            raise UnreadableFlows(
                "This is not valid JSON: the array has no closing bracket, so it may be cut short."
            ) from None
        raise UnreadableFlows(
            f"This is not valid JSON: {error}. It must be one flow object, or an array of them."
        ) from None


def split_lines(body: bytes) -> list[bytes]:
    # A file finds its line ends several times as fast as `bytes.split` does.
    lines = list(islice(io.BytesIO(body.removeprefix(b"\xef\xbb\xbf")), MAX_ROWS + 2))
    check_rows(len(lines) - 1)
    return _bounded([*filter(None, map(bytes.strip, lines))])


def parse_all(body: bytes, by_line: bool) -> list[Any]:
    """Each flow as Python's values, or None where it is not JSON."""
    if len(body) < _SHORT_BYTES:
        with suppress(*NOT_JSON):
            if isinstance(document := _DECODE(body), dict):
                return [document]
    return list(map(parse, split(body, by_line)))


def objects_table(rows: Sequence[bytes]) -> Table:
    """The flows as text under every key that any has, for when there is no schema yet."""
    parsed = list(map(parse, rows))
    flows = [flow if isinstance(flow, dict) else {} for flow in parsed]
    if log_of(tuple({key: None for flow in flows for key in flow})):
        flows = list(map(_flattened, flows))
    # By its canonical name, each key's spellings, unless one flow has two of them.
    columns: dict[str, list[str]] = {}
    for keys in dict.fromkeys(map(tuple, flows)):
        names = list(map(canonical, keys))
        for key, name in zip(keys, names, strict=True):
            spellings = columns.setdefault(name if names.count(name) == 1 else f" {key}", [])
            spellings += [key] * (key not in spellings)
        check_header([spellings[0] for spellings in columns.values()])
    if not columns:
        raise UnreadableFlows("No flow objects found. A flow is a JSON object of named columns.")
    check_rows(len(flows), len(columns))
    cells = {
        str(at): [as_cell(flow.get(keys[0])) for flow in flows]
        if len(keys) == 1
        else [as_cell(next((flow[key] for key in keys if key in flow), None)) for flow in flows]
        for at, keys in enumerate(columns.values())
    }
    bad = (row for row, flow in enumerate(parsed) if not isinstance(flow, dict))
    return Table(
        tuple(keys[0] for keys in columns.values()),
        pl.DataFrame(cells, dict.fromkeys(cells, pl.String)),
        dict.fromkeys(bad, "the line is not a whole JSON object"),
    )


def _flattened(record: dict[str, Any]) -> dict[str, Any]:
    """The objects in which Zeek and Suricata put a flow's fields, as columns such as `flow.end`."""
    flat = dict(record)
    for outer in ("id", "flow", "netflow", "tcp"):
        if isinstance(inner := record.get(outer), dict):
            del flat[outer]
            flat |= {f"{outer}.{key}": cell for key, cell in inner.items()}
    return flat


def array_blocks(text: io.TextIOWrapper, size: int) -> Iterator[str]:
    """Cut one long array into several short ones."""
    block = text.read(size)
    while more := text.read(size):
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


def quote_constants(body: bytes) -> bytes:
    # msgspec refuses Python's bare NaN and Infinity. Inside a string this replacement breaks
    # the JSON rather than changing a value, and the original then goes to the slower parser.
    for bare, quoted in ((b"-Infinity", b'"-inf"'), (b"Infinity", b'"inf"'), (b"NaN", b'"nan"')):
        body = body.replace(bare, quoted)
    return body


def _bounded(rows: list[Any]) -> list[Any]:
    check_rows(len(rows))
    return rows


def parse(row: bytes) -> Any:
    if len(row) > MAX_LINE_CHARS:
        return None
    try:
        return _DECODE(row)
    except NOT_JSON:  # Python's own parser takes NaN, and any number however large.
        with suppress(*NOT_JSON):
            return json.loads(row.decode(errors="replace"))
    return None


def as_cell(value: Any) -> str | None:
    if isinstance(value, list | dict):
        return "a nested value"
    # JSON can spell half of a surrogate pair, which is not text that polars will hold.
    return None if value is None else str(value).encode(errors="replace").decode()

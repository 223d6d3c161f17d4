"""Flows as JSON objects."""

import json
import re
import struct
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import islice, starmap
from operator import attrgetter, itemgetter
from typing import Any

import msgspec
import numpy as np
import polars as pl
from msgspec.structs import astuple

from flowsieve.errors import FlowsieveError, TooLarge, UnreadableFlows, WrongColumns
from flowsieve.flows.batch import Flows
from flowsieve.flows.columns import IDENTITY, canonical
from flowsieve.flows.schema import UNKNOWN_CATEGORY, Schema, check_header
from flowsieve.flows.table import Table, to_flows
from flowsieve.limits import MAX_COLUMNS, MAX_LINE_CHARS, check_rows

_KEY = re.compile(rb'("(?:[^"\\]|\\.)*")\s*:')
_ROWS = msgspec.json.Decoder(list[msgspec.Raw])
_NOT_JSON = (ValueError, RecursionError)
_LOOSE_ROWS = 2_000
_PIECE_BYTES = 96 * 2**10


class _TypedDecoder:
    """Decodes well-formed flows that have exactly these keys, in any order."""

    def __init__(self, keys: tuple[str, ...], schema: Schema) -> None:
        layout = schema.locate(keys)
        width = len(schema.numeric)
        numeric = layout.features[:width]
        # Numbers first, to be sliced off together, in the sender's order, which decodes fastest.
        fields = sorted(range(len(keys)), key=lambda position: position not in numeric)
        # A default would turn a missing value into a silent zero, so every key is required.
        types: list[Any] = [str | int | float | None] * len(keys)
        for order, position in enumerate(layout.features):
            types[position] = float if order < width else str
        flow: Any = msgspec.defstruct(
            "Flow",
            [(f"c{position}", types[position]) for position in fields],
            rename={f"c{position}": key for position, key in enumerate(keys)},
            forbid_unknown_fields=True,
            gc=False,
        )
        self.decode = msgspec.json.Decoder(list[flow] | flow, strict=False).decode
        self._numbers = itemgetter(slice(width))
        self._pack = struct.Struct(f"{width}d").pack
        self._columns = np.array([fields.index(position) for position in numeric])
        self._identity, self._codes = list(layout.identity), list(schema.codes.values())
        texts = (*layout.identity.values(), *layout.features[width:])
        self._texts = [attrgetter(f"c{position}") for position in texts]

    def read(self, body: bytes) -> Flows | None:
        try:
            if len(body) <= _PIECE_BYTES:
                rows = self.decode(body)
                return self.flows([rows if isinstance(rows, list) else [rows]])
            flows = self.flows(map(self.decode, _small_arrays(body)))
        except _NOT_JSON:
            return None
        check_rows(len(flows))
        return flows

    def flows(self, pieces: Iterable[list[Any]]) -> Flows:
        packed: list[bytes] = []
        texts: list[list[Any]] = [[] for _ in self._texts]
        for rows in pieces:
            packed += starmap(self._pack, map(self._numbers, map(astuple, rows)))
            for cells, get in zip(texts, self._texts, strict=True):
                cells.extend(map(get, rows))
        numbers = np.frombuffer(b"".join(packed)).reshape(len(packed), len(self._columns))
        with np.errstate(over="ignore"):
            values = numbers.astype(np.float32).take(self._columns, axis=1)
        if self._codes:
            coded = [
                [codes.get(cell.strip().lower(), UNKNOWN_CATEGORY) for cell in cells]
                for codes, cells in zip(self._codes, texts[len(self._identity) :], strict=True)
            ]
            values = np.hstack([values, np.array(coded, np.float32).T])
        return Flows(values, {}, dict(zip(self._identity, texts, strict=False)))


def _small_arrays(body: bytes) -> Iterator[bytes]:
    """Cut a long array, so that each piece's Python floats stay in the processor's cache.

    A cut that falls inside a string leaves a piece that does not decode.
    """
    view, start = memoryview(body), body.index(b"[", 0, 64) + 1
    if body[: start - 1].strip():
        raise ValueError("not an array")
    while (cut := body.find(b"},", start + _PIECE_BYTES)) > 0:
        yield b"".join((b"[", view[start : cut + 1], b"]"))
        start = cut + 2
    yield b"".join((b"[", view[start:]))


class ObjectReader:
    """Reads JSON for one schema. Rows that the typed decoder refuses go by way of `to_flows`."""

    def __init__(self, schema: Schema, labels: bool = False) -> None:
        self._schema = schema
        self._labels = labels
        self._decoders: dict[tuple[bytes, ...], _TypedDecoder] = {}
        self._last: _TypedDecoder | None = None

    def read_json(self, body: bytes) -> Flows:
        """One flow object, or an array of them."""
        flows = self._read_typed(body)
        return flows if flows is not None else self._read_each(split_json(body))

    def read_lines(self, body: bytes) -> Flows:
        """One flow object a line. A line that is not one is a rejected row."""
        lines = split_lines(body)
        flows = self._read_typed(b"[%b]" % b",".join(lines))
        return flows if flows is not None and len(flows) == len(lines) else self._read_each(lines)

    def _read_typed(self, body: bytes) -> Flows | None:
        # A sender keeps to one set of keys, so the decoder that last worked nearly always does.
        if (last := self._last) is not None and (flows := last.read(body)) is not None:
            return flows
        decoder = self._decoder_for(body)
        if decoder is None:
            return None
        self._last = decoder
        flows = None if decoder is last else decoder.read(body)
        if flows is None and (quoted := _quote_constants(body)) != body:
            flows = decoder.read(quoted)
        return flows

    def _decoder_for(self, body: bytes) -> _TypedDecoder | None:
        if self._labels or len(self._schema.numeric) < 2:
            return None
        keys = tuple(_KEY.findall(body, 0, min(body.find(b"}"), 2**16)))
        if keys not in self._decoders:
            try:
                decoder = _TypedDecoder(tuple(map(json.loads, keys)), self._schema)
            except (WrongColumns, ValueError):
                return None
            if len(self._decoders) >= 16:
                self._decoders.clear()
            self._decoders[keys] = decoder
        return self._decoders.get(keys)

    def _read_each(self, rows: Sequence[bytes]) -> Flows:
        decoder = self._last
        typed = [_try(decoder, row) if decoder and row[:1] == b"{" else None for row in rows]
        others = [index for index, row in enumerate(typed) if row is None]
        objects = (_parse(rows[index]) for index in others)
        if decoder is None or len(others) == len(rows):
            return self.read_objects(objects)
        good = [index for index, row in enumerate(typed) if row is not None]
        loose = self.read_objects(objects, partial=True)
        both = Flows.concat([decoder.flows([[row for row in typed if row is not None]]), loose])
        flows = both.take(np.argsort(good + others))
        flows.errors = {others[row]: reason for row, reason in loose.errors.items()}
        return flows

    def read_objects(self, objects: Iterable[Any], partial: bool = False) -> Flows:
        """Decoded objects, each spelled its own way. With no usable one, the batch is refused."""
        batches, refusal, objects = [], None, iter(objects)
        # In pieces, because each value becomes a Python string on the way.
        while some := list(islice(objects, _LOOSE_ROWS)):
            table, error = self._as_table(some)
            refusal = refusal or error
            partial |= len(table.errors) < len(some)
            batches.append(to_flows(table, self._schema, self._labels))
        if refusal and not partial:
            raise refusal
        empty = Flows(np.empty((0, len(self._schema.features)), np.float32))
        return Flows.concat(batches or [empty])

    def _as_table(self, objects: list[Any]) -> tuple[Table, FlowsieveError | None]:
        """The objects under one header, and why the first unusable one is so."""
        features = self._schema.features
        identity = [name for name in IDENTITY if name not in map(canonical, features)]
        header = (*features, *identity, "label", "attack_cat")
        rows: list[list[str | None]] = []
        errors: dict[int, str] = {}
        refusal = None
        for index, flow in enumerate(objects):
            try:
                if not isinstance(flow, dict):
                    raise UnreadableFlows("A flow must be a JSON object of named columns.")
                layout = self._schema.locate(tuple(flow))
            except (UnreadableFlows, WrongColumns) as error:
                errors[index] = str(error).split(". ")[0].replace("The flows lack", "the row lacks")
                refusal = refusal or error
                rows.append([None] * len(header))
                continue
            cells = list(flow.values())
            places = (*layout.features, *map(layout.identity.get, identity))
            places = (*places, layout.label, layout.family)
            rows.append([None if place is None else _cell(cells[place]) for place in places])
        frame = pl.DataFrame(rows, dict.fromkeys(header, pl.String), orient="row")
        frame = frame.drop(name for name in header[len(features) :] if frame[name].is_null().all())
        return Table(tuple(frame.columns), frame, errors), refusal


def split_json(body: bytes) -> list[bytes]:
    """The text of each flow in a JSON document."""
    # Counted first, because millions of tiny values take far more memory than their text.
    objects = body.count(b"{")
    check_rows(objects + body.count(b"[") - 1)
    if body.count(b",") > max(min(MAX_COLUMNS * objects, len(body) // 5), 100 * MAX_COLUMNS):
        raise TooLarge("The JSON has too many values. Send an array of flat flow objects.")
    if body.lstrip()[:1] == b"[":
        for candidate in (body, _quote_constants(body)):
            with suppress(*_NOT_JSON):
                return [bytes(row) for row in _bounded(_ROWS.decode(candidate))]
    try:
        document = json.loads(body.decode("utf-8-sig", errors="replace"))
        rows = _bounded(document if isinstance(document, list) else [document])
        return [json.dumps(row).encode() for row in rows]
    except RecursionError:
        raise UnreadableFlows("The JSON is nested too deeply. A flow is a flat object.") from None
    except ValueError as error:
        raise UnreadableFlows(
            f"This is not valid JSON: {error}. Send one flow object, or an array of them."
        ) from None


def split_lines(body: bytes) -> list[bytes]:
    check_rows(body.count(b"\n") - 1)
    lines = (line.strip() for line in body.removeprefix(b"\xef\xbb\xbf").split(b"\n"))
    return _bounded([line for line in lines if line])


def objects_table(rows: Sequence[bytes]) -> Table:
    """The flows as text under the first one's keys, for when there is no schema yet."""
    flows = [flow for flow in map(_parse, rows) if isinstance(flow, dict)]
    if not flows or not flows[0]:
        raise UnreadableFlows("No flow objects found. A flow is a JSON object of named columns.")
    header = tuple(flows[0])
    check_header(header)
    cells = {str(at): [_cell(flow.get(key)) for flow in flows] for at, key in enumerate(header)}
    return Table(header, pl.DataFrame(cells, dict.fromkeys(cells, pl.String)))


def _try(decoder: _TypedDecoder, row: bytes) -> Any:
    try:
        return decoder.decode(row)
    except _NOT_JSON:
        return None


def _quote_constants(body: bytes) -> bytes:
    # msgspec refuses Python's bare NaN and Infinity. Inside a string this replacement breaks
    # the JSON rather than changing a value, and the original then goes to the slower parser.
    for bare, quoted in ((b"-Infinity", b'"-inf"'), (b"Infinity", b'"inf"'), (b"NaN", b'"nan"')):
        body = body.replace(bare, quoted)
    return body


def _bounded(rows: list[Any]) -> list[Any]:
    check_rows(len(rows))
    return rows


def _parse(row: bytes) -> Any:
    if len(row) <= MAX_LINE_CHARS:
        with suppress(*_NOT_JSON):
            return json.loads(row.decode(errors="replace"))
    return None


def _cell(value: Any) -> str | None:
    if isinstance(value, list | dict):
        return "a nested value"
    # JSON can spell half of a surrogate pair, which is not text that polars will hold.
    return None if value is None else str(value).encode(errors="replace").decode()

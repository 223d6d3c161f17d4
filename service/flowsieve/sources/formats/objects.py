"""Flows as JSON objects."""

import io
import json
import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from itertools import islice
from typing import Any, NamedTuple

import msgspec
import numpy as np
import polars as pl

from flowsieve.errors import FlowsieveError, TooLarge, UnreadableFlows, WrongColumns
from flowsieve.flows.batch import Flows
from flowsieve.flows.columns import IDENTITY, canonical
from flowsieve.flows.schema import Schema, check_header
from flowsieve.limits import MAX_COLUMNS, MAX_LINE_CHARS, MAX_ROWS, check_rows
from flowsieve.sources.formats.cells import Table, to_flows
from flowsieve.sources.formats.typed import NOT_JSON, Packed, TypedDecoder, unpack

_KEY = re.compile(rb'("(?:[^"\\]|\\.)*")\s*:')
_ROWS = msgspec.json.Decoder(list[msgspec.Raw])
_LOOSE_ROWS = 2_000
# Lines are read in pieces, so that a bad one slows only its own piece.
_PIECE_LINES = 80


class _Sifted(NamedTuple):
    typed: Packed | None
    #: The text of each row that the typed decoder refused, by its place among all the rows.
    others: dict[int, bytes]


class ObjectReader:
    """Reads JSON for one schema. Rows that the typed decoder refuses go by way of `to_flows`."""

    def __init__(self, schema: Schema, labels: bool = False) -> None:
        self._schema = schema
        self._labels = labels
        self._decoders: dict[tuple[bytes, ...], TypedDecoder] = {}
        self._last: TypedDecoder | None = None

    def read_json(self, body: bytes) -> Flows:
        """One flow object, or an array of them."""
        sifted = self._sift_array(body)
        if sifted.typed and not sifted.others:
            check_rows(sifted.typed.rows)
            return sifted.typed.decoder.flows([sifted.typed])
        return self._finish([sifted])

    def read_lines(self, body: bytes) -> Flows:
        """One flow object a line. A line that is not one is a rejected row."""
        lines = split_lines(body)
        starts = range(0, len(lines), _PIECE_LINES)
        return self._finish(self._sift_lines(lines[at : at + _PIECE_LINES]) for at in starts)

    def _sift_array(self, text: bytes) -> _Sifted:
        typed = self._read_typed(text)
        return self._sift_each(split_json(text)) if typed is None else _Sifted(typed, {})

    def _sift_lines(self, lines: list[bytes]) -> _Sifted:
        typed = self._read_typed(b"[%b]" % b",".join(lines))
        return _Sifted(typed, {}) if typed and typed.rows == len(lines) else self._sift_each(lines)

    def _sift_each(self, rows: Sequence[bytes]) -> _Sifted:
        if (decoder := self._last) is None:
            return _Sifted(None, dict(enumerate(rows)))
        typed, others = [], {}
        for place, row in enumerate(rows):
            if row[:1] == b"{" and (decoded := decoder.decode(row)):
                typed += decoded
            else:
                others[place] = row
        return _Sifted(decoder.pack(typed), others)

    def _finish(self, pieces: Iterable[_Sifted]) -> Flows:
        """Join the pieces, with their refused rows judged together and put back in place."""
        typed, others, rows = [], {}, 0
        for piece in pieces:
            others.update({rows + place: row for place, row in piece.others.items()})
            rows += len(piece.others)
            if piece.typed:
                typed.append(piece.typed)
                rows += piece.typed.rows
            check_rows(rows)
        if len(others) == rows:
            return self.read_objects(map(_parse, others.values()))
        if not others:
            return Flows.concat(unpack(typed))
        loose, places = self.read_objects(map(_parse, others.values()), partial=True), list(others)
        order = np.argsort(np.append(np.delete(np.arange(rows), places), places))
        flows = Flows.concat([*unpack(typed), loose]).take(order)
        flows.errors = {places[row]: reason for row, reason in loose.errors.items()}
        return flows

    def _read_typed(self, text: bytes) -> Packed | None:
        # A sender keeps to one set of keys, so the decoder that last worked nearly always does.
        if (last := self._last) is not None and (rows := last.decode(text)) is not None:
            return last.pack(rows)
        decoder = self._decoder_for(text)
        if decoder is None:
            return None
        self._last = decoder
        rows = None if decoder is last else decoder.decode(text)
        if rows is None and (quoted := _quote_constants(text)) != text:
            rows = decoder.decode(quoted)
        return None if rows is None else decoder.pack(rows)

    def _decoder_for(self, text: bytes) -> TypedDecoder | None:
        if self._labels or len(self._schema.numeric) < 2:
            return None
        keys = tuple(_KEY.findall(text, 0, min(text.find(b"}"), 2**16)))
        if keys not in self._decoders:
            try:
                decoder = TypedDecoder(tuple(map(json.loads, keys)), self._schema)
            except (WrongColumns, ValueError):
                return None
            if len(self._decoders) >= 16:
                self._decoders.clear()
            self._decoders[keys] = decoder
        return self._decoders.get(keys)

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
        for prepare in (bytes, _quote_constants):
            with suppress(*NOT_JSON):
                return [bytes(row) for row in _bounded(_ROWS.decode(prepare(body)))]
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
    # A file finds its line ends several times as fast as `bytes.split` does.
    lines = list(islice(io.BytesIO(body.removeprefix(b"\xef\xbb\xbf")), MAX_ROWS + 2))
    check_rows(len(lines) - 1)
    return _bounded([*filter(None, map(bytes.strip, lines))])


def objects_table(rows: Sequence[bytes]) -> Table:
    """The flows as text under the first one's keys, for when there is no schema yet."""
    flows = [flow for flow in map(_parse, rows) if isinstance(flow, dict)]
    if not flows or not flows[0]:
        raise UnreadableFlows("No flow objects found. A flow is a JSON object of named columns.")
    header = tuple(flows[0])
    check_header(header)
    cells = {str(at): [_cell(flow.get(key)) for flow in flows] for at, key in enumerate(header)}
    return Table(header, pl.DataFrame(cells, dict.fromkeys(cells, pl.String)))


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
        with suppress(*NOT_JSON):
            return json.loads(row.decode(errors="replace"))
    return None


def _cell(value: Any) -> str | None:
    if isinstance(value, list | dict):
        return "a nested value"
    # JSON can spell half of a surrogate pair, which is not text that polars will hold.
    return None if value is None else str(value).encode(errors="replace").decode()

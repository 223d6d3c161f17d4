"""Flows as JSON objects."""

import json
import re
from collections.abc import Iterable, Sequence
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from flowsieve.errors import FlowsieveError, UnreadableFlows, WrongColumns
from flowsieve.flows.batch import Flows
from flowsieve.flows.columns import IDENTITY, canonical
from flowsieve.flows.options import DEFAULT_OPTIONS, ReadOptions
from flowsieve.flows.schema import Schema, check_header
from flowsieve.limits import check_rows
from flowsieve.sources.formats.cells import Table, to_flows
from flowsieve.sources.formats.flat_lines import FlatLines
from flowsieve.sources.formats.json_text import (
    as_cell,
    objects_table,
    parse,
    parse_all,
    quote_constants,
    split,
    split_json,
    split_lines,
)
from flowsieve.sources.formats.records import Records
from flowsieve.sources.formats.typed import Packed, TypedDecoder, unpack
from flowsieve.sources.log import Log
from flowsieve.sources.logs import LOGS
from flowsieve.sources.tables import paired, renamed, unpaired, with_source_named

_KEY = re.compile(rb'("(?:[^"\\]|\\.)*")\s*:')
_LOOSE_ROWS = 2_000
# Lines are read in pieces, so that a bad one slows only its own piece.
_PIECE_LINES = 80


class _Sifted(NamedTuple):
    typed: Packed | None
    #: The text of each row that the typed decoder refused, by its place among all the rows.
    others: dict[int, bytes]


class ObjectReader:
    """Reads JSON for one schema. Rows that the typed decoder refuses go by way of `to_flows`."""

    def __init__(
        self, schema: Schema, labels: bool = False, options: ReadOptions = DEFAULT_OPTIONS
    ) -> None:
        self._schema, self._labels, self._options = schema, labels, options
        self._log, self._flat = LOGS.get(schema.meter), FlatLines()
        self._decoders: dict[tuple[bytes, ...], TypedDecoder] = {}
        self._last: TypedDecoder | None = None

    def read_json(self, body: bytes) -> Flows:
        """One flow object, or an array of them."""
        return paired(self.unpaired(body, by_line=False), self._schema)

    def read_lines(self, body: bytes) -> Flows:
        """One flow object a line. A line that is not one is a rejected row."""
        return paired(self.unpaired(body, by_line=True), self._schema)

    def unpaired(self, body: bytes, by_line: bool) -> Flows:
        if self._options.columns:
            table = renamed(objects_table(split(body, by_line)), self._options.columns)
            return unpaired(table, self._schema, self._labels, self._options)
        if self._log is not None:
            if by_line and (flat := self._flat.read(body)):
                return unpaired(flat, self._schema, self._labels, self._options)
            objects = parse_all(body, by_line)
            if len(objects) > _PIECE_LINES:
                self._flat.learn(objects)
            return self._read_log(self._log, objects)
        return self._read_lines(body) if by_line else self._read_array(body)

    def _read_log(self, log: Log, objects: list[Any]) -> Flows:
        records = Records.of_objects(objects)
        check_header(records.header)
        if not objects or log.is_translated(records.header):
            return self.read_objects(objects)
        if len(records.errors) == len(records):
            raise UnreadableFlows("A flow must be a JSON object of named columns.")
        try:
            return log.flows(records, self._labels, self._options)
        except WrongColumns as refusal:
            raise with_source_named(refusal, records.header, self._schema) from None

    def _read_array(self, body: bytes) -> Flows:
        sifted = self._sift_array(body)
        if sifted.typed and not sifted.others:
            check_rows(sifted.typed.rows)
            return sifted.typed.decoder.flows([sifted.typed])
        return self._finish([sifted])

    def _read_lines(self, body: bytes) -> Flows:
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
            return self.read_objects(map(parse, others.values()))
        if not others:
            return Flows.concat(unpack(typed))
        loose, places = self.read_objects(map(parse, others.values()), partial=True), list(others)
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
        if rows is None and (quoted := quote_constants(text)) != text:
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
            batches.append(to_flows(table, self._schema, self._labels, self._options.labels))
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
        refusal: FlowsieveError | None = None
        for index, flow in enumerate(objects):
            try:
                if not isinstance(flow, dict):
                    raise UnreadableFlows("A flow must be a JSON object of named columns.")
                flow = self._with_blanks(flow)
                layout = self._schema.locate(tuple(flow))
            except (UnreadableFlows, WrongColumns) as error:
                errors[index] = str(error).split(". ")[0].replace("The flows lack", "the row lacks")
                if refusal is None and isinstance(error, WrongColumns):
                    refusal = with_source_named(error, flow, self._schema)
                refusal = refusal or error
                rows.append([None] * len(header))
                continue
            cells = list(flow.values())
            places = (*layout.features, *map(layout.identity.get, identity))
            places = (*places, layout.label, layout.family)
            rows.append([None if place is None else as_cell(cells[place]) for place in places])
        frame = pl.DataFrame(rows, dict.fromkeys(header, pl.String), orient="row")
        frame = frame.drop(name for name in header[len(features) :] if frame[name].is_null().all())
        return Table(tuple(frame.columns), frame, errors), refusal

    def _with_blanks(self, flow: dict[str, Any]) -> dict[str, Any]:
        """Many writers of JSON leave out a field that has no value."""
        schema = self._schema
        if schema.is_cicflowmeter:
            return flow
        blank = [name for name, values in schema.categories.items() if "" in values]
        blank += schema.may_be_blank
        given = set(map(canonical, flow))
        if given.isdisjoint(schema.places):
            return flow
        return flow | {name: None for name in blank if canonical(name) not in given}

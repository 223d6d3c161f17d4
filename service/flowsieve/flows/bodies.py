"""Read one request body or stream entry."""

import io
from collections.abc import Iterator
from contextlib import suppress
from typing import Literal

from flowsieve.errors import UnreadableFlows, WrongColumns, WrongMeter
from flowsieve.flows.arrow import read_arrow
from flowsieve.flows.batch import Flows
from flowsieve.flows.files import json_blocks, read_delimited
from flowsieve.flows.inference import MAX_CATEGORIES, infer_schema
from flowsieve.flows.objects import ObjectReader, objects_table, split_json, split_lines
from flowsieve.flows.schema import UNKNOWN_CATEGORY, Schema
from flowsieve.flows.table import Table, to_flows
from flowsieve.limits import check_rows

Format = Literal["json", "ndjson", "csv", "arrow"]

#: By media type. The first of each format is the one to advertise.
FORMATS: dict[str, Format] = {
    "application/json": "json",
    "application/x-ndjson": "ndjson",
    "text/csv": "csv",
    "application/vnd.apache.arrow.stream": "arrow",
    "application/vnd.apache.arrow.file": "arrow",
    "application/ndjson": "ndjson",
    "application/jsonl": "ndjson",
    "application/jsonlines": "ndjson",
    "application/csv": "csv",
    "text/tab-separated-values": "csv",
}
_ROWS_TO_INFER_FROM = 2_000
# Decoded JSON takes more memory than its text, so a longer body is read in blocks.
_WHOLE_BYTES = 8 * 2**20


class BodyReader:
    """Reads flows for one schema, and refuses another meter's."""

    def __init__(self, schema: Schema) -> None:
        self.schema = schema
        self._objects = ObjectReader(schema)

    def read(self, body: bytes, kind: Format) -> Flows:
        if kind in ("json", "ndjson"):
            read = self._objects.read_json if kind == "json" else self._objects.read_lines
            flows = (
                read(body) if len(body) <= _WHOLE_BYTES else _joined(map(read, _blocks(body, kind)))
            )
        else:
            flows = _joined(
                to_flows(table, self.schema) for table in _tables(body, kind, self.schema)
            )
        self.schema.check_meter(flows.values)
        return flows


class OpenReader:
    """Reads flows when there is no model to say what they should be."""

    def __init__(self) -> None:
        self._last: BodyReader | None = None

    def read(self, body: bytes, kind: Format) -> tuple[Schema, Flows]:
        if (reader := self._last) is not None:
            with suppress(WrongColumns, WrongMeter):
                flows = reader.read(body, kind)
                if not _meets_new_category(reader.schema, flows):
                    return reader.schema, flows
        if kind in ("json", "ndjson"):
            start = body if len(body) <= _WHOLE_BYTES else next(_blocks(body, kind))
            rows = split_json(start) if kind == "json" else split_lines(start)
            table = objects_table(rows[:_ROWS_TO_INFER_FROM])
        else:
            table = next(_tables(body, kind, None))
        reader = BodyReader(infer_schema([table])[0])
        flows = reader.read(body, kind)
        # A schema that could not name the meter would go on accepting every meter as unknown.
        if reader.schema.meter != "unknown" or self._last is None:
            self._last = reader
        return reader.schema, flows


def _meets_new_category(schema: Schema, flows: Flows) -> bool:
    unknown = (flows.values[:, len(schema.numeric) :] == UNKNOWN_CATEGORY).any(axis=0)
    sizes = map(len, schema.codes.values())
    return any(new and size < MAX_CATEGORIES for new, size in zip(unknown, sizes, strict=True))


def _blocks(body: bytes, kind: Format) -> Iterator[bytes]:
    return json_blocks(io.BytesIO(body), by_line=kind == "ndjson")


def _tables(body: bytes, kind: Format, schema: Schema | None) -> Iterator[Table]:
    if kind == "arrow":
        yield read_arrow(body)
        return
    rows = None
    for table in read_delimited(io.BytesIO(body), schema):
        rows = (rows or 0) + table.cells.height
        check_rows(rows, len(table.header))
        yield table
    if rows is None:
        raise UnreadableFlows("The body is empty. Send a header line and then the flows.")


def _joined(parts: Iterator[Flows]) -> Flows:
    batches = []
    for flows in parts:
        batches.append(flows)
        check_rows(sum(map(len, batches)))
    return Flows.concat(batches)

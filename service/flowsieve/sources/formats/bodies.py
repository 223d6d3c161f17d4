"""Read one request body or stream entry."""

import io
from collections.abc import Iterator
from typing import Literal

from flowsieve.errors import UnreadableFlows
from flowsieve.flows.batch import Flows
from flowsieve.flows.schema import Schema
from flowsieve.limits import check_rows
from flowsieve.sources.formats.arrow import read_arrow
from flowsieve.sources.formats.cells import Table, to_flows
from flowsieve.sources.formats.files import json_blocks, read_delimited
from flowsieve.sources.formats.objects import ObjectReader, objects_table, split_json, split_lines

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


def head_table(body: bytes, kind: Format, rows: int) -> Table:
    """The first rows under their own column names, for when there is no schema yet."""
    if kind not in ("json", "ndjson"):
        return next(_tables(body, kind, None))
    start = body if len(body) <= _WHOLE_BYTES else next(_blocks(body, kind))
    return objects_table((split_json if kind == "json" else split_lines)(start)[:rows])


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

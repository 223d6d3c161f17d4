"""Read one request body or stream entry."""

import io
from collections.abc import Iterator
from typing import Literal

from flowsieve.errors import UnreadableFlows
from flowsieve.flows.batch import Flows
from flowsieve.flows.options import DEFAULT_OPTIONS, ReadOptions
from flowsieve.flows.schema import Schema
from flowsieve.limits import check_rows
from flowsieve.sources.formats.arrow import read_arrow
from flowsieve.sources.formats.cells import Table
from flowsieve.sources.formats.files import json_blocks, read_delimited
from flowsieve.sources.formats.json_text import objects_table, split
from flowsieve.sources.formats.objects import ObjectReader
from flowsieve.sources.tables import paired, renamed, unpaired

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

    def __init__(self, schema: Schema, options: ReadOptions = DEFAULT_OPTIONS) -> None:
        self.schema, self._options = schema, options
        self._objects = ObjectReader(schema, options=options)

    def read(self, body: bytes, kind: Format) -> Flows:
        schema, options = self.schema, self._options
        if kind not in ("json", "ndjson"):
            tables = _tables(body, kind, None if options.columns else schema)
            flows = _joined(
                unpaired(renamed(table, options.columns), schema, False, options)
                for table in tables
            )
        elif len(body) <= _WHOLE_BYTES:
            flows = self._objects.unpaired(body, kind == "ndjson")
        else:
            blocks = _blocks(body, kind)
            flows = _joined(self._objects.unpaired(block, kind == "ndjson") for block in blocks)
        schema.check_meter(flows.values)
        return paired(flows, schema)


def head_table(
    body: bytes, kind: Format, rows: int, options: ReadOptions = DEFAULT_OPTIONS
) -> Table:
    """The first rows under their own column names, for when there is no schema yet."""
    if kind not in ("json", "ndjson"):
        return renamed(next(_tables(body, kind, None)), options.columns)
    start = body if len(body) <= _WHOLE_BYTES else next(_blocks(body, kind))
    return renamed(objects_table(split(start, kind == "ndjson")[:rows]), options.columns)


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

"""Read one request body or stream entry."""

import io
from contextlib import suppress
from typing import Literal

from flowsieve.errors import UnreadableFlows, WrongColumns, WrongMeter
from flowsieve.flows.arrow import read_arrow
from flowsieve.flows.batch import Flows
from flowsieve.flows.files import read_delimited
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


class BodyReader:
    """Reads flows for one schema, and refuses another meter's."""

    def __init__(self, schema: Schema) -> None:
        self.schema = schema
        self._objects = ObjectReader(schema)

    def read(self, body: bytes, kind: Format) -> Flows:
        if kind == "json":
            flows = self._objects.read_json(body)
        elif kind == "ndjson":
            flows = self._objects.read_lines(body)
        else:
            tables = _tables(body, kind, self.schema)
            flows = Flows.concat([to_flows(table, self.schema) for table in tables])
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
            rows = split_json(body) if kind == "json" else split_lines(body)
            table = objects_table(rows[:_ROWS_TO_INFER_FROM])
        else:
            table = _tables(body, kind, None)[0]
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


def _tables(body: bytes, kind: Format, schema: Schema | None) -> list[Table]:
    if kind == "arrow":
        return [read_arrow(body)]
    tables: list[Table] = []
    rows = 0
    for table in read_delimited(io.BytesIO(body), schema):
        rows += table.cells.height
        check_rows(rows, len(table.header))
        tables.append(table)
    if not tables:
        raise UnreadableFlows("The body is empty. Send a header line and then the flows.")
    return tables

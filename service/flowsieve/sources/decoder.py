"""Tell which source a batch is from, and read it. No model is needed.

Where a source has one, its flows are read into that model's columns, so a flow's values do not
depend on what else is in its batch.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from msgspec.structs import replace

from flowsieve.errors import FlowsieveError, UnreadableFlows, WrongColumns, WrongMeter
from flowsieve.flows import Flows, Schema
from flowsieve.flows.columns import canonical, identity_places
from flowsieve.flows.options import DEFAULT_OPTIONS, ReadOptions
from flowsieve.flows.schema import UNKNOWN_CATEGORY
from flowsieve.sources.formats.bodies import BodyReader, Format, head_table
from flowsieve.sources.formats.cells import Table, to_flows
from flowsieve.sources.formats.files import naming, read_flows, read_tables
from flowsieve.sources.generic import ALWAYS_EMPTY, MAX_CATEGORIES
from flowsieve.sources.logs import LOGS
from flowsieve.sources.registry import head_tables, infer_schema
from flowsieve.sources.source import Decoded
from flowsieve.sources.tables import read_table
from flowsieve.sources.timing import needs_settling, settled, timed

_ROWS_TO_INFER_FROM = 2_000
_MAX_SENSORS = 1_024
# Beside a model, a table with no addresses and fewer measurements is taken for a mistake.
_FEWEST_MEASUREMENTS = 5


@dataclass
class _Habit:
    """How a sensor's last batch was read, which nearly always suits its next."""

    source: str
    meter: str
    reader: BodyReader
    options: ReadOptions
    #: The columns that the schema was inferred from. None where the schema is fixed.
    header: set[str] | None

    def read(self, body: bytes, kind: Format) -> Decoded | None:
        # Another table may hold all of these columns and more, which must not be lost.
        if self.header and set(head_table(body, kind, 1, self.options).header) - self.header:
            return None
        schema, flows = self.reader.schema, self.reader.read(body, kind)
        if self.meter == "unknown" and schema.meter_test.identify(flows.values) != "unknown":
            return None
        if self.header is not None and _meets_new_category(schema, flows):
            return None
        return Decoded(self.source, self.meter, schema, flows)


class Decoder:
    """`known` are the models' schemas, by source. `shown` gives a sensor's last meter."""

    def __init__(
        self,
        known: Mapping[str, Schema] | None = None,
        shown: Callable[[str], str | None] = lambda sensor: None,
    ) -> None:
        # A table that holds the columns of two models belongs to the one that uses more of them.
        self._known = dict(sorted((known or {}).items(), key=lambda one: -len(one[1].features)))
        self._shown = shown
        self._habits: dict[str, _Habit] = {}
        self._readers: dict[tuple[str, ReadOptions], BodyReader] = {}

    def decode(
        self,
        body: bytes,
        kind: Format,
        sensor: str | None = None,
        options: ReadOptions = DEFAULT_OPTIONS,
        meter: str | None = None,
        need_times: bool = True,
    ) -> Decoded:
        """Rows that do not show their dialect take `meter`, or else their sensor's last."""
        habit, decoded = self._habits.get(sensor or ""), None
        if habit and (habit.options is options or habit.options == options):
            with suppress(UnreadableFlows, WrongColumns, WrongMeter):
                decoded = habit.read(body, kind)
        if decoded is None:
            decoded, head = self._identify(
                lambda schema: self._reader(schema, options).read(body, kind),
                lambda: [head_table(body, kind, _ROWS_TO_INFER_FROM, options)],
                meter or (habit.meter if habit else sensor and self._shown(sensor)),
            )
            if sensor:
                self._remember(sensor, decoded, head, options)
        if need_times:
            timed(decoded.flows, decoded.meter, options)
        return decoded

    def decode_table(self, table: Table) -> Decoded:
        decoded = self._identify(lambda schema: read_table(table, schema), lambda: [table], None)[0]
        timed(decoded.flows, decoded.meter, DEFAULT_OPTIONS)
        return decoded

    def source_of(self, tables: Sequence[Table], last: str | None = None) -> Decoded:
        """What an input that starts with these pieces is from. The flows are only a sample.

        Rows that do not show their dialect take `last`.
        """

        def sample(schema: Schema) -> Flows:
            own = LOGS.get(schema.meter)
            if own is not None and own.recognises(tables[0].header):
                return Flows(np.empty((0, len(schema.features)), np.float32))
            return Flows.concat([to_flows(one, schema) for one in tables])

        return self._identify(sample, lambda: tables, last)[0]

    def decode_file(
        self, path: Path, labels: bool = False, options: ReadOptions = DEFAULT_OPTIONS
    ) -> Iterator[Decoded]:
        """A file is from one source, which its start decides."""
        heads = head_tables(read_tables(path, options))
        with naming(path):
            first = self.source_of(heads)
        if first.meter != "legacy" and needs_settling(heads[0]):
            options = settled(path, options)
        heads.clear()
        for flows in read_flows(path, first.schema, labels, options):
            with naming(path):
                timed(flows, first.meter, options)
            yield first._replace(flows=flows)

    def _identify(
        self,
        read: Callable[[Schema], Flows],
        heads: Callable[[], Sequence[Table]],
        last: str | None,
    ) -> tuple[Decoded, Sequence[Table]]:
        """The flows, and the tables that their schema was inferred from, if it was."""
        refusals: list[tuple[Schema, WrongColumns]] = []
        decoded, tables = None, list[Table]()
        for source, schema in self._known.items():
            try:
                schema = schema.of_meter("unknown") if schema.is_cicflowmeter else schema
                decoded = Decoded(source, schema.meter, schema, read(schema))
                break
            except WrongColumns as refusal:
                refusals.append((self._known[source], refusal))
            except WrongMeter:  # A model of an unknown fork, whose units these flows do not have.
                continue
        if decoded is None or (decoded.schema.is_cicflowmeter and self._has_none(decoded, last)):
            tables += heads()
            schema = _inferred(tables, refusals if decoded is None else [])
            decoded = Decoded(schema.source, schema.meter, schema, read(schema))
        if not decoded.schema.is_cicflowmeter:
            return decoded, [] if decoded.meter in LOGS else tables
        meter = self._dialect(decoded, last)
        source = meter if meter in self._known or not self._suit_unknown(decoded) else "unknown"
        schema = self._known.get(source, decoded.schema).of_meter(meter)
        flows = decoded.flows if schema.features == decoded.schema.features else read(schema)
        return Decoded(source, meter, schema, flows), []

    def _has_none(self, decoded: Decoded, last: str | None) -> bool:
        return self._dialect(decoded, last) not in self._known and not self._suit_unknown(decoded)

    def _suit_unknown(self, decoded: Decoded) -> bool:
        """Whether there is a model of an unknown dialect, and these flows may be of it."""
        if (model := self._known.get("unknown")) is None:
            return False
        own = replace(decoded.schema, rate_scale=model.rate_scale)
        return own.has_scale_of(decoded.flows.values)

    def _dialect(self, decoded: Decoded, last: str | None) -> str:
        """Rows that do not show it take their sensor's last, or else that of a model."""
        test, values = decoded.schema.meter_test, decoded.flows.values
        if "unknown" in self._known and test.foreign_scale(values):
            return "unknown"
        possible = test.possible(values)
        readable = set(decoded.schema.features)
        modelled = [one.meter for one in self._known.values() if readable >= set(one.features)]
        return next((one for one in (last, *modelled) if one in possible), test.identify(values))

    def _reader(self, schema: Schema, options: ReadOptions) -> BodyReader:
        if (reader := self._readers.get(key := (schema.id, options))) is None:
            if len(self._readers) >= _MAX_SENSORS:
                self._readers.clear()
            reader = self._readers[key] = BodyReader(schema, options)
        return reader

    def _remember(
        self, sensor: str, decoded: Decoded, head: Sequence[Table], options: ReadOptions
    ) -> None:
        if len(self._habits) >= _MAX_SENSORS:
            self._habits.clear()
        # A column that is empty so far may not stay so.
        if head and ALWAYS_EMPTY in infer_schema(head)[1].values():
            self._habits.pop(sensor, None)
            return
        reader = self._reader(decoded.schema, options)
        header = set(head[0].header) if head else None
        self._habits[sensor] = _Habit(decoded.source, decoded.meter, reader, options, header)


def _inferred(tables: Sequence[Table], refusals: list[tuple[Schema, WrongColumns]]) -> Schema:
    """The schema of flows that no model can read, unless one of them ought to."""
    names = set(map(canonical, tables[0].header))

    def lacking(model: Schema) -> WrongColumns:
        try:
            model.locate(tables[0].header)
        except WrongColumns as refusal:
            return refusal
        return refusals[0][1]

    try:
        schema = infer_schema(tables)[0]
    except FlowsieveError:
        if not refusals:
            raise
        nearest = max(refusals, key=lambda one: len(names.intersection(one[0].places)))
        raise lacking(nearest[0]) from None
    for model, _ in refusals:
        # CICFlowMeter's dialects differ in their columns, and only the rows can tell them apart.
        if not schema.is_cicflowmeter and schema.resembles(model):
            raise lacking(model)
    nameless = "src_ip" not in identity_places(tables[0].header)
    if refusals and len(schema.features) < _FEWEST_MEASUREMENTS and nameless:
        raise lacking(refusals[0][0])
    return schema


def _meets_new_category(schema: Schema, flows: Flows) -> bool:
    unknown = (flows.values[:, len(schema.numeric) :] == UNKNOWN_CATEGORY).any(axis=0)
    sizes = map(len, schema.codes.values())
    return any(new and size < MAX_CATEGORIES for new, size in zip(unknown, sizes, strict=True))

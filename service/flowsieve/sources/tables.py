"""From a table to flows, for every source."""

import logging
from collections.abc import Iterable, Iterator
from dataclasses import replace

import polars as pl

from flowsieve.errors import UnreadableFlows, WrongColumns
from flowsieve.flows import Flows, Schema
from flowsieve.flows.columns import canonical, fold
from flowsieve.flows.measurements import as_columns
from flowsieve.flows.meters import METERS, wrong_meter
from flowsieve.flows.options import DEFAULT_OPTIONS, Pairs, ReadOptions
from flowsieve.sources import pairing
from flowsieve.sources.formats.cells import Table, to_flows
from flowsieve.sources.formats.records import Records
from flowsieve.sources.logs import LOGS, log_of

log = logging.getLogger(__name__)


def read_table(table: Table, schema: Schema) -> Flows:
    return paired(unpaired(table, schema, False, DEFAULT_OPTIONS), schema)


def unpaired(table: Table, schema: Schema, labels: bool, options: ReadOptions) -> Flows:
    own = LOGS.get(schema.meter)
    try:
        if own is None or own.is_translated(table.header):
            return to_flows(table, schema, labels, options.labels)
        return own.flows(Records.of_table(table), labels, options)
    except WrongColumns as refusal:
        raise with_source_named(refusal, table.header, schema) from None


def with_source_named(refusal: WrongColumns, header: Iterable[str], schema: Schema) -> WrongColumns:
    found = log_of(tuple(header))
    if found is None or found.fixed.meter == schema.meter:
        return refusal
    reason = wrong_meter(found.fixed.meter, schema.meter)
    return WrongColumns(f"The flows lack columns that the model needs. {reason}")


def paired(flows: Flows, schema: Schema) -> Flows:
    own = LOGS.get(schema.meter)
    return pairing.paired(flows, schema, own.pairing) if own and own.pairing else flows


def whole_input(batches: Iterable[Flows], schema: Schema, name: str) -> Iterator[Flows]:
    """The unpaired batches of one file or frame as flows, with a word on what was skipped."""
    own, counted = LOGS.get(schema.meter), _counting_skipped(batches, schema, name)
    return pairing.paired_across(counted, schema, own.pairing) if own and own.pairing else counted


def _counting_skipped(batches: Iterable[Flows], schema: Schema, name: str) -> Iterator[Flows]:
    skipped = kept = 0
    for flows in batches:
        skipped, kept = skipped + flows.skipped, kept + len(flows)
        if len(flows) or not flows.skipped:
            yield replace(flows, records=None)
    if skipped and not kept:
        raise UnreadableFlows(
            f"none of its {skipped:,} records from {METERS[schema.meter]} is a flow. "
            + LOGS[schema.meter].advice
        )
    if skipped:
        log.warning("%s: skipped %s records that are not flows.", name, f"{skipped:,}")


def as_table(flows: Flows, schema: Schema) -> Table:
    """A log's flows under the names that every reader takes them back by."""
    columns = [*map(flows.column, flows.identity), *as_columns(schema, flows.values)]
    if flows.labels is not None:
        columns.append(flows.labels.alias("label"))
    return replace(Table.of(pl.DataFrame(columns)), errors=dict(flows.errors))


def renamed(table: Table, columns: Pairs) -> Table:
    """With each column that the user has named a field for under that field's name."""
    if not columns:
        return table
    fields = {fold(column): field for field, column in columns}
    present = {*map(fold, table.header), *map(canonical, table.header)}
    # Flows that have been read before, such as a service's, are under the field's name already.
    if missing := [name for field, name in columns if not {fold(name), canonical(field)} & present]:
        raise WrongColumns(
            f"--column names {missing[0]!r}, but the columns are {', '.join(table.header):.600}."
        )
    taken = {canonical(field) for column, field in fields.items() if column in present}
    header = (
        fields.get(fold(name), f"unused {name}" if canonical(name) in taken else name)
        for name in table.header
    )
    return replace(table, header=tuple(header))

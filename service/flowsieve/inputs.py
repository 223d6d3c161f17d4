"""Flows from wherever a caller has them: files, folders, and polars or pandas dataframes."""

import logging
import os
import sys
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from itertools import chain, groupby
from pathlib import Path
from typing import Any, TypeAlias

import msgspec
import polars as pl

from flowsieve import frames
from flowsieve.errors import UnreadableFlows
from flowsieve.flows import Flows, Schema
from flowsieve.flows.meters import METERS, meter_of, wrong_meter
from flowsieve.flows.options import DEFAULT_OPTIONS, ReadOptions
from flowsieve.logs import printable
from flowsieve.sources import cicflowmeter
from flowsieve.sources.decoder import Decoder
from flowsieve.sources.folders import flow_files
from flowsieve.sources.formats.cells import Table, to_flows
from flowsieve.sources.formats.files import naming, read_flows, read_tables
from flowsieve.sources.logs import LOGS, log_of
from flowsieve.sources.registry import head_tables
from flowsieve.sources.source import Decoded
from flowsieve.sources.tables import as_table, renamed, unpaired, whole_input
from flowsieve.sources.timing import settled, timed

#: A path to a file or a folder, a polars or pandas dataframe, or a list of any of them.
Given: TypeAlias = Any
Input: TypeAlias = Path | pl.DataFrame

_BLOCK_ROWS = 25_000

log = logging.getLogger(__name__)


def expand(flows: Given, options: ReadOptions = DEFAULT_OPTIONS) -> list[Input]:
    """Each file and frame, in order. A folder stands for the files of flows anywhere under it."""
    found: list[Input] = []
    for is_path, run in groupby(_each(flows), lambda one: isinstance(one, Path)):
        same: list[Any] = list(run)
        found += flow_files(same, options) if is_path else same
    return found


def _each(flows: Given) -> list[Input]:
    pandas = sys.modules.get("pandas")
    if flows is None:
        return []
    if isinstance(flows, str | os.PathLike):
        return [Path(flows)]
    if isinstance(flows, pl.DataFrame | pl.LazyFrame):
        return [flows.lazy().collect()]
    if pandas is not None and isinstance(flows, pandas.DataFrame):
        return [frames.from_pandas(flows)]
    if isinstance(flows, Iterable) and not isinstance(flows, bytes | dict):
        return [one for part in flows for one in _each(part)]
    raise TypeError(
        "Flows must be a path, a polars or pandas DataFrame, or a list of those, "
        f"not {type(flows).__name__}."
    )


def batches(
    flows: Given, decoder: Decoder, labels: bool = False, options: ReadOptions = DEFAULT_OPTIONS
) -> Iterator[Decoded]:
    """Flows of any source, in bounded pieces."""
    for one in expand(flows, options):
        if isinstance(one, Path):
            yield from decoder.decode_file(one, labels, options)
            continue
        for source, part in _sources_of(one):
            first = decoder.source_of(head_tables(_slices(part, options)), source)
            for batch in _read_frame(part, source, first.schema, labels, options):
                yield first._replace(flows=timed(batch, first.meter, options))


def read_as(
    flows: Given, schema: Schema, labels: bool = False, options: ReadOptions = DEFAULT_OPTIONS
) -> Iterator[Flows]:
    """One row for each flow given, in order, as a model's input. Another meter's are refused."""
    for one in expand(flows, options):
        if isinstance(one, Path):
            yield from read_flows(one, schema, labels, options)
            continue
        for source, part in frames.by_source(one):
            _check_source(source, schema)
            yield from _read_frame(part, source, schema, labels, options)


def tables(one: Input, options: ReadOptions = DEFAULT_OPTIONS) -> Iterator[Table]:
    """Its cells under the meter's own column names, for when there is no schema yet."""
    if isinstance(one, Path):
        return read_tables(one, options)
    return (table for _, part in frames.by_source(one) for table in _slices(part, options))


def head(one: Input, rows: int, options: ReadOptions = DEFAULT_OPTIONS) -> list[Table]:
    """The start of an input, for `infer_schema`.

    A table's columns and categories are chosen from its cells, so these are counted in rows.
    Counted in pieces, a CSV file and a frame of the same flows would give different models.
    """
    pieces = tables(one, options)
    found = head_tables(pieces)
    if not found or log_of(found[0].header) or cicflowmeter.recognises(found[0].header):
        return found
    kept = []
    for table in chain(found, pieces):
        errors = {row: reason for row, reason in table.errors.items() if row < rows}
        kept.append(replace(table, cells=table.cells.head(rows), errors=errors))
        if (rows := rows - table.cells.height) <= 0:
            break
    return kept


def read(
    flows: Given,
    *,
    time_format: str | None = None,
    time_zone: str | None = None,
    columns: Mapping[str, str] | None = None,
    labels: Mapping[str, str] | None = None,
) -> pl.DataFrame:
    """Flows as one dataframe: the flow table, any labels, and their source's own columns.

    Rows that cannot be read are left out, and a warning is logged. `columns` gives the column
    for each field, and `labels` the meaning of each label, as the commands' options do.
    """
    pairs = ([f"{key}={value}" for key, value in (one or {}).items()] for one in (columns, labels))
    options = ReadOptions.of(time_format, time_zone, *pairs)
    parts: list[pl.DataFrame] = []
    for one in expand(flows, options):
        if isinstance(one, Path):
            parts += _to_frames(one, None, settled(one, options))
        else:
            for source, part in _sources_of(one):
                parts += _to_frames(part, source, options)
    if not parts:
        raise UnreadableFlows("There are no flows to read. Give a file, a folder or a dataframe.")
    return frames.joined(parts)


def _to_frames(one: Input, source: str | None, options: ReadOptions) -> list[pl.DataFrame]:
    name = one if isinstance(one, Path) else Path("DataFrame")
    pieces = (
        read_tables(one, options, quiet=False) if isinstance(one, Path) else tables(one, options)
    )
    start = head_tables(pieces)
    with naming(name):
        first = Decoder().source_of(start, source)
    pieces, schema = chain(start, pieces), first.schema
    if first.meter in LOGS:
        pieces = (as_table(flows, schema) for flows in read_as(one, schema, True, options))
    # Whether a blank spoils a row is for whichever model reads it to say.
    lenient = msgspec.structs.replace(schema, may_be_blank=schema.numeric)
    parts, rejected, reason = [], 0, ""
    for table in pieces:
        with naming(name):
            flows = to_flows(table, lenient, True, options.labels)
            lenient.check_meter(flows.values)
            timed(flows, first.meter, options)
        parts.append(frames.to_frame(table, first._replace(flows=flows)))
        rejected += len(flows.errors)
        reason = reason or next(iter(flows.errors.values()), "")
    if rejected:
        warning = f"{name}: left out {rejected:,} rows that cannot be read. In the first, {reason}."
        log.warning("%s", printable(warning))
    return parts


def _sources_of(frame: pl.DataFrame) -> Iterator[tuple[str | None, pl.DataFrame]]:
    """Each source once, however their rows are mixed."""
    if frames.is_read(frame) and frame["source"].n_unique() > 1:
        frame = pl.concat(frame.partition_by("source"))
    return frames.by_source(frame)


def _slices(frame: pl.DataFrame, options: ReadOptions) -> Iterator[Table]:
    for start in range(0, max(frame.height, 1), _BLOCK_ROWS):
        yield renamed(Table.of(frame.slice(start, _BLOCK_ROWS)), options.columns)


def _read_frame(
    frame: pl.DataFrame, source: str | None, schema: Schema, labels: bool, options: ReadOptions
) -> Iterator[Flows]:
    pieces = (unpaired(table, schema, labels, options) for table in _slices(frame, options))
    if source is not None:
        pieces = (_with_times_read(flows) for flows in pieces)
    for flows in whole_input(pieces, schema, "DataFrame"):
        schema.check_meter(flows.values)
        yield flows


def _with_times_read(flows: Flows) -> Flows:
    """Judged again as one column, the times of several files could rule each other out."""
    times = flows.identity["timestamp"]
    if isinstance(times, pl.Series) and times.dtype == pl.Float64:
        flows.identity["timestamp"] = times.to_numpy(writable=True)
    return flows


def _check_source(source: str | None, schema: Schema) -> None:
    """A few rows may not show their dialect, but a frame from `read` remembers it."""
    meter = meter_of(source or "")
    if meter in METERS and meter != schema.meter and "unknown" not in (meter, schema.meter):
        raise wrong_meter(meter, schema.meter)

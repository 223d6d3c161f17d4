"""Give decoded flows their times, and reject the rows whose time cannot be read."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl

from flowsieve.flows import Flows
from flowsieve.flows.columns import identity_places
from flowsieve.flows.dates import order_of
from flowsieve.flows.meters import LOG_METERS, OWN_COLUMNS
from flowsieve.flows.options import DEFAULT_OPTIONS, ReadOptions
from flowsieve.flows.times import SPREADSHEET_DAYS, Custom, Times, plain_time, read_times
from flowsieve.sources.formats import captures
from flowsieve.sources.formats.cells import Table
from flowsieve.sources.formats.files import head_of, read_tables


def times_of(flows: Flows, meter: str, options: ReadOptions) -> Times | None:
    """None if there are none left to read."""
    cells = flows.identity.get("timestamp")
    if cells is None or isinstance(cells, np.ndarray):
        return None
    custom: Custom = None if meter in OWN_COLUMNS else "java-form"
    if meter == "legacy":  # Most copies of its output have lost their zeros, but not their order.
        custom = "day-first"
    elif meter in LOG_METERS:  # A log's own times have been read. These are Flowsieve's.
        custom, options = "epoch", DEFAULT_OPTIONS
    return read_times(cells, options, custom).checked()


def timed(flows: Flows, meter: str, options: ReadOptions) -> Flows:
    cells = flows.identity.get("timestamp")
    told = options.time_format or options.time_zone
    if not told and type(cells) is list and len(cells) == 1 and (seconds := plain_time(cells[0])):
        flows.identity["timestamp"] = np.array([seconds])
    elif (times := times_of(flows, meter, options)) is not None:
        flows.identity["timestamp"] = times.seconds
        if times.errors:
            flows.errors = dict(sorted((times.errors | flows.errors).items()))
            flows.values[list(times.errors)] = np.nan
    return flows


def needs_settling(head: Table) -> bool:
    """Whether a later piece of this table might not show the format of its times."""
    cells = _time_cells(head).head(9)
    if cells.dtype == pl.String and not order_of(cells).absent:
        return True
    return _has_unset_clock(cells)


def settled(path: Path, options: ReadOptions) -> ReadOptions:
    """With the time format that the file as a whole shows."""
    if options.time_format or not path.is_file() or head_of(path).startswith(captures.MAGIC):
        return options
    for table in read_tables(path, options):
        if not needs_settling(table):
            break
        if _has_unset_clock(cells := _time_cells(table)):
            return replace(options, time_format="epoch")
        days = cells.gather(cells.str.strip_chars().str.head(8).arg_unique())
        if (day_first := order_of(days).day_first) is not None:
            return replace(options, time_format="day-first" if day_first else "month-first")
    return options


def _time_cells(table: Table) -> pl.Series:
    if (place := identity_places(table.header).get("timestamp")) is None:
        return pl.Series(dtype=pl.String)
    return table.cells.to_series(place).drop_nulls()


def _has_unset_clock(cells: pl.Series) -> bool:
    if cells.dtype != pl.String and not cells.dtype.is_numeric():
        return False
    return (cells.cast(pl.Float64, strict=False) < SPREADSHEET_DAYS[0]).any()

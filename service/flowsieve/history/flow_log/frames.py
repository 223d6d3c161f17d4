"""The flow log's columns."""

import hashlib
from functools import lru_cache

import numpy as np
import polars as pl
from numpy.typing import NDArray

from flowsieve.flows import Matrix, Schema
from flowsieve.flows.addresses import canonical_addresses
from flowsieve.flows.likeness import alike_together
from flowsieve.flows.measurements import as_columns, schema_of
from flowsieve.flows.table import START
from flowsieve.sources.formats.cells import Table, to_flows
from flowsieve.sources.source import Decoded

# Prefixed, so that they cannot clash with a table's own columns.
SCORE, FLAGGED = "flowsieve_score", "flowsieve_is_anomaly"
SENSOR, METER, DRAW = "flowsieve_sensor", "flowsieve_meter", "flowsieve_draw"
SITE, SOURCE = "flowsieve_site", "flowsieve_source"
#: Each row's place as it arrived. It is not written.
PLACE = "flowsieve_place"
#: The columns that the log adds to what the meter wrote.
ADDED = (SCORE, FLAGGED, SENSOR, SITE, SOURCE, METER, DRAW)
#: How many layouts may each have a file that is still growing.
MAX_LAYOUTS = 16
_BLOCK_ROWS = 2_048


def log_frame(decoded: Decoded, flows: pl.DataFrame) -> pl.DataFrame:
    """Flows under their canonical names, so that `train` reads a log file like any other.

    `flows` is the flow table of the same rows, with their `score` and whether they were `flagged`.
    """
    order, columns = _arranged(decoded.flows.values)
    endpoints = ["src_ip", "dst_ip", "src_port", "dst_port"]
    if "protocol" not in decoded.schema.places:
        endpoints.append("protocol")
    names = {"score": SCORE, "flagged": FLAGGED, "sensor": SENSOR, "site": SITE, "source": SOURCE}
    return (
        flows.select(*endpoints, START.alias("timestamp"), *names)[order]
        .rename(names)
        .with_columns(pl.Series(PLACE, order), pl.lit(decoded.meter).alias(METER))
        .hstack(as_columns(decoded.schema, columns))
    )


def _measurement_names(columns: list[str]) -> list[str]:
    return [name for name in columns[columns.index(METER) + 1 :] if name not in ADDED]


def as_decoded(logged: pl.DataFrame) -> Decoded:
    """Logged flows of one source and meter, as they were decoded."""
    source, meter = logged[SOURCE][0], logged[METER][0]
    schema = schema_of(meter, logged[_measurement_names(logged.columns)])
    return Decoded(source, meter, schema, to_flows(Table.of(logged), schema))


def upgraded(scan: pl.LazyFrame) -> pl.LazyFrame:
    """The first release logged no site or source, and each address as its meter wrote it."""
    columns = scan.collect_schema().names()
    if SOURCE in columns:
        return scan
    table = Schema("table", tuple(_measurement_names(columns))).source
    return scan.with_columns(
        pl.col("src_ip", "dst_ip").map_batches(canonical_addresses, pl.String),
        pl.lit("").alias(SITE),
        pl.col(METER).replace("table", table).alias(SOURCE),
    )


def _arranged(values: Matrix) -> tuple[NDArray[np.intp], Matrix]:
    """An order that packs smaller and faster, and the values in it, laid out column by column."""
    order, columns = np.empty(len(values), np.intp), np.empty(values.shape, np.float32, order="F")
    # A block stays in the processor's cache throughout.
    for start in range(0, len(values), _BLOCK_ROWS):
        block = slice(start, start + _BLOCK_ROWS)
        rows = alike_together(values[block])
        order[block], columns[block] = start + rows, values[block].take(rows, axis=0)
    return order, columns


def row_bytes(frame: pl.DataFrame) -> int:
    """About what one flow takes before compression: 4 bytes a column, and more for the text."""
    return 4 * frame.width + 80


@lru_cache(maxsize=64)
def _layout(columns: tuple[str, ...]) -> str:
    return hashlib.sha256(repr(columns).encode()).hexdigest()[:8]


def layout_of(frame: pl.DataFrame) -> str:
    """Frames of one source with the same columns can share a file."""
    return _layout((frame[SOURCE][0], *(f"{name} {kind}" for name, kind in frame.schema.items())))

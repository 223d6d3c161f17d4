"""The flow log's columns."""

import hashlib
from functools import lru_cache

import numpy as np
import polars as pl
from numpy.typing import NDArray

from flowsieve.flows import Matrix, Schema
from flowsieve.flows.columns import canonical
from flowsieve.flows.likeness import alike_together
from flowsieve.flows.schema import OTHER_CATEGORY

# Prefixed, so that they cannot clash with a table's own columns.
SCORE, FLAGGED = "flowsieve_score", "flowsieve_is_anomaly"
SENSOR, METER, DRAW = "flowsieve_sensor", "flowsieve_meter", "flowsieve_draw"
#: Each row's place as it arrived. It is not written.
PLACE = "flowsieve_place"
_BLOCK_ROWS = 2_048


def log_frame(
    schema: Schema, values: Matrix, facts: pl.DataFrame, sensor: str, meter: str
) -> pl.DataFrame:
    """Flows under their canonical names, so that `train` reads a log file like any other."""
    order, columns = _arranged(values)
    features = pl.from_numpy(columns, list(schema.features), orient="row")
    if schema.categories:
        features = features.with_columns(
            pl.col(name)
            .cast(pl.Int32)
            .replace_strict(dict(enumerate(texts)), default=OTHER_CATEGORY)
            for name, texts in schema.categories.items()
        )
    endpoints = ["src_ip", "dst_ip", "src_port", "dst_port"]
    if "protocol" not in map(canonical, schema.features):
        endpoints.append("protocol")
    names = {"time": "timestamp", "score": SCORE, "flagged": FLAGGED}
    return (
        facts[[*endpoints, *names]][order]
        .rename(names)
        .with_columns(
            pl.lit(sensor).alias(SENSOR), pl.lit(meter).alias(METER), pl.Series(PLACE, order)
        )
        .hstack(features)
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
    """Frames with the same layout can share a file."""
    return _layout(tuple(f"{name} {kind}" for name, kind in frame.schema.items()))

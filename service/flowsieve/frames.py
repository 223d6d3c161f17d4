"""Dataframes of flows: the ones that `flowsieve.read` gives, and the way back to a meter's table.

Such a frame holds the flow table, `label` if the flows have labels, and the source's own columns.
One of those is named `SOURCE.name` where the flow table has its name, or where the frame holds
several sources.
"""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import polars as pl

from flowsieve.flows.columns import canonical
from flowsieve.flows.meters import METERS, meter_of
from flowsieve.flows.table import FLOW_TABLE, START
from flowsieve.sources.formats.cells import Table, parse_numbers
from flowsieve.sources.registry import flow_table
from flowsieve.sources.source import Decoded

LABEL = "label"
_ENDPOINTS = ("src_ip", "dst_ip", "src_port", "dst_port", "protocol")
# Above this, a float no longer holds every whole number.
_LARGEST_COUNT = 2**53


def from_pandas(frame: Any) -> pl.DataFrame:
    """Column by column, since `pl.from_pandas` needs pyarrow for text."""
    return pl.DataFrame(_from_series(cells).alias(str(name)) for name, cells in frame.items())


def _from_series(cells: Any) -> pl.Series:
    if isinstance(cells.dtype, np.dtype) and cells.dtype.kind in "iuf":
        return pl.Series(cells.to_numpy(), nan_to_null=True)
    if getattr(cells.dtype, "tz", None) is not None:
        return pl.Series(cells.to_numpy("datetime64[us]")).dt.replace_time_zone("UTC")
    return pl.Series(cells.astype("string").to_numpy(object, na_value=None).tolist())


def to_frame(table: Table, decoded: Decoded) -> pl.DataFrame:
    """The accepted rows of a table, with each of the source's own columns as `SOURCE.name`.

    Their cells are the table's, not the decoded values, since a model may know a category or a
    column that these flows' own schema left out.
    """
    schema, layout = decoded.schema, decoded.schema.locate(table.header)
    names = dict(zip(layout.features, schema.features, strict=True))
    taken = {*schema.places, *_ENDPOINTS, "timestamp", LABEL}
    for place, name in enumerate(table.header):
        if canonical(name) not in taken and place != layout.family:
            names[place] = name.strip()
            taken.add(canonical(name))
    columns = table.cells.get_columns()
    numeric = layout.features[: len(schema.numeric)]
    if unparsed := [place for place in numeric if not columns[place].dtype.is_numeric()]:
        numbers = parse_numbers([columns[place] for place in unparsed])[1]
        for place, column in zip(unparsed, numbers, strict=True):
            columns[place] = column
    own = [columns[place].alias(f"{decoded.source}.{name}") for place, name in names.items()]
    labels = [] if decoded.flows.labels is None else [decoded.flows.labels.alias(LABEL)]
    accepted = np.ones(len(decoded.flows), np.bool_)
    accepted[list(decoded.flows.errors)] = False
    return flow_table(decoded).hstack([*labels, *own]).filter(accepted)


def joined(parts: Sequence[pl.DataFrame]) -> pl.DataFrame:
    """What `to_frame` gave, as one frame with the plainest names and types that are unambiguous."""
    frame = pl.concat(parts, how="diagonal_relaxed")
    own = [name for name in frame.columns if name not in FLOW_TABLE and name != LABEL]
    frame = frame.with_columns(
        frame[name].cast(pl.Int64) for name in own if _holds_counts(frame[name])
    )
    split = [name.split(".", 1) for name in own]
    if len({source for source, _ in split}) > 1:
        return frame
    return frame.rename(
        {f"{source}.{name}": name for source, name in split if not _is_reserved(name)}
    )


def _is_reserved(name: str) -> bool:
    """Whether the name is the flow table's, or says which source its column is from."""
    owner, dot, _ = name.partition(".")
    return name in FLOW_TABLE or (bool(dot) and meter_of(owner) in METERS)


def _holds_counts(column: pl.Series) -> bool:
    if not column.dtype.is_float():
        return False
    return ((column == column.floor()) & (column.abs() < _LARGEST_COUNT)).all()


def from_log(sample: pl.DataFrame, source: str) -> pl.DataFrame:
    """A service's sample as a frame that knows its source and times, as one from `read` does."""
    # The log has the flow table's protocol only where the source has no measurement of that name.
    endpoints = [name for name in _ENDPOINTS if sample.schema.get(name) == FLOW_TABLE[name]]
    return sample.select(
        *endpoints,
        pl.exclude(*endpoints, "timestamp").name.prefix(f"{source}."),
        source=pl.lit(source),
        start=(pl.col("timestamp") * 1e6).round().cast(pl.Int64).cast(FLOW_TABLE["start"]),
        answered=None,
        midstream=None,
    )


def is_read(frame: pl.DataFrame) -> bool:
    """Whether it came from `flowsieve.read`, and so is not in a meter's own columns."""
    return {"source", "start", "answered", "midstream"} <= set(frame.columns)


def by_source(frame: pl.DataFrame) -> Iterator[tuple[str | None, pl.DataFrame]]:
    """Each run of one source's rows as its meter's table. A meter's own frame names no source."""
    if not is_read(frame):
        yield None, frame
        return
    sources, start = frame["source"].cast(pl.String).fill_null(""), 0
    # Frames of different sources that were joined by hand have each other's columns, empty.
    columns = {
        source: _meters_columns(frame.filter(sources == source), source, sources.n_unique() > 1)
        for source in sources.unique()
    }
    for rows, source in sources.rle().struct.unnest().iter_rows():
        yield source, frame.slice(start, rows).select(columns[source])
        start += rows


def _meters_columns(frame: pl.DataFrame, source: str, filled_only: bool) -> list[pl.Expr]:
    own = {}
    for name in frame.columns:
        owner, dot, rest = name.partition(".")
        if dot and owner == source:
            own[rest] = pl.col(name)
        elif _is_reserved(name):
            continue
        elif not filled_only or frame[name].count():
            own[name] = pl.col(name)
    measured = set(map(canonical, own))
    identity = {
        name: pl.col(name)
        for name in _ENDPOINTS
        if name in frame and name not in measured and frame[name].count()
    }
    identity["timestamp"] = START if frame["start"].dtype == pl.Datetime else pl.col("start")
    return [column.alias(name) for name, column in (identity | own).items()]

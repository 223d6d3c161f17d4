"""Every source, and the flow table that any of them is read into."""

from collections.abc import Iterator, Sequence
from itertools import islice

import numpy as np
import polars as pl

from flowsieve.flows import Schema
from flowsieve.flows.table import FLOW_TABLE
from flowsieve.sources import cicflowmeter, generic, nfstream
from flowsieve.sources.formats.cells import Table
from flowsieve.sources.logs import LOGS, log_of
from flowsieve.sources.source import Decoded, Source

#: By `Schema.kind`. A header is offered to each in this order, and the last takes any.
SOURCES: dict[str, Source] = {
    "cicflowmeter": cicflowmeter,
    "nfstream": nfstream,
    **LOGS,
    "table": generic,
}

_HEAD_PIECES = 3
# Past these a value is a meter's fault, and must not move a flow in time or swamp a total.
_LONGEST_SECONDS, _MOST = 366 * 86_400, 2**44


def head_tables(tables: Iterator[Table]) -> list[Table]:
    """As much of an input as decides its schema. A log's header is enough."""
    heads = list(islice(tables, 1))
    if heads and log_of(heads[0].header) is None:
        heads += islice(tables, _HEAD_PIECES - 1)
    return heads


def infer_schema(tables: Sequence[Table]) -> tuple[Schema, dict[str, str]]:
    """The schema for these samples, and each column that was left out with the reason."""
    source = next(one for one in SOURCES.values() if one.recognises(tables[0].header))
    return source.schema(tables)


def flow_table(decoded: Decoded, sensor: str = "", site: str = "") -> pl.DataFrame:
    """A row for each flow, with the columns of `FLOW_TABLE`."""
    given = []
    for name, values in SOURCES[decoded.schema.kind].fields(decoded).items():
        if values.dtype != np.bool_:
            most = _LONGEST_SECONDS if name == "duration" else _MOST
            values = np.where((values >= 0) & (values <= most), values, np.nan)
        given.append(pl.Series(name, values, nan_to_null=True))
    flows = decoded.flows.endpoints().hstack(given)
    otherwise = {
        "site": pl.lit(site),
        "sensor": pl.lit(sensor),
        "source": pl.lit(decoded.source),
        "start": (pl.col("time") * 1e6).round().cast(pl.Int64),
        "answered": pl.col("dst_packets") > 0 if "dst_packets" in flows else pl.lit(None),
    }
    return flows.select(
        (pl.col(name) if name in flows else otherwise.get(name, pl.lit(None)))
        .cast(kind)
        .alias(name)
        for name, kind in FLOW_TABLE.items()
    )

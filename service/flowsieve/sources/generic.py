"""Any other table of flows. Its measurements are chosen from its own columns."""

import re
from collections.abc import Sequence

import numpy as np
import polars as pl

from flowsieve.errors import WrongColumns
from flowsieve.flows.columns import (
    FAMILY_COLUMNS,
    IDENTITY,
    canonical,
)
from flowsieve.flows.schema import Schema
from flowsieve.sources.formats.cells import Table, category_text, parse_numbers
from flowsieve.sources.source import Decoded, Fields

MAX_CATEGORIES = 100
ALWAYS_EMPTY = "always empty"

_GIVES_LABEL_AWAY = re.compile(
    "|".join(FAMILY_COLUMNS)
    + "|.*labels?|difficulty.*|level|(attempted|sub)?category|target|outcome|(is)?anomaly"
)
_ROW_ID = re.compile(r"|id|index|row(id|number)?|unnamed\d+|indexlevel\d+|column1")
_IDENTIFIES = re.compile(
    r"(src|dst|source|destination)(mac|oui)|.*(first|last)seenms|date|ltime|endtime"
    r"|(expiration|vlan|tunnel)id|requestedservername|(client|server)fingerprint|useragent"
)


def recognises(header: Sequence[str]) -> bool:
    return True


def fields(decoded: Decoded) -> Fields:
    """Under the names of Argus and UNSW-NB15."""
    return decoded.measured(
        duration="dur",
        src_packets="spkts",
        dst_packets="dpkts",
        src_bytes="sbytes",
        dst_bytes="dbytes",
    )


def reason_to_leave(name: str) -> str | None:
    key = canonical(name)
    if _GIVES_LABEL_AWAY.fullmatch(key):
        return "gives the label away"
    if _ROW_ID.fullmatch(key):
        return "a row id"
    if (key in IDENTITY and key != "protocol") or _IDENTIFIES.fullmatch(key):
        return "an address, port, identifier or time"
    return None


def schema(tables: Sequence[Table]) -> tuple[Schema, dict[str, str]]:
    numeric: list[str] = []
    blank: list[str] = []
    categories: dict[str, tuple[str, ...]] = {}
    left_out: dict[str, str] = {}
    # Sorted, so that the same flows give the same model in any column order.
    for name in sorted(
        {name.strip() for name in tables[0].header}, key=lambda n: (canonical(n), n)
    ):
        if reason := reason_to_leave(name):
            left_out[name] = reason
            continue
        cells = pl.concat([_cells(table, name) for table in tables])
        filled = cells.filter(cells != "")
        numbers = parse_numbers([filled])[1][0]
        if filled.is_empty():
            left_out[name] = ALWAYS_EMPTY
        elif numbers.null_count() <= 0.1 * len(numbers):
            numeric.append(name)
            if len(filled) < len(cells):
                blank.append(name)
        elif filled.n_unique() > max(MAX_CATEGORIES, len(filled) / 2):
            left_out[name] = "free text"
        else:
            counts = cells.alias("value").value_counts()
            common = counts.sort("count", "value", descending=[True, False])["value"]
            categories[name] = tuple(common.head(MAX_CATEGORIES))
    if len(numeric) < 2:
        raise WrongColumns(
            "The table has fewer than two numeric columns to learn from. Give flows from "
            "CICFlowMeter, or another table of per-flow measurements."
        )
    return Schema("table", (*numeric, *categories), categories, tuple(blank)), left_out


def _cells(table: Table, name: str) -> pl.Series:
    names = [spelled.strip() for spelled in table.header]
    keys = list(map(canonical, names))
    if canonical(name) not in keys:
        return pl.Series(dtype=pl.String)
    position = names.index(name) if name in names else keys.index(canonical(name))
    cells = category_text(table.cells.to_series(position))
    return cells.gather(np.delete(np.arange(len(cells)), list(table.errors)))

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
    identity_places,
)
from flowsieve.flows.schema import Schema
from flowsieve.sources import identifiers
from flowsieve.sources.formats.cells import Table, category_text, parse_numbers
from flowsieve.sources.source import Decoded, Fields

MAX_CATEGORIES = 100
ALWAYS_EMPTY = "always empty"
_AN_IDENTIFIER = "an address, port, identifier or time"

_GIVES_LABEL_AWAY = re.compile(
    "|".join(FAMILY_COLUMNS)
    + "|.*labels?|difficulty.*|level|(attempted|sub)?category|target|outcome|(is)?anomaly"
    + "|attack(name|family|id|category)"
)
_ROW_ID = re.compile(r"|id|index|row(id|number)?|unnamed\d+|indexlevel\d+|column1")
_IDENTIFIES = re.compile(
    r"(src|dst|source|destination)(mac|oui)|.*(first|last)seenms|date|ltime|endtime"
    r"|(expiration|vlan|tunnel)id|requestedservername|(client|server)fingerprint|useragent"
)
# The flow table's fields, as Argus, IPFIX, nProbe, Splunk, the Elastic Common Schema and the common
# datasets name them. The first of each is the one that --column gives.
_USUAL_NAMES = {
    "duration": "duration_ms duration_us duration dur flow_duration_milliseconds "
    "flow_duration_microseconds",
    "src_packets": "src_packets spkts src_pkts in_pkts source_packets packets_out "
    "packets_sent packet_delta_count packets",
    "dst_packets": "dst_packets dpkts dst_pkts out_pkts destination_packets "
    "packets_in packets_received reverse_packet_delta_count",
    "src_bytes": "src_bytes sbytes in_bytes source_bytes bytes_out bytes_sent octet_delta_count "
    "bytes",
    "dst_bytes": "dst_bytes dbytes out_bytes destination_bytes bytes_in bytes_received "
    "reverse_octet_delta_count",
}
_PER_SECOND = {"ms": 1e3, "milliseconds": 1e3, "us": 1e6, "microseconds": 1e6}


def recognises(header: Sequence[str]) -> bool:
    return True


def fields(decoded: Decoded) -> Fields:
    found = {}
    for field, names in _USUAL_NAMES.items():
        given = decoded.measured(**{name: name for name in names.split()})
        if (name := next(iter(given), None)) is not None:
            found[field] = given[name].astype(float) / _PER_SECOND.get(name.rpartition("_")[2], 1)
    return found


def reason_to_leave(name: str) -> str | None:
    key = canonical(name)
    if _GIVES_LABEL_AWAY.fullmatch(key):
        return "gives the label away"
    if _ROW_ID.fullmatch(key):
        return "a row id"
    if (key in IDENTITY and key != "protocol") or _IDENTIFIES.fullmatch(key):
        return _AN_IDENTIFIER
    return None


def schema(tables: Sequence[Table]) -> tuple[Schema, dict[str, str]]:
    numeric: list[str] = []
    blank: list[str] = []
    categories: dict[str, tuple[str, ...]] = {}
    left_out: dict[str, str] = {}
    header = tables[0].header
    places = identity_places(header)
    identifying = {header[at].strip() for field, at in places.items() if field != "protocol"}
    serial = []
    # Sorted, so that the same flows give the same model in any column order.
    for name in sorted({name.strip() for name in header}, key=lambda n: (canonical(n), n)):
        if reason := _AN_IDENTIFIER if name in identifying else reason_to_leave(name):
            left_out[name] = reason
            continue
        cells = pl.concat([_cells(table, name) for table in tables])
        filled = cells.filter(cells != "")
        numbers = parse_numbers([filled])[1][0]
        if filled.is_empty():
            left_out[name] = ALWAYS_EMPTY
        elif reason := identifiers.shown_by(name, filled, numbers):
            left_out[name] = reason
        elif numbers.null_count() <= 0.1 * len(numbers):
            numeric.append(name)
            if identifiers.counts_rows(name, numbers.head(tables[0].cells.height)):
                serial.append(name)
            if len(filled) < len(cells):
                blank.append(name)
        elif filled.n_unique() > max(MAX_CATEGORIES, len(filled) / 2):
            left_out[name] = "free text"
        else:
            counts = cells.alias("value").value_counts()
            common = counts.sort("count", "value", descending=[True, False])["value"]
            categories[name] = tuple(common.head(MAX_CATEGORIES))
    if len(numeric) - len(serial) >= 2:  # Otherwise it must be a measurement that was sorted.
        left_out |= dict.fromkeys(serial, "a row id")
        numeric = [name for name in numeric if name not in serial]
        blank = [name for name in blank if name not in serial]
    if len(numeric) < 2:
        raise WrongColumns(
            "The table has fewer than two numeric columns to learn from. Give a meter's flows, "
            "or another table of per-flow measurements."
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

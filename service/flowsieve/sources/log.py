"""What the logs of Zeek, Suricata, NetFlow, AWS and Argus have in common.

Each is read into a fixed list of measurements under Flowsieve's own names. Flows that already
have those names, as the flow log and verdicts hold them, are read like any other table.
"""

import math
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import Any, Literal

import numpy as np

from flowsieve.errors import WrongColumns
from flowsieve.flows import Flows, Schema
from flowsieve.flows.batch import SKIPPED, Cells, as_series
from flowsieve.flows.columns import FAMILY_COLUMNS, fold
from flowsieve.flows.labels import read_labels
from flowsieve.flows.meters import METERS
from flowsieve.flows.options import ReadOptions
from flowsieve.flows.protocols import ESP, ICMP, ICMP6, TCP, UDP
from flowsieve.flows.schema import UNKNOWN_CATEGORY
from flowsieve.flows.times import Custom, read_times
from flowsieve.sources.formats.cells import Table
from flowsieve.sources.formats.records import Mask, Numbers, Records
from flowsieve.sources.source import Decoded, Fields

#: By name: the identifying columns, the measurements, `icmp_type`, and `src_flags` and
#: `dst_flags` as bits.
Columns = dict[str, Any]

FIN, SYN, RST, ACK = 0x01, 0x02, 0x04, 0x10
FLAGS = {"syn": SYN, "ack": ACK, "fin": FIN, "rst": RST}
_COUNTS = ("src_packets", "dst_packets", "src_bytes", "dst_bytes")
_TRANSPORTS = ("tcp", "udp", "icmp")
_TRANSPORT_CODES = np.full(256, UNKNOWN_CATEGORY)
_TRANSPORT_CODES[[TCP, UDP, ICMP, ICMP6]] = 0, 1, 2, 2
_KINDS = ("protocol", "icmp_type")
_ICMP_ERRORS = np.zeros((256, 256), np.bool_)
_ICMP_ERRORS[ICMP, [3, 4, 5, 11, 12]] = _ICMP_ERRORS[ICMP6, 1:5] = True
_LABEL_COLUMNS = ("label", "labels", "class", "is_attack", "attack_label")


def log_schema(
    meter: str, numeric: Sequence[str], blank: Sequence[str] = (), **categories: tuple[str, ...]
) -> Schema:
    """The measurements that every log has, and this one's own."""
    flags = (f"{end}_{flag}" for end in ("src", "dst") for flag in FLAGS)
    shared = ("duration", *_COUNTS, "src_packet_size", "dst_packet_size", *flags)
    shared += ("icmp_error",)
    categories = {"transport": _TRANSPORTS, **categories}
    return Schema(meter, (*shared, *numeric, *categories), categories, tuple(blank))


@dataclass(frozen=True)
class Pairing:
    """How to join a log's one-way records, which it marks with NaN in `dst_packets`."""

    #: The most seconds between the two directions of one connection.
    gap: float
    #: What, beside flags and ports, shows which of two records is the client's.
    client: Literal["starts first", "is listed first", None]


@dataclass(frozen=True)
class Log:
    fixed: Schema
    #: Whether records with these field names, folded, are this log's.
    writes: Callable[[Collection[str]], bool]
    read: Callable[[Records, ReadOptions], Columns]
    #: Which records are flows. The others, such as alerts or a meter's own notes, are skipped.
    is_flow: Callable[[Records], Mask] | None = None
    pairing: Pairing | None = None
    #: What to do about a file in which every record is skipped.
    advice: str = ""

    def recognises(self, header: Sequence[str]) -> bool:
        return self.is_translated(header) or self.writes(_folded(tuple(header)))

    def is_translated(self, header: Sequence[str]) -> bool:
        return _folded(tuple(header)) >= _folded(self.fixed.features)

    def schema(self, tables: Sequence[Table]) -> tuple[Schema, dict[str, str]]:
        return self.fixed, {}

    def fields(self, decoded: Decoded) -> Fields:
        found = dict(decoded.measured(**{name: name for name in ("duration", *_COUNTS)}))
        flag = {
            name: values > 0
            for name, values in decoded.measured(
                **{name: name for name in decoded.schema.numeric[7:]}
            ).items()
        }
        refused = flag["src_syn"] & flag["dst_rst"] & ~flag["dst_syn"] & ~flag["src_ack"]
        replied = (found["dst_packets"] > 0) | (found["dst_bytes"] > 0) | flag["dst_ack"]
        found["answered"] = replied & ~refused
        opened = flag["src_syn"] | flag["dst_syn"]
        midstream = flag.get("midstream", ~opened & (flag["src_ack"] | flag["dst_ack"]))
        # A scan draws errors from many hosts, and none of them is trying to connect.
        found["midstream"] = midstream | flag["icmp_error"]
        return found

    def flows(self, records: Records, labels: bool, options: ReadOptions) -> Flows:
        """A row for each record that is a flow. One-way records are not yet paired."""
        if len(records.errors) < len(records) and not self.writes(_folded(records.header)):
            raise WrongColumns(
                f"The flows lack columns that the model needs: they are not from "
                f"{METERS[self.fixed.meter]}, which it was trained on. Train on flows like "
                "these: flowsieve train FLOWS --out MODEL"
            )
        places = None
        if self.is_flow and not (kept := self.is_flow(records)).all():
            kept = kept.copy()
            kept[list(records.errors)] = True
            records, places = records.where(kept), np.where(kept, kept.cumsum() - 1, SKIPPED)
        with np.errstate(all="ignore"):
            columns = self.read(records, options)
            values = self._values(columns, records)
        names = ("flow_id", "src_ip", "dst_ip", "src_port", "dst_port", "protocol", "timestamp")
        identity: dict[str, Cells] = {
            name: columns[name] for name in names if columns.get(name) is not None
        }
        flows = Flows(values, dict(sorted(records.errors.items())), identity, records=places)
        if labels:
            label, family = records.cells(*_LABEL_COLUMNS), records.cells(*FAMILY_COLUMNS[:-1])
            if given := [as_series(one) for one in (label, family) if one is not None]:
                flows.labels = read_labels(given[0], given[-1], options.labels)
        return flows

    def _values(self, columns: Columns, records: Records) -> Any:
        for end in ("src", "dst"):
            packets, flags = columns[f"{end}_packets"], columns[f"{end}_flags"].astype(np.int64)
            columns[f"{end}_packet_size"] = columns[f"{end}_bytes"] / np.maximum(packets, 1)
            columns |= {f"{end}_{name}": flags & bit > 0 for name, bit in FLAGS.items()}
        protocol, icmp_type = (np.fmax(columns[name], 0).astype(np.uint8) for name in _KINDS)
        columns["transport"] = _TRANSPORT_CODES[protocol]
        columns["icmp_error"] = _ICMP_ERRORS[protocol, icmp_type]
        values = np.array([columns[name] for name in self.fixed.features], np.float32)
        counts = values[: 1 + len(_COUNTS)]
        records.reject(
            ((counts < 0) | (counts == np.inf)).any(axis=0), "a count or the duration is impossible"
        )
        if records.errors:
            values[:, list(records.errors)] = np.nan
        return values.T


def addresses(records: Records, *names: str) -> Cells | None:
    records.reject(~records.has(*names), f"the row lacks {names[-1]}")
    return records.cells(*names)


def ports(numbers: Numbers, protocol: Numbers) -> Numbers:
    """Meters put other things, such as a type or a checksum, in the ports of ICMP and ESP."""
    return np.where((protocol == ICMP) | (protocol == ICMP6) | (protocol == ESP), 0, numbers)


def required(records: Records, *names: str) -> Numbers:
    counts = records.numbers(*names)
    records.reject(np.isnan(counts), f"the row lacks {names[0]}")
    return counts


def times(records: Records, options: ReadOptions, *names: str, custom: Custom = None) -> Numbers:
    cells = records.cells(*names)
    if cells is None:
        return np.full(len(records), math.nan)
    seconds, errors = read_times(cells, options, custom).checked()
    records.errors = errors | records.errors
    return seconds


def lasted(start: Numbers, end: Numbers) -> Numbers:
    return np.fmax(end - start, 0).round(6)


def flag_letters(text: str) -> int:
    """TCP flags as letters, such as `...AP.SF`, or as a number."""
    try:
        return int(text, 0) & 0xFF
    except ValueError:
        return sum(bit for name, bit in FLAGS.items() if name[0] in text.lower())


def one_of(values: Sequence[str], spellings: Mapping[str, str] = {}) -> Callable[[str], int]:
    """For `Records.coded`: a category's code."""
    codes = {value: code for code, value in enumerate(values)}
    return partial(_code, codes | {other: codes[value] for other, value in spellings.items()})


def _code(codes: dict[str, int], text: str) -> int:
    return codes.get(text.lower(), UNKNOWN_CATEGORY)


@lru_cache(maxsize=256)
def _folded(header: tuple[str, ...]) -> frozenset[str]:
    return frozenset(map(fold, header))

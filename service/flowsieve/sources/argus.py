"""Argus, as `ra` prints it with a field separator."""

import math
import socket
from collections.abc import Collection
from contextlib import suppress

import numpy as np

from flowsieve.errors import WrongColumns
from flowsieve.flows.options import ReadOptions
from flowsieve.flows.protocols import TCP, protocol_number
from flowsieve.sources import log
from flowsieve.sources.formats.records import Mask, Numbers, Records
from flowsieve.sources.log import ACK, FIN, RST, SYN, Columns, Log

# Argus's notes on itself, and frames that are not IP.
_NOT_IP = ("man", "arp", "rarp", "llc", "ipx/spx", "lldp", "stp", "loop", "decrc")
_STATES = ("int", "req", "acc", "con", "fin", "rst", "tim", "eco", "ecr")
_STATE = log.one_of(_STATES, {"est": "con", "clo": "fin"})


def _writes(names: Collection[str]) -> bool:
    counted = "totpkts" in names or "srcpkts" in names
    return counted and "srcaddr" in names and "dstaddr" in names


def _is_flow(records: Records) -> Mask:
    return records.coded(_is_ip, "Proto") > 0


def _read(records: Records, options: ReadOptions) -> Columns:
    if len(records) and records.cells("SrcBytes", "DstBytes") is None:
        raise WrongColumns(
            "These Argus records do not say what each end sent. Print them with: ra -u -n -Z b "
            "-c , -s stime dur proto saddr sport dir daddr dport state spkts dpkts sbytes dbytes"
        )
    protocol = records.coded(protocol_number, "Proto")
    src_bytes, dst_bytes, _ = _each_way(records, "Bytes")
    src_packets, dst_packets, packets = _each_way(records, "Pkts")
    # The usual fields have only the total of packets, which is enough for a flow with no reply.
    unanswered = np.isnan(src_packets) & (dst_bytes == 0)
    records.reject(np.isnan(packets), "the row lacks TotPkts")
    src_port = records.coded(_port, "Sport")
    flags = records.coded(_flags, "State").astype(np.int64) * (protocol == TCP)
    return {
        "timestamp": log.times(records, options, "StartTime"),
        "duration": np.fmax(records.numbers("Dur", unset=0, whole=False), 0),
        "src_ip": log.addresses(records, "SrcAddr"),
        "dst_ip": log.addresses(records, "DstAddr"),
        "src_port": log.ports(src_port, protocol),
        "dst_port": log.ports(records.coded(_port, "Dport"), protocol),
        "protocol": protocol,
        "icmp_type": src_port % 256,
        "src_packets": np.where(unanswered, packets, src_packets),
        "dst_packets": np.where(unanswered, 0, dst_packets),
        "src_bytes": src_bytes,
        "dst_bytes": dst_bytes,
        "packets": packets,
        "src_flags": flags & 0xFF,
        "dst_flags": flags >> 8,
        "midstream": records.coded(lambda arrow: "?" in arrow, "Dir"),
        "state": records.coded(_state, "State"),
    }


def _each_way(records: Records, unit: str) -> tuple[Numbers, Numbers, Numbers]:
    """Any two of the three counts give the third."""
    src, dst, total = (records.numbers(part + unit) for part in ("Src", "Dst", "Tot"))
    return (
        np.where(np.isnan(src), total - dst, src),
        np.where(np.isnan(dst), total - src, dst),
        np.where(np.isnan(total), src + dst, total),
    )


def _is_ip(protocol: str) -> bool:
    # With -nn, the others are 0 or an EtherType.
    return 0 < int(protocol) < 256 if protocol.isdecimal() else protocol.lower() not in _NOT_IP


def _port(text: str) -> float:
    with suppress(ValueError):
        return int(text, 16) if text.lower().startswith("0x") else float(text or 0)
    with suppress(OSError, ValueError):  # Without -n, ports are named.
        return socket.getservbyname(text)
    return math.nan


def _flags(state: str) -> int:
    """With `-Z b`, a TCP flow's state is the client's flags, an underscore, and the server's."""
    client, underscore, server = state.partition("_")
    return log.flag_letters(client) | log.flag_letters(server) << 8 if underscore else 0


def _state(text: str) -> int:
    if "_" not in text:
        return _STATE(text)
    flags = _flags(text)
    either = (flags | flags >> 8) & 0xFF
    names = ((RST, "rst"), (FIN, "fin"), (ACK, "con"), (SYN, "req"), (0, "int"))
    return _STATE(next(name for bit, name in names if either & bit == bit))


ARGUS = Log(
    log.log_schema(
        "argus",
        ("packets", "midstream"),
        blank=(
            *("src_packets", "dst_packets", "src_bytes", "dst_bytes"),
            *("src_packet_size", "dst_packet_size"),
        ),
        state=_STATES,
    ),
    _writes,
    _read,
    _is_flow,
)

"""Zeek's conn.log, as tab-separated text or as JSON."""

from collections.abc import Collection
from functools import lru_cache

import numpy as np

from flowsieve.flows.options import ReadOptions
from flowsieve.flows.protocols import TCP, protocol_number
from flowsieve.flows.schema import UNKNOWN_CATEGORY
from flowsieve.sources import log
from flowsieve.sources.formats.records import Mask, Records
from flowsieve.sources.log import ACK, FIN, RST, SYN, Columns, Log

_STATES = (
    "s0", "s1", "sf", "rej", "s2", "s3", "rsto", "rstr", "rstos0", "rstrh", "sh", "shr", "oth",
)  # fmt: skip
# A connection may have several services. It counts as the first of them here.
_SERVICES = (
    "", "dns", "quic", "http", "ssh", "smtp", "ftp", "ftp-data", "imap", "pop3", "irc", "rdp",
    "rfb", "smb", "dce_rpc", "ldap_tcp", "krb", "krb_tcp", "ntp", "dhcp", "snmp", "sip", "syslog",
    "mysql", "modbus", "ssl",
)  # fmt: skip
# A history's letters: in capitals for the client. A packet with data has ACK set too.
_LETTERS = {"s": SYN, "h": SYN | ACK, "a": ACK, "d": ACK, "f": FIN, "r": RST}
# The least that each state says of the history.
_HISTORIES = {
    "S0": "S", "S1": "ShA", "SF": "ShAFf", "REJ": "Sr", "S2": "ShAF", "S3": "ShAf", "RSTO": "ShAR",
    "RSTR": "ShAr", "RSTOS0": "SR", "RSTRH": "hr", "SH": "SF", "SHR": "hf", "OTH": "A",
}  # fmt: skip
_CONN_ONLY = ("conn_state", "orig_pkts", "orig_bytes")


def _writes(names: Collection[str]) -> bool:
    """Any of Zeek's logs, so that dns.log is never taken for a table of flows."""
    return "idorigh" in names or "writets" in names or all(n in names for n in ("ts", "uid", "id"))


def _is_flow(records: Records) -> Mask:
    kept = records.has(_CONN_ONLY[0])
    return kept if kept.all() else records.has(*_CONN_ONLY)


def _read(records: Records, options: ReadOptions) -> Columns:
    protocol = records.coded(protocol_number, "proto")
    if np.isnan(protocol).any():  # From Zeek 7.1, other protocols have only their number.
        protocol = np.fmax(protocol, records.coded(protocol_number, "ip_proto"))
    history = records.coded(_flags, "history")
    if not history.all():  # A log that was cut down may have only the state.
        implied = records.coded(lambda state: _flags(_HISTORIES.get(state, "")), "conn_state")
        history = np.where(records.has("history"), history, implied)
    flags = history.astype(np.int64) * (protocol == TCP)
    columns = {
        "flow_id": records.cells("uid"),
        "timestamp": log.times(records, options, "ts", custom="zeek-form"),
        "protocol": protocol,
        # Zeek leaves these unset for a connection of one packet.
        "duration": np.fmax(records.numbers("duration", unset=0, whole=False), 0),
        "missed_bytes": records.numbers("missed_bytes", unset=0),
        "src_flags": flags & 0xFF,
        "dst_flags": flags >> 8,
        "service": records.coded(_service, "service"),
        "conn_state": records.coded(_STATE, "conn_state"),
    }
    for end, own in (("src", "orig"), ("dst", "resp")):
        payload = records.numbers(f"{own}_bytes", unset=0)
        seen = records.numbers(f"{own}_ip_bytes")
        columns |= {
            f"{end}_ip": log.addresses(records, f"id.{own}_h"),
            f"{end}_port": records.numbers(f"id.{own}_p"),
            f"{end}_packets": records.numbers(f"{own}_pkts"),
            f"{end}_bytes": np.where(np.isnan(seen), payload, seen),
            # It is worked out from sequence numbers, and can be gigabytes for one stray packet.
            f"{end}_payload_bytes": np.fmin(payload, seen),
        }
    return columns | {"icmp_type": columns["src_port"]}


@lru_cache(maxsize=4_096)
def _flags(history: str) -> int:
    """The client's flags in the low byte, and the server's in the high one."""
    flags = 0
    for letter in set(history):
        flags |= _LETTERS.get(letter.lower(), 0) << 8 * letter.islower()
    return flags


def _service(text: str) -> int:
    codes = [code for code in map(_SERVICE, text.split(",")) if code != UNKNOWN_CATEGORY]
    return min(codes, default=UNKNOWN_CATEGORY)


_STATE, _SERVICE = log.one_of(_STATES), log.one_of(_SERVICES)

ZEEK = Log(
    log.log_schema(
        "zeek",
        ("src_payload_bytes", "dst_payload_bytes", "missed_bytes"),
        blank=("src_packets", "dst_packets", "src_packet_size", "dst_packet_size"),
        service=_SERVICES,
        conn_state=_STATES,
    ),
    _writes,
    _read,
    _is_flow,
    advice="Of Zeek's logs, give conn.log.",
)

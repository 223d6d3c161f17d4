"""Suricata's EVE log: its flow and netflow events, among any others."""

import math
from collections.abc import Collection

import numpy as np

from flowsieve.flows.options import ReadOptions
from flowsieve.flows.protocols import protocol_number
from flowsieve.sources import log
from flowsieve.sources.formats.records import Mask, Records
from flowsieve.sources.log import Columns, Log, Pairing

_FLOW, _NETFLOW = range(2)
_EVENT = log.one_of(("flow", "netflow"))
# Every event has `flow_id`, but for these few kinds.
_OWN_KEYS = (
    "flowid", "flow", "netflow", "flowstart", "netflowstart", "alert", "anomaly", "arp", "drop",
    "engine", "stats",
)  # fmt: skip
_APPLICATIONS = (
    "", "dns", "http", "http2", "tls", "quic", "ssh", "smtp", "ftp", "ftp-data", "imap", "rdp",
    "rfb", "smb", "dcerpc", "krb5", "ldap", "nfs", "ntp", "dhcp", "snmp", "sip", "tftp", "ike",
    "mqtt", "modbus",
)  # fmt: skip
_APPLICATION = log.one_of(_APPLICATIONS, {"failed": "", "unknown": ""})


def _writes(names: Collection[str]) -> bool:
    """Other products have an `event_type` too, so a second of Suricata's own keys is wanted."""
    return "eventtype" in names and any(name in names for name in _OWN_KEYS)


def _is_flow(records: Records) -> Mask:
    events = records.coded(_EVENT, "event_type")
    flows, halves = events == _FLOW, events == _NETFLOW
    if flows.any() and halves.any():  # With both turned on, each connection is logged twice.
        ids = records.coded(lambda text: hash(text) if text else math.nan, "flow_id")
        halves &= ~np.isin(ids, ids[flows])
    kept: Mask = flows | halves
    return kept


def _read(records: Records, options: ReadOptions) -> Columns:
    start = log.times(records, options, "flow.start", "netflow.start")
    one_way = records.has("netflow.pkts")
    return {
        "flow_id": records.cells("flow_id"),
        "timestamp": start,
        "duration": log.lasted(start, log.times(records, options, "flow.end", "netflow.end")),
        "src_ip": log.addresses(records, "src_ip"),
        "dst_ip": log.addresses(records, "dest_ip"),
        "src_port": records.numbers("src_port", unset=0),
        "dst_port": records.numbers("dest_port", unset=0),
        "protocol": records.coded(protocol_number, "proto"),
        "icmp_type": records.numbers("icmp_type", unset=0),
        "src_packets": log.required(records, "flow.pkts_toserver", "netflow.pkts"),
        "src_bytes": log.required(records, "flow.bytes_toserver", "netflow.bytes"),
        "dst_packets": np.where(one_way, np.nan, records.numbers("flow.pkts_toclient", unset=0)),
        "dst_bytes": records.numbers("flow.bytes_toclient", unset=0),
        "src_flags": records.coded(_flags, "tcp.tcp_flags_ts", "tcp.tcp_flags"),
        "dst_flags": records.coded(_flags, "tcp.tcp_flags_tc"),
        "app_proto": records.coded(_APPLICATION, "app_proto"),
    }


def _flags(text: str) -> int:
    try:
        return int(text, 16) & 0xFF
    except ValueError:
        return 0


SURICATA = Log(
    log.log_schema("suricata", (), app_proto=_APPLICATIONS),
    _writes,
    _read,
    _is_flow,
    Pairing(gap=1, client="is listed first"),
    advice="Add flow to the types of eve-log in suricata.yaml.",
)

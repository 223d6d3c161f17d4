"""Incidents as Suricata EVE JSON, which most SIEMs already read."""

import ipaddress
import socket
import sys
import zlib
from collections.abc import Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import communityid
import msgspec

from flowsieve.incidents.grouping import Change
from flowsieve.incidents.incident import Endpoints

_NOWHERE = Endpoints(None, None, None, None, None, 0)
_PROTOCOLS = {1: "ICMP", 6: "TCP", 17: "UDP", 58: "IPv6-ICMP", 132: "SCTP"}
_SEVERITIES = {"high": 1, "medium": 2, "low": 3}
# In Suricata's range for local rules. Consoles group by this id, so it must never change.
_UNNAMED_SID, _NAMED_SIDS, _NAMED_RANGE = 1_900_000, 1_900_001, 99_999


def _time(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).strftime("%Y-%m-%dT%H:%M:%S.%f%z")


def _address(text: str | None) -> str | None:
    """A SIEM that indexes these as addresses would refuse the whole event over other text."""
    try:
        return str(ipaddress.ip_address((text or "").partition("%")[0]))
    except ValueError:
        return None


def community_id(ends: dict[str, Any]) -> str | None:
    # For ICMP it needs the type and code, which most meters do not report.
    parts = [ends[name] for name in ("protocol", "src_ip", "dst_ip", "src_port", "dst_port")]
    if ends["protocol"] not in (6, 17, 132) or None in parts:
        return None
    try:
        return str(communityid.CommunityID().calc(communityid.FlowTuple(*parts)))
    except (communityid.error.Error, ValueError):
        return None


def eve_event(change: Change, host: str) -> dict[str, Any]:
    """An alert on the incident's top-scoring flow."""
    incident, ends = change.incident, msgspec.structs.asdict(change.incident.example or _NOWHERE)
    ends |= {name: _address(ends[name]) for name in ("src_ip", "dst_ip")}
    # Meters write protocol 0 for whatever they did not decode.
    protocol = ends["protocol"] or None
    sid = _UNNAMED_SID
    if incident.name is not None:
        sid = _NAMED_SIDS + zlib.crc32(incident.name.encode()) % _NAMED_RANGE
    metadata = {
        "incident": [incident.id],
        "summary": [incident.title],
        "site": [incident.site] if incident.site else [],
        "kind": [] if incident.kind == "anomaly" else [incident.kind],
        # As Emerging Threats' rules name it, so that a SIEM's mapping applies.
        "mitre_technique_id": [incident.technique] if incident.technique else [],
        "flows": [str(incident.flows)],
        "score": [] if incident.top_score is None else [f"{incident.top_score:.2f}"],
        "evidence": [finding.text for finding in incident.findings.values()],
    }
    event = {
        "timestamp": _time(incident.updated_at),
        "event_type": "alert",
        "flow_id": int(incident.id[:12], 16),
        "host": host,
        "src_ip": ends["src_ip"],
        "src_port": ends["src_port"],
        "dest_ip": ends["dst_ip"],
        "dest_port": ends["dst_port"],
        "proto": protocol and _PROTOCOLS.get(protocol, str(protocol)),
        "community_id": community_id(ends),
        "alert": {
            "action": "allowed",
            "gid": 1,
            "signature_id": sid,
            "rev": 1,
            "signature": f"Flowsieve: {incident.name or 'unusual flows'}",
            "category": "Potentially Bad Traffic",
            "severity": _SEVERITIES[incident.severity],
            "metadata": {key: values for key, values in metadata.items() if values},
        },
        "flow": {"start": _time(incident.first_seen), "end": _time(incident.last_seen)},
    }
    return {key: value for key, value in event.items() if value is not None}


class EveWriter:
    def __init__(self, path: Path) -> None:
        self._path, self._host = path, socket.gethostname()
        self._torn = False
        self._append(b"")

    def write(self, changes: Sequence[Change]) -> None:
        events = [eve_event(change, self._host) for change in changes]
        self._append(msgspec.json.Encoder().encode_lines(events))

    def _append(self, lines: bytes) -> None:
        if str(self._path) == "-":
            sys.stdout.buffer.write(lines)
            sys.stdout.buffer.flush()
            return
        # Opened anew each time, so that rotation needs no signal.
        with self._path.open("ab") as file:
            # A full disk may have left half a line, which must not spoil the next event.
            torn, self._torn = self._torn, True
            file.write(b"\n" + lines if torn else lines)
        self._torn = False

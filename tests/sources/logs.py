"""The same connections, as each meter would write them."""

import json
from datetime import UTC, datetime
from typing import NamedTuple

START = 1_741_182_000  # 5 March 2025, 13:40 UTC


class Connection(NamedTuple):
    start: float
    client: str
    client_port: int
    server: str
    port: int
    #: "whole", "refused", "silent" or "udp".
    kind: str = "whole"
    duration: float = 2.0
    sent: int = 1_234
    received: int = 56_789

    @property
    def protocol(self):
        return 17 if self.kind == "udp" else 6

    @property
    def counts(self):
        """The duration, the client's packets and bytes, and the server's."""
        return {
            "whole": (self.duration, 6, self.sent, 40, self.received),
            "udp": (self.duration, 1, self.sent, 1, self.received),
            "refused": (0, 1, 60, 1, 40),
            "silent": (0, 1, 60, 0, 0),
        }[self.kind]

    @property
    def flags(self):
        return {"whole": (0x1B, 0x1B), "refused": (2, 0x14), "silent": (2, 0)}.get(
            self.kind, (0, 0)
        )

    def halves(self):
        """Each direction that sent anything: its two ends, packets, bytes and flags."""
        ends = (self.client, self.client_port), (self.server, self.port)
        yield *ends[0], *ends[1], *self.counts[1:3], self.flags[0]
        if self.counts[3]:
            yield *ends[1], *ends[0], *self.counts[3:], self.flags[1]


CONNECTIONS = [
    Connection(START, "10.0.0.5", 51_000, "192.0.2.80", 443),
    Connection(START + 1, "10.0.0.5", 51_001, "10.0.0.2", 53, "udp", 1.0, 70, 120),
    Connection(START + 2, "10.0.0.9", 40_000, "10.0.0.2", 50_000, "refused"),
    Connection(START + 3, "10.0.0.9", 53, "10.0.0.2", 60_000, "silent"),
    Connection(START + 4, "2001:db8::5", 52_000, "2001:db8::22", 8_443, sent=2_000),
    # The same ports again, long after.
    Connection(START + 900, "10.0.0.5", 51_000, "192.0.2.80", 443, duration=3.0, sent=999),
]


def scan(start, ports=400, scanner="10.0.0.66"):
    return [
        Connection(start + n / 100, scanner, 45_000, "10.0.0.2", 2_000 + n, "refused")
        for n in range(ports)
    ]


def _written(seconds, pattern):
    return datetime.fromtimestamp(seconds, UTC).strftime(pattern)


def _letters(flags, letters="CEUAPRSF", blank="."):
    return "".join(one if flags & 0x80 >> at else blank for at, one in enumerate(letters))


def zeek_record(one):
    state, history = {
        "whole": ("SF", "ShADadFf"), "udp": ("SF", "Dd"), "refused": ("REJ", "Sr"),
        "silent": ("S0", "S"),
    }[one.kind]  # fmt: skip
    duration, packets, size, replies, reply_size = one.counts
    lasted = one.kind != "silent"
    return {
        "ts": one.start, "uid": f"C{one.client_port}x{one.port}",
        "id.orig_h": one.client, "id.orig_p": one.client_port,
        "id.resp_h": one.server, "id.resp_p": one.port,
        "proto": "udp" if one.kind == "udp" else "tcp",
        "service": {53: "dns", 443: "ssl", 22: "ssh"}.get(one.port),
        "duration": duration if lasted else None,
        "orig_bytes": max(size - 60 * packets, 0) if lasted else None,
        "resp_bytes": max(reply_size - 60 * replies, 0) if lasted else None,
        "conn_state": state, "missed_bytes": 0, "history": history,
        "orig_pkts": packets, "orig_ip_bytes": size,
        "resp_pkts": replies, "resp_ip_bytes": reply_size,
    }  # fmt: skip


ZEEK_HEADER = (
    "#separator \\x09\n#set_separator\t,\n#empty_field\t(empty)\n#unset_field\t-\n#path\tconn\n"
    "#open\t2025-03-05-13-40-00\n#fields\t" + "\t".join(zeek_record(CONNECTIONS[0])) + "\n"
    "#types\t" + "\t".join(["string"] * 18) + "\n"
)
ZEEK_CLOSE = "#close\t2025-03-05-14-00-00\n"


def zeek_lines(connections):
    rows = (zeek_record(one).values() for one in connections)
    return "".join("\t".join("-" if c is None else str(c) for c in row) + "\n" for row in rows)


def zeek(connections):
    return ZEEK_HEADER + zeek_lines(connections) + ZEEK_CLOSE


def lines(records):
    return "".join(json.dumps(record) + "\n" for record in records)


def zeek_json(connections, keys=lambda record: record):
    records = map(zeek_record, connections)
    return lines(keys({k: v for k, v in one.items() if v is not None}) for one in records)


def _nested(record):
    inner = {key[3:]: record.pop(key) for key in list(record) if key.startswith("id.")}
    return record | {"id": inner, "ts": _written(record["ts"], "%Y-%m-%dT%H:%M:%S.%fZ")}


ALERT = {"timestamp": "2025-03-05T13:40:00+0000", "flow_id": 1, "event_type": "alert"}
ALERT |= {"src_ip": "10.9.9.9", "dest_ip": "10.9.9.8", "flow": {"pkts_toserver": 1}}


def eve_events(one, kinds=("flow",)):
    pattern = "%Y-%m-%dT%H:%M:%S.%f+0100"
    times = {"start": one.start, "end": one.start + one.counts[0]}
    times = {key: _written(seconds + 3_600, pattern) for key, seconds in times.items()}

    def event(kind, src, src_port, dst, dst_port, counts, flags):
        return {
            "timestamp": times["end"], "flow_id": hash(one[:1] + one[2:3] + one[4:5]) % 2**50,
            "event_type": kind, "src_ip": src, "src_port": src_port, "dest_ip": dst,
            "dest_port": dst_port, "proto": "UDP" if one.kind == "udp" else "TCP",
            kind: counts | times, "tcp": {key: f"{bits:02x}" for key, bits in flags.items()},
        }  # fmt: skip

    if "flow" in kinds:
        names = ("pkts_toserver", "bytes_toserver", "pkts_toclient", "bytes_toclient")
        flags = {"tcp_flags": one.flags[0] | one.flags[1]}
        flags |= {"tcp_flags_ts": one.flags[0], "tcp_flags_tc": one.flags[1]}
        yield event("flow", *one[1:5], dict(zip(names, one.counts[1:], strict=True)), flags)
    for *ends, packets, size, bits in one.halves() if "netflow" in kinds else ():
        yield event("netflow", *ends, {"pkts": packets, "bytes": size}, {"tcp_flags": bits})


def eve(connections, kinds=("flow",)):
    return lines([ALERT, *(event for one in connections for event in eve_events(one, kinds))])


def _replies_first(connections):
    """No exporter promises an order, so the one that would mislead is used."""
    return [(one, half) for one in connections for half in reversed(list(one.halves()))]


def nfdump_csv(connections):
    text = "ts,te,td,sa,da,sp,dp,pr,flg,fwd,stos,ipkt,ibyt,opkt,obyt,nh\n"
    for one, (src, src_port, dst, dst_port, packets, size, flags) in _replies_first(connections):
        start, end = (_written(one.start + n, "%Y-%m-%d %H:%M:%S") for n in (0, one.counts[0]))
        text += f"{start},{end},{one.counts[0]:.3f},{src},{dst},{src_port},{dst_port},"
        text += f"{'UDP' if one.kind == 'udp' else 'TCP'},{_letters(flags)},0,0,{packets},{size},"
        text += "0,0,10.0.0.1\n"
    return text + "Summary\nflows,bytes,packets,avg_bps,avg_pps,avg_bpp\n11,9,9,1,1,1\n"


def nfdump_json(connections):
    records = []
    for one, (src, src_port, dst, dst_port, packets, size, flags) in _replies_first(connections):
        first, last = (_written(one.start + n, "%Y-%m-%dT%H:%M:%S.%f") for n in (0, one.counts[0]))
        version = 6 if ":" in src else 4
        records.append({
            "type": "FLOW", "first": first[:-3], "last": last[:-3], "in_packets": packets,
            "in_bytes": size, "proto": one.protocol, "tcp_flags": _letters(flags),
            "src_port": src_port, "dst_port": dst_port, f"src{version}_addr": src,
            f"dst{version}_addr": dst, "label": "<none>",
        })  # fmt: skip
    return json.dumps(records, indent=1)


def vpc(connections):
    """A custom format, logged at a NAT gateway's interface."""
    text = "vpc-id srcaddr dstaddr pkt-srcaddr pkt-dstaddr srcport dstport protocol tcp-flags "
    text += (
        f"packets bytes start end action log-status\nvpc-1{' -' * 10} {START} {START} - NODATA\n"
    )
    for one, (src, src_port, dst, dst_port, packets, size, flags) in _replies_first(connections):
        # ACK is reported only together with the server's SYN.
        flags &= 0x17 if flags & 2 and src == one.server else 0x07
        text += f"vpc-1 10.0.9.1 10.0.9.2 {src} {dst} {src_port} {dst_port} {one.protocol} {flags} "
        text += f"{packets} {size} {one.start:.0f} {one.start + one.counts[0]:.0f} ACCEPT OK\n"
    return text


def argus(connections):
    text = "StartTime,Dur,Proto,SrcAddr,Sport,Dir,DstAddr,Dport,State,TotPkts,TotBytes,SrcBytes,"
    text += "SrcPkts\n2031/01/01 00:00:00.000000,0.1,man,0,0,,0,0,STA,0,0,0,0\n"
    for one in connections:
        duration, packets, size, replies, reply_size = one.counts
        state = "_".join(_letters(bits, blank="") for bits in one.flags)
        text += f"{_written(one.start, '%Y/%m/%d %H:%M:%S.%f')},{duration:.6f},"
        text += f"{'udp' if one.kind == 'udp' else 'tcp'},{one.client},{one.client_port},   ->,"
        text += f"{one.server},{one.port:#06x},{'CON' if one.kind == 'udp' else state},"
        text += f"{packets + replies},{size + reply_size},{size},{packets}\n"
    return text


#: By name: the source, the format as a request's body, the writer, and how many records it adds
#: that are not flows.
FORMS = {
    "zeek": ("zeek", "csv", zeek, 0),
    "zeek json": ("zeek", "ndjson", zeek_json, 0),
    "zeek underscores": (
        "zeek",
        "ndjson",
        lambda given: zeek_json(given, lambda r: {k.replace(".", "_"): v for k, v in r.items()}),
        0,
    ),
    "zeek nested": (
        "zeek",
        "ndjson",
        lambda given: (
            lines([{"ts": 1, "uid": "C", "id": {}, "query": "a"}]) + zeek_json(given, _nested)
        ),
        1,
    ),
    "eve flow": ("suricata", "ndjson", eve, 1),
    "eve netflow": ("suricata", "ndjson", lambda given: eve(given, ["netflow"]), 1),
    "eve both": ("suricata", "ndjson", lambda given: eve(given, ["flow", "netflow"]), 12),
    "nfdump csv": ("netflow", "csv", nfdump_csv, 0),
    "nfdump json": ("netflow", "json", nfdump_json, 0),
    "vpc": ("aws-vpc", "csv", vpc, 1),
    "argus": ("argus", "csv", argus, 1),
}

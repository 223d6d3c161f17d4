"""NetFlow and IPFIX, as nfdump prints them in CSV or JSON."""

from collections.abc import Collection

import numpy as np

from flowsieve.flows.options import ReadOptions
from flowsieve.flows.protocols import protocol_number
from flowsieve.sources import log
from flowsieve.sources.formats.records import Records
from flowsieve.sources.log import Columns, Log, Pairing

# nfdump's CSV up to 1.7.4, its CSV since, and its JSON.
_FORMS = (
    ("sa", "da", "ipkt", "ibyt"),
    ("firstseen", "srcaddr", "dstaddr", "packets", "bytes"),
    ("inpackets", "inbytes", "src4addr"),
    ("inpackets", "inbytes", "src6addr"),
)


def _writes(names: Collection[str]) -> bool:
    return any(all(name in names for name in form) for form in _FORMS)


def _read(records: Records, options: ReadOptions) -> Columns:
    start = log.times(records, options, "ts", "firstSeen", "first", "t_first")
    # Where there is a duration it has milliseconds, which the times beside it may not.
    duration = records.numbers("td", "duration", whole=False)
    if np.isnan(duration).any():
        end = log.times(records, options, "te", "lastSeen", "last", "t_last")
        duration = np.where(np.isnan(duration), log.lasted(start, end), duration)
    protocol = records.coded(protocol_number, "pr", "proto")
    # For ICMP it is the type and the code, as 3.1 or as 769.
    dst_port = records.numbers("dp", "dst_port", "icmp_type", unset=0)
    replies = records.numbers("opkt", "out_packets", unset=0)
    return {
        "timestamp": start,
        "duration": np.fmax(duration, 0),
        "src_ip": log.addresses(records, "sa", "src4_addr", "src6_addr", "srcAddr"),
        "dst_ip": log.addresses(records, "da", "dst4_addr", "dst6_addr", "dstAddr"),
        "src_port": log.ports(records.numbers("sp", "src_port", unset=0), protocol),
        "dst_port": log.ports(dst_port, protocol),
        "protocol": protocol,
        "icmp_type": np.where(dst_port < 256, dst_port, dst_port // 256),
        "src_packets": log.required(records, "ipkt", "in_packets", "packets"),
        "src_bytes": log.required(records, "ibyt", "in_bytes", "bytes"),
        # Some firewalls export both directions in one record.
        "dst_packets": np.where(replies > 0, replies, np.nan),
        "dst_bytes": records.numbers("obyt", "out_bytes", unset=0),
        "src_flags": records.coded(log.flag_letters, "flg", "tcp_flags", "flags"),
        "dst_flags": np.zeros(len(records)),
        "src_tos": records.numbers("stos", "src_tos", "tos", unset=0),
        "dst_tos": np.zeros(len(records)),
    }


NETFLOW = Log(
    log.log_schema("netflow", ("src_tos", "dst_tos")),
    _writes,
    _read,
    pairing=Pairing(gap=5, client="starts first"),
)

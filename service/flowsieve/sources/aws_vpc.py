"""AWS VPC flow logs, as text or Parquet, in the default format or a custom one."""

from collections.abc import Collection

import numpy as np

from flowsieve.errors import WrongColumns
from flowsieve.flows.options import ReadOptions
from flowsieve.flows.protocols import protocol_number
from flowsieve.sources import log
from flowsieve.sources.formats.records import Mask, Records
from flowsieve.sources.log import Columns, Log, Pairing

_ONLY_HERE = ("logstatus", "interfaceid", "accountid", "vpcid", "pktsrcaddr", "flowdirection")
_NO_FLOW = log.one_of(("nodata", "skipdata"))


def _writes(names: Collection[str]) -> bool:
    if "srcaddr" not in names and "pktsrcaddr" not in names:
        return False
    return any(name in names for name in _ONLY_HERE) or ("start" in names and "end" in names)


def _is_flow(records: Records) -> Mask:
    kept: Mask = records.coded(_NO_FLOW, "log-status") < 0
    return kept & (records.has("packets") | records.has("srcaddr"))


def _read(records: Records, options: ReadOptions) -> Columns:
    needed = ("packets", "bytes", "start")
    if len(records) and (missing := [name for name in needed if records.cells(name) is None]):
        raise WrongColumns(
            f"This VPC flow log lacks {', '.join(missing)}. Make a flow log whose format has the "
            "default fields, and tcp-flags."
        )
    start = log.times(records, options, "start")
    zeros = np.zeros(len(records))
    return {
        "timestamp": start,
        "duration": log.lasted(start, log.times(records, options, "end")),
        # Behind a NAT gateway or a secondary address, only the pkt- fields name the real host.
        "src_ip": log.addresses(records, "pkt-srcaddr", "srcaddr"),
        "dst_ip": log.addresses(records, "pkt-dstaddr", "dstaddr"),
        "src_port": records.numbers("srcport", unset=0),
        "dst_port": records.numbers("dstport", unset=0),
        "protocol": records.coded(protocol_number, "protocol"),
        "icmp_type": zeros,
        "src_packets": log.required(records, "packets"),
        "src_bytes": log.required(records, "bytes"),
        "dst_packets": zeros + np.nan,
        "dst_bytes": zeros,
        "src_flags": records.numbers("tcp-flags", unset=0),
        "dst_flags": zeros,
        "rejected": records.coded(lambda action: action.upper() == "REJECT", "action"),
    }


# A record's times are those of its capture window, so they cannot show who spoke first.
AWS_VPC = Log(
    log.log_schema("aws-vpc", ("rejected",)), _writes, _read, _is_flow, Pairing(gap=60, client=None)
)

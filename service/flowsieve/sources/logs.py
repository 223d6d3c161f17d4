"""The logs that have a fixed list of measurements."""

from collections.abc import Sequence

from flowsieve.sources.argus import ARGUS
from flowsieve.sources.aws_vpc import AWS_VPC
from flowsieve.sources.log import Log
from flowsieve.sources.netflow import NETFLOW
from flowsieve.sources.suricata import SURICATA
from flowsieve.sources.zeek import ZEEK

#: By `Schema.meter`.
LOGS = {log.fixed.meter: log for log in (ZEEK, SURICATA, ARGUS, NETFLOW, AWS_VPC)}


def log_of(header: Sequence[str]) -> Log | None:
    return next((log for log in LOGS.values() if log.recognises(header)), None)

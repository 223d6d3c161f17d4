"""CICFlowMeter, in each of its dialects."""

from collections.abc import Sequence

import numpy as np

from flowsieve.errors import WrongColumns
from flowsieve.flows import Schema
from flowsieve.flows.columns import EXTRAS, FEATURES, GAPS, RATES, canonical
from flowsieve.flows.schema import kind_of
from flowsieve.sources.formats.cells import Table, to_flows
from flowsieve.sources.generic import reason_to_leave
from flowsieve.sources.source import Decoded, Fields


def recognises(header: Sequence[str]) -> bool:
    return kind_of(header) == "unknown"


def schema(tables: Sequence[Table]) -> tuple[Schema, dict[str, str]]:
    shared = set.intersection(*(set(map(canonical, table.header)) for table in tables))
    features = FEATURES + tuple(name for name in EXTRAS if name in shared)
    unnamed = Schema("unknown", features, may_be_blank=RATES + GAPS)
    missing = [name for name in FEATURES if name not in map(canonical, tables[0].header)]
    if missing:
        raise WrongColumns(
            f"These are CICFlowMeter flows, but they lack {', '.join(missing)}. "
            "Use the meter's whole output."
        )
    alike = [table for table in tables if set(features) <= set(map(canonical, table.header))]
    values = np.concatenate([to_flows(table, unnamed).values for table in alike])
    left_out = {
        name.strip(): reason_to_leave(name) or "not one of the shared measurements"
        for name in tables[0].header
        if canonical(name) not in features
    }
    return unnamed.of_meter(unnamed.meter_test.identify(values)), left_out


def fields(decoded: Decoded) -> Fields:
    # The legacy meter files SYN under PSH.
    syn = "psh_flag_cnt" if decoded.meter == "legacy" else "syn_flag_cnt"
    duration, syn_flags, ack_flags = decoded.measured(
        duration="flow_duration", syn=syn, ack="ack_flag_cnt"
    ).values()
    return {
        "duration": duration.astype(float) / (1 if decoded.meter == "python-seconds" else 1e6),
        "midstream": (syn_flags == 0) & (ack_flags > 0),
        **decoded.measured(
            src_packets="tot_fwd_pkts",
            dst_packets="tot_bwd_pkts",
            src_bytes="totlen_fwd_pkts",
            dst_bytes="totlen_bwd_pkts",
        ),
    }

"""CICFlowMeter, in each of its dialects."""

from collections.abc import Sequence

import numpy as np
from msgspec import UNSET
from msgspec.structs import replace

from flowsieve.errors import WrongColumns
from flowsieve.flows import Schema
from flowsieve.flows.columns import COLUMNS, EXTRAS, FEATURES, GAPS, RATES, canonical
from flowsieve.flows.schema import kind_of
from flowsieve.flows.times import EARLIEST
from flowsieve.sources.formats.cells import Table, to_flows
from flowsieve.sources.generic import reason_to_leave
from flowsieve.sources.source import Decoded, Fields

# Java builds of about 2020 measure the first pause from 1970, in microseconds.
_IDLE = ("idle_mean", "idle_std", "idle_max", "idle_min")
_CLOCK = EARLIEST * 1e6


def recognises(header: Sequence[str]) -> bool:
    return kind_of(header) == "unknown"


def schema(tables: Sequence[Table]) -> tuple[Schema, dict[str, str]]:
    shared = set.intersection(*(set(map(canonical, table.header)) for table in tables))
    header = {canonical(name): name.strip() for name in tables[0].header}
    # Flows that were logged without the idle times, as below, are whole without them.
    optional = () if header.keys() & _IDLE else _IDLE
    features = tuple(name for name in FEATURES if name not in optional)
    if missing := [name for name in features if name not in header]:
        unmatched = [name for key, name in header.items() if key not in COLUMNS]
        raise WrongColumns(
            f"These are CICFlowMeter flows, but they lack {', '.join(missing)}. "
            + (
                f"These columns match no known name: {', '.join(unmatched):.600}. Rename those "
                "that hold the missing measurements."
                if unmatched
                else "Use the meter's whole output."
            )
        )
    features += tuple(name for name in EXTRAS if name in shared)
    unnamed = Schema("unknown", features, may_be_blank=RATES + GAPS)
    alike = [table for table in tables if set(features) <= set(map(canonical, table.header))]
    values = np.concatenate([to_flows(table, unnamed).values for table in alike])
    left_out = {
        name: reason_to_leave(name) or "not one of the shared measurements"
        for key, name in header.items()
        if key not in features
    }
    test = unnamed.meter_test
    found = replace(
        unnamed, meter=test.identify(values), rate_scale=test.foreign_scale(values) or UNSET
    )
    if not optional and (values[:, features.index("idle_max")] > _CLOCK).sum() > len(values) / 100:
        left_out |= {header[name]: "this meter writes the clock there" for name in _IDLE}
        found = replace(found, features=tuple(name for name in features if name not in _IDLE))
    return found, left_out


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

"""NFStream's CSV, which is also what packets are turned into."""

from collections.abc import Sequence

from flowsieve.flows import Schema
from flowsieve.flows.schema import kind_of
from flowsieve.sources import generic
from flowsieve.sources.formats.cells import Table
from flowsieve.sources.source import Decoded, Fields


def recognises(header: Sequence[str]) -> bool:
    return kind_of(header) == "nfstream"


def schema(tables: Sequence[Table]) -> tuple[Schema, dict[str, str]]:
    own, left_out = generic.schema(tables)
    return own.of_meter("nfstream"), left_out


def fields(decoded: Decoded) -> Fields:
    found = dict(
        decoded.measured(
            duration="bidirectional_duration_ms",
            src_packets="src2dst_packets",
            dst_packets="dst2src_packets",
            src_bytes="src2dst_bytes",
            dst_bytes="dst2src_bytes",
        )
    )
    if "duration" in found:
        found["duration"] = found["duration"].astype(float) / 1e3
    # Flags are counted only with NFStream's statistical analysis turned on.
    flags = decoded.measured(syn="bidirectional_syn_packets", ack="bidirectional_ack_packets")
    if len(flags) == 2:
        found["midstream"] = (flags["syn"] == 0) & (flags["ack"] > 0)
    return found

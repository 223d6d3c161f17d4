"""What evidence needs to know about each flow: whose it is, and what kind of connection."""

from dataclasses import dataclass

import numpy as np
import polars as pl
from numpy.typing import NDArray

from flowsieve.flows import Matrix, Schema
from flowsieve.incidents.tallies import Keys, mix

SLOT_SECONDS = 900

Mask = NDArray[np.bool_]

# Packets and bytes in each direction, in CICFlowMeter, NFStream and UNSW-NB15.
_VOLUMES = (
    ("tot_fwd_pkts", "tot_bwd_pkts", "totlen_fwd_pkts", "totlen_bwd_pkts"),
    ("src2dst_packets", "dst2src_packets", "src2dst_bytes", "dst2src_bytes"),
    ("spkts", "dpkts", "sbytes", "dbytes"),
)
_SYN_AND_ACK = (
    ("syn_flag_cnt", "ack_flag_cnt"),
    ("bidirectional_syn_packets", "bidirectional_ack_packets"),
)
# The legacy meter files SYN under PSH.
_LEGACY_SYN_AND_ACK = (("psh_flag_cnt", "ack_flag_cnt"),)
_UDP = 17
_FIRST_UNPRIVILEGED, _FIRST_EPHEMERAL = 1_024, 32_768


def volumes(schema: Schema, values: Matrix, meter: str) -> Matrix | None:
    """Packets forward and backward, then bytes, then SYN and ACK flags, as far as they exist."""

    def columns(choices: tuple[tuple[str, ...], ...]) -> list[int]:
        names = next((names for names in choices if set(names) <= set(schema.features)), ())
        return [schema.features.index(name) for name in names]

    flags = columns(_LEGACY_SYN_AND_ACK if meter == "legacy" else _SYN_AND_ACK)
    return values[:, counts + flags] if (counts := columns(_VOLUMES)) else None


def slots_of(flows: pl.DataFrame) -> NDArray[np.int64]:
    return np.asarray(np.floor(flows["time"].to_numpy() / SLOT_SECONDS), np.int64)


@dataclass
class Traits:
    slots: NDArray[np.int64]
    #: Hashes of each flow's "source", "target", "port", "service" (target and port), "pair"
    #: (source and service), "look" (port and size) and "repeat" (pair and size).
    keys: dict[str, Keys]
    #: Which flows are of each kind that a signal may count.
    kinds: dict[str, Mask]

    @staticmethod
    def of(flows: pl.DataFrame, volume: Matrix | None) -> "Traits":
        source, target = (flows[name].hash().to_numpy() for name in ("src_ip", "dst_ip"))
        port, source_port, protocol = (
            flows[name].fill_null(0).to_numpy() for name in ("dst_port", "src_port", "protocol")
        )
        udp = protocol == _UDP
        known = (flows["src_ip"].is_not_null() & flows["dst_ip"].is_not_null()).to_numpy()
        counted = known & (udp | ~_from_server(source_port, port))
        service = mix(target, port.astype(np.uint64))
        pair = repeat = look = mix(service, source)
        brief = probe = connection = np.zeros(flows.height, np.bool_)
        if volume is not None:
            sent, answered, bytes_sent, bytes_answered, *flags = volume.T
            # No answer, or a TCP connection too short to have carried any data.
            brief = (answered == 0) | (~udp & (sent <= 4 - answered))
            # What a meter cuts off the end of a connection is brief too, but it opens nothing.
            leftover = (flags[0] == 0) & (flags[1] > 0) & brief if flags else np.False_
            probe = brief & ~leftover
            # An answered UDP flow is most often a name lookup, and those are all alike.
            connection = (~udp | brief) & ~leftover
            # Alike means within a factor of two in the bytes of each direction.
            shape = np.frexp(bytes_sent)[1] * 256 + np.frexp(bytes_answered)[1]
            look = mix(port.astype(np.uint64) << np.uint64(32), shape.astype(np.uint64))
            repeat = mix(pair, look)
        flagged = flows["flagged"].to_numpy() & counted
        return Traits(
            slots_of(flows),
            {
                "source": source,
                "target": target,
                "port": port.astype(np.uint64),
                "service": service,
                "pair": pair,
                "look": look,
                "repeat": repeat,
            },
            {
                "all": counted,
                "reversed": known & ~counted,
                "flagged": flagged,
                "matched": flows["name"].is_not_null().to_numpy() & flagged,
                "brief": brief & counted,
                "probe": probe & counted,
                "tcp_probe": probe & counted & ~udp,
                "connection": connection & counted,
                # Web services move between addresses all day, so a new one means nothing.
                "call": connection & counted & (port != 80) & (port != 443),
            },
        )


def _from_server(source_port: NDArray[np.int32], port: NDArray[np.int32]) -> Mask:
    """Older meters make a connection's end a flow of its own, often from server to client."""
    lower = np.where(port < _FIRST_EPHEMERAL, _FIRST_UNPRIVILEGED, _FIRST_EPHEMERAL)
    return np.asarray((source_port > 0) & (source_port < lower) & (port >= _FIRST_UNPRIVILEGED))

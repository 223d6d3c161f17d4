"""Conversation totals. They are sums, minima and maxima, so parts merge exactly in any order."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum

import numpy as np
import polars as pl

from flowsieve.flows import Matrix, Schema
from flowsieve.flows.addresses import NO_HOST_NETWORKS, Membership, Network
from flowsieve.flows.table import END, START

#: Flows are counted in windows of this length, by when they ended. A *slot* is a window's number.
WINDOW_SECONDS = 900
SLOTS_IN_DAY = 86_400 // WINDOW_SECONDS
#: What stands for a field that the source lacks, so that totals can be joined on equality.
NO_ADDRESS, NO_NUMBER = "", -1
SAMPLE_FLOWS = 12

CONVERSATION = ("site", "src_ip", "dst_ip", "dst_port", "protocol")
#: A conversation's flows are totalled apart where they differ in any of these.
KEYS = (
    "slot", *CONVERSATION, "size", "inside", "dst_zone", "counted", "reversed", "brief", "probe",
    "connection", "held", "background", "flagged", "name", "close_match", "suppressed",
)  # fmt: skip
#: Columns that mean something only in the process that made the totals.
LOCAL = ("batch", "sampled")
SUMS = ("answered", "src_packets", "dst_packets", "src_bytes", "dst_bytes", "duration")
#: What the detections need of a flow, and what is lost without it.
LACKING = {
    "addresses": "With no addresses, {n} cannot be checked for scans, floods or guessing.",
    "packets": "With no packet counts, {n} cannot be checked for scans or guessing.",
    "times": "With no readable time, {n} are counted as of when they were read.",
}

_MAX_SAMPLED = 1_000
_UDP, _SYN_TRIES = 17, 3
_FIRST_UNPRIVILEGED, _FIRST_EPHEMERAL = 1_024, 32_768
# Meters that write a connection in pieces do so every minute or less often.
_PIECE_SECONDS, _LONG_SECONDS = 55, 1_800


class Zone(IntEnum):
    """Where a destination is."""

    OUTSIDE = 0
    HOME = 1
    NO_HOST = 2


@dataclass(frozen=True)
class Totals:
    """What some batches add to the history."""

    #: Its `batch` column is a position in `batch_ids`.
    rows: pl.DataFrame
    batch_ids: Sequence[str]
    #: Names the `measurements` of the sampled flows.
    schema: Schema
    #: How many of the flows lack each of the things in `LACKING`.
    lacking: Counter[str]
    #: The median and the latest of the flows' ends, if they have times of their own.
    ends: tuple[float, float] | None = None


def ends(flows: pl.DataFrame) -> tuple[float, float] | None:
    own = END.filter(pl.col("timed"))
    middle, last = flows.select(middle=own.median(), last=own.max()).row(0)
    return None if last is None else (middle, last)


def lacking(flows: pl.DataFrame) -> Counter[str]:
    """Of flows in the flow table, with `timed` to say whether their time is their own."""
    addresses = max(flows["src_ip"].null_count(), flows["dst_ip"].null_count())
    untimed = flows.height - int(flows["timed"].sum())
    return +Counter(addresses=addresses, packets=flows["answered"].null_count(), times=untimed)


def with_keys(flows: pl.DataFrame, home: Sequence[Network]) -> pl.DataFrame:
    """The flow table, with each flow's window and the kinds of connection that it is."""
    sent, answers = pl.col("src_packets"), pl.col("dst_packets")
    port, source_port = pl.col("dst_port"), pl.col("src_port")
    udp = pl.col("protocol").eq_missing(_UDP)
    known = pl.col("src_ip").is_not_null() & pl.col("dst_ip").is_not_null()
    # Older meters make a connection's end a flow of its own, often from server to client.
    lower = pl.when(port < _FIRST_EPHEMERAL).then(_FIRST_UNPRIVILEGED).otherwise(_FIRST_EPHEMERAL)
    from_server = (source_port > 0) & (source_port < lower) & (port >= _FIRST_UNPRIVILEGED)
    # A probe that opens a connection is the client's, whatever port a scanner sends it from.
    midstream = pl.col("midstream")
    opening = (~midstream & sent.is_between(1, _SYN_TRIES)).fill_null(False)
    from_server = from_server.fill_null(False) & ~udp & ~opening
    counted = known & ~from_server
    # No answer, or a TCP connection too short to have carried any data.
    brief = (~pl.col("answered") | (~udp & (sent + answers <= 4))).fill_null(False)
    # What a meter cuts off the end of a connection is brief too, but it opens nothing.
    opens = counted & ~(brief & midstream.fill_null(False))
    seconds, targets = pl.col("duration").fill_null(0), Membership(flows["dst_ip"])
    zones = {Zone.NO_HOST: NO_HOST_NETWORKS, Zone.HOME: home}
    is_piece = (udp | midstream.fill_null(False)) & (seconds >= _PIECE_SECONDS)

    def size(column: str) -> pl.Series:
        return pl.Series(np.frexp(flows[column].fill_null(0).to_numpy())[1])

    return flows.with_columns(
        pl.col("src_ip", "dst_ip").fill_null(NO_ADDRESS),
        pl.col("dst_port", "protocol").fill_null(NO_NUMBER),
        slot=(END // WINDOW_SECONDS).cast(pl.Int32),
        # Flows of one size are within a factor of two in the bytes of each direction.
        size=(size("src_bytes") * 256 + size("dst_bytes")).cast(pl.Int32),
        inside=Membership(flows["src_ip"]).within(home),
        dst_zone=np.select(list(map(targets.within, zones.values())), list(zones)).astype(np.int8),
        # A connection that is held open, or a piece of one, and so no new call.
        held=is_piece | (seconds >= _LONG_SECONDS),
        counted=counted,
        reversed=known & from_server,
        brief=counted & brief,
        probe=opens & brief,
        # An answered UDP flow is most often a name lookup, and those are all alike.
        connection=opens & (~udp | brief) & pl.col("answered").is_not_null(),
    ).with_columns(
        # The Internet probes every address that it can reach, all day.
        background=(pl.col("dst_zone") == Zone.HOME)
        & ~pl.col("inside")
        & pl.col("answered").eq_missing(False)
    )


def total(flows: pl.DataFrame) -> pl.DataFrame:
    """Total flows that have `KEYS` and a `batch`. A sampled one gets a row to itself."""
    minute = (END // 60 % 60).cast(pl.UInt8)
    return (
        flows.with_columns(
            sampled=_sampled(flows),
            first_seen=START,
            last_seen=END,
            minutes=pl.lit(2, pl.UInt64).pow(minute),
        )
        .group_by("batch", "sampled", *KEYS)
        .agg(
            pl.len().cast(pl.Int64).alias("flows"),
            pl.col(SUMS).sum(),
            pl.col("first_seen", "src_port").min(),
            pl.col("last_seen", "score", "threshold").max(),
            pl.col("duration").max().alias("longest"),
            pl.col("minutes").bitwise_or(),
        )
        .with_columns(
            pl.col("answered").cast(pl.Int64),
            measurements=pl.lit(None, pl.Binary),
            schema=pl.lit(None, pl.String),
        )
    )


def with_samples(rows: pl.DataFrame, schema: Schema, values: Matrix) -> pl.DataFrame:
    """Give the sampled flows their measurements, so that a verdict can be on them."""
    if not len(places := rows["sampled"].is_not_null().arg_true()):
        return rows
    packed = [values[row].tobytes() for row in rows["sampled"][places]]
    return rows.with_columns(
        rows["measurements"].scatter(places, packed), rows["schema"].scatter(places, schema.id)
    )


def _sampled(flows: pl.DataFrame) -> pl.Series:
    """The row numbers of the flagged flows that an incident may show, and null for the rest."""
    numbers = pl.Series(dtype=pl.UInt32).clear(flows.height)
    if not flows["flagged"].any():
        return numbers
    group = ("name", "src_ip", "dst_port")
    # Every group's top-scoring flow comes before any group's second.
    rows = (
        flows.select("score", "flagged", *group)
        .with_row_index("row")
        .filter("flagged")
        .sample(fraction=1, shuffle=True)
        .with_columns(turn=pl.int_range(1, pl.len() + 1).over(group))
        .with_columns(
            pl.col("turn") * (pl.col("turn") != pl.col("score").arg_max().over(group) + 1)
        )
        .filter(pl.col("turn") <= SAMPLE_FLOWS)
        .bottom_k(_MAX_SAMPLED, by=["turn", -pl.col("score")])["row"]
    )
    return numbers.scatter(rows, rows)

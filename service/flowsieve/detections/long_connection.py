"""A host holds a quiet connection open for hours, to an outside address that few others call."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import ClassVar

from flowsieve.detections.checkpoint import LAST_DAY, Checkpoint, SlowAlert, slow_alert
from flowsieve.detections.rule import OUTBOUND, Finding, Kind
from flowsieve.detections.software import with_lookalikes
from flowsieve.detections.wording import in_bytes, in_time, other_hosts
from flowsieve.history.past import HOUR_SECONDS
from flowsieve.history.totals import CONVERSATION

_KEYS = ", ".join(CONVERSATION)
# What a held connection carries depends on how much it was used that day.
_SIZE_STEP = 1.5


@dataclass(frozen=True)
class LongConnection:
    """Push notifications look the same, so it pages only for a new address and new software."""

    #: Longer than a meeting, or than a web page stays connected.
    hours: float = 6.0
    #: Keep-alives and typed commands stay under this many bytes a second. Media and files do not.
    quiet_bytes: int = 500

    name: ClassVar[str] = "long_connection"
    kind: ClassVar[Kind] = "long_connection"
    flows: ClassVar[str] = f"{OUTBOUND} AND held AND NOT brief"
    unless: ClassVar[None] = None
    apart_by: ClassVar[tuple[str, ...]] = ("dst_ip",)

    def run(self, checkpoint: Checkpoint) -> Iterator[SlowAlert]:
        # Some meters write a long connection in pieces, so the pieces are added up.
        held = f"""
            SELECT {_KEYS}, hour, sum(sum(duration)) OVER day AS open,
                least(open, max(max(last_seen)) OVER day - min(min(first_seen)) OVER day)::BIGINT
                    AS count,
                {HOUR_SECONDS} * sum(sum(src_bytes)) OVER day / open AS sent,
                {HOUR_SECONDS} * sum(sum(dst_bytes)) OVER day / open AS received, 0 AS pace
            FROM hours WHERE {self.flows} AND suppressed = '' GROUP BY {_KEYS}, hour
            WINDOW day AS (PARTITION BY {_KEYS} {LAST_DAY})
            QUALIFY {checkpoint.is_judged} AND count >= {self.hours * HOUR_SECONDS}
                AND sent + received <= {self.quiet_bytes * HOUR_SECONDS}"""
        if not checkpoint.keep("long_held", held):
            return
        if not checkpoint.keep("rare", f"FROM {checkpoint.with_rarity('long_held', self.kind)}"):
            return
        earlier = f"""
            SELECT {_KEYS}, day, {HOUR_SECONDS} * sum(src_bytes) / sum(duration) AS sent,
                {HOUR_SECONDS} * sum(dst_bytes) / sum(duration) AS received, 0 AS pace
            FROM days SEMI JOIN rare USING (site, dst_port, protocol) WHERE {self.flows}
            GROUP BY ALL HAVING least(sum(duration), max(last_seen) - min(first_seen))
                >= {self.hours * HOUR_SECONDS}"""
        graded = f"""
            SELECT *, CASE WHEN confirmed OR NOT (is_shared OR own_days > 0)
                THEN if(is_new, 'high', 'medium') END AS severity
            FROM {with_lookalikes(checkpoint, "rare", earlier, _SIZE_STEP)}"""
        for row in checkpoint.worst(graded):
            host, server, time = row["src_ip"], row["dst_ip"], in_time(row["count"])
            title = f"{host} stays connected to {server} for {time}; {other_hosts(row['callers'])}"
            text = (
                f"{host} was connected to {server} port {row['dst_port']} for {time}, with only "
                f"{in_bytes(row['sent'] + row['received'])} an hour passing."
                f"{' The address is new here.' if row['is_new'] else ''}"
            )
            subject = f"{host} to {server}"
            yield slow_alert(
                row, Finding(subject, row["count"], 0, text, "T1071", row["severity"], title)
            )


SLOW = {"long_connection": LongConnection()}

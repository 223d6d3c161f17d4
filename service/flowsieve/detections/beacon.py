"""A host keeps calling an outside address that few others call.

Ordinary software has a better rhythm than malware, so rhythm alone only lists it. It pages if the
address is new, or is called far more often than products call theirs, or never answers.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, ClassVar

from flowsieve.detections.checkpoint import LAST_DAY, Checkpoint, SlowAlert, slow_alert
from flowsieve.detections.rule import OUTBOUND, RELAYS, Finding, Kind
from flowsieve.detections.software import with_lookalikes
from flowsieve.detections.wording import in_bytes, in_time, other_hosts
from flowsieve.history.baselines import ROUTINE_DAYS
from flowsieve.history.rollups import LOG_OFFSET
from flowsieve.history.totals import CONVERSATION

_KEYS = ", ".join(CONVERSATION)
# Twice the longest interval looked for. After a longer gap the host was off, and it is no gap.
_LONGEST_GAP_MINUTES = 130
# A gap is on the beat if it is within this factor of the one before. Half of random gaps are.
_BEAT, _BY_CHANCE = 3, 0.5
# How far above chance the share on the beat must be, times the root of the number of gaps.
_BEYOND_CHANCE = 2
# A slow timer shows sooner: this share of its gaps is within this factor of the one before.
_TIMER_SHARE, _TIMER_BEAT = 0.8, 1.6
# Time and name servers are polled all day by design, though never as often as this.
_POLLED_SECONDS, _NTP_BYTES = 20, 100
# Faster is a flood or a tunnel, and larger is a transfer.
_SHORTEST_SECONDS, _LARGEST_BYTES = 1, 1_000_000
# A host that is busy toward more addresses than this is a relay, and they are its clients' sites.
_MOST_CONTROLLERS = 4
# A program's typical size drifts by a tenth. Any wider, and an office's software explains anything.
_SIZE_STEP = 1.2
# An earlier day shows a program's habit if it called in this many of its hours.
_HABIT_HOURS = 3
# The four classes of size that a flow shares with those up to twice as large in either direction.
_NEAR_SIZES = "[size, size + 1, size + 256, size + 257]"


@dataclass(frozen=True)
class Beacon:
    #: Fewer calls than this can fall into a rhythm by chance.
    fewest_calls: int = 12
    #: The least share of the time that gaps are on the beat. Jitter of 100% gives about 0.75.
    regularity: float = 0.65
    #: The share of calls of about one size, or with no answer, that counts as nearly all.
    nearly_all: float = 0.9
    #: Products poll every five minutes or slower. Alike calls this often page on the first day,
    fast_seconds: int = 90
    #: once there have been this many, which takes longer than a page reloads itself for.
    fast_calls: int = 100
    #: A program gives up, or backs off, before it has tried in this many different minutes.
    unanswered_minutes: int = 45
    #: Calls of any size page if they come in this many minutes of each hour,
    busy_minutes: int = 18
    #: for longer than anyone's working day.
    busy_hours: int = 12
    #: A rhythm toward a new address pages after this long if the calls are alike,
    new_hours: float = 3.0
    #: and after this long if they are not, as those of an open web page are not.
    varied_hours: float = 6.0

    name: ClassVar[str] = "beacon"
    kind: ClassVar[Kind] = "beacon"
    flows: ClassVar[str] = f"{OUTBOUND} AND NOT held"
    unless: ClassVar[None] = None
    apart_by: ClassVar[tuple[str, ...]] = ("dst_ip",)

    def run(self, checkpoint: Checkpoint) -> Iterator[SlowAlert]:
        if not checkpoint.keep("calls", self._calls(checkpoint)):
            return
        if not checkpoint.keep("rhythms", self._rhythms(checkpoint)):
            return
        if not checkpoint.keep("rare", f"FROM {checkpoint.with_rarity('rhythms', self.kind)}"):
            return
        earlier = f"""
            SELECT {_KEYS}, day, exp(sum(src_log) / sum(flows)) AS sent,
                exp(sum(dst_log) / sum(flows)) AS received,
                sum(flows) / bit_count(bit_or(active)) AS pace
            FROM days SEMI JOIN rare USING (site, dst_port, protocol) WHERE {self.flows}
            GROUP BY ALL HAVING bit_count(bit_or(active)) >= {_HABIT_HOURS}"""
        graded = f"""
            SELECT *, CASE
                WHEN is_shared AND NOT confirmed THEN NULL
                WHEN is_new AND is_lasting AND (own_days = 0 OR confirmed) THEN 'high'
                WHEN is_extreme AND confirmed THEN 'high'
                WHEN is_extreme THEN if(is_routine OR own_days >= {ROUTINE_DAYS}, 'medium', 'high')
                WHEN is_lasting AND own_days = 0 THEN 'low' END AS severity
            FROM {with_lookalikes(checkpoint, "rare", earlier, _SIZE_STEP)}"""
        for row in checkpoint.worst(graded):
            yield slow_alert(row, self._finding(row))

    def _calls(self, checkpoint: Checkpoint) -> str:
        """By the hour and the size, for the conversations that could be beacons."""
        calls = f"(FROM hours WHERE {self.flows} AND suppressed = '')"
        # Sources are hashed to 64 bits, which undercounts them and takes no memory.
        sources = f"bit_or(1::UBIGINT << (hash(src_ip) % 64)) FILTER (hour <= {checkpoint.first})"
        return f"""
            SELECT {_KEYS}, hour, size, sum(flows) AS flows, sum(flows * probe::INT) AS probes,
                sum(src_bytes) AS src_bytes, sum(src_log) AS src_log, sum(dst_log) AS dst_log,
                sum(src_packets) AS packets, bit_or(active) AS active
            FROM {calls} SEMI JOIN (
                SELECT site, dst_ip FROM {calls} GROUP BY ALL
                HAVING sum(flows) >= {self.fewest_calls} AND max(hour) >= {checkpoint.first}
                    AND max(last_seen) - min(first_seen) >= {60 * self.unanswered_minutes - 60}
                    AND coalesce(bit_count({sources}), 0) <= {checkpoint.measures.rare_hosts}
            ) USING (site, dst_ip)
            GROUP BY {_KEYS}, hour, size
            QUALIFY sum(bit_count(bit_or(active))) OVER (PARTITION BY {_KEYS})
                >= {self.fewest_calls}"""

    def _rhythms(self, checkpoint: Checkpoint) -> str:
        """Each one's last day, at the hours when it was extreme or had a lasting rhythm."""

        def commonest(sizes: str) -> str:
            return f"""
                SELECT {_KEYS}, hour, max(n) AS n FROM (
                    SELECT *, sum(flows) OVER (PARTITION BY {_KEYS}, size {LAST_DAY}) AS n
                    FROM (SELECT {_KEYS}, hour, flows, unnest({sizes}) AS size FROM calls)
                ) GROUP BY ALL"""

        counts = ("flows", "probes", "src_bytes", "src_log", "dst_log", "packets")
        summed = (*counts, "gaps", "awake", "steady", "timed")
        fast = f"calls >= {self.fast_calls} AND steady >= 60 AND seconds <= {self.fast_seconds}"
        return f"""
            WITH hourly AS (
                SELECT {_KEYS}, hour, {", ".join(f"sum({name}) AS {name}" for name in counts)},
                    bit_or(active) AS active
                FROM calls GROUP BY ALL
            ), gaps AS (
                SELECT {_KEYS}, hour, minute, minute - lag(minute) OVER in_order AS gap,
                    lag(minute) OVER in_order - lag(minute, 2) OVER in_order AS before
                FROM (
                    SELECT {_KEYS}, hour, hour::BIGINT * 60 + bit AS minute
                    FROM hourly, range(60) bits(bit) WHERE (active >> bit::UBIGINT) & 1 = 1
                ) WINDOW in_order AS (PARTITION BY {_KEYS} ORDER BY minute)
            ), beats AS (
                SELECT {_KEYS}, hour, count(*) AS gaps, sum(gap) AS awake,
                    sum(if(before IS NULL OR before > {_LONGEST_GAP_MINUTES}
                        OR gap / before BETWEEN 1 / {_BEAT} AND {_BEAT}, gap, 0)) AS steady,
                    count(*) FILTER (gap / before BETWEEN 1 / {_TIMER_BEAT} AND {_TIMER_BEAT}) timed
                FROM gaps WHERE gap <= {_LONGEST_GAP_MINUTES} GROUP BY ALL
            ), last_day AS (
                SELECT {_KEYS}, hour,
                    {", ".join(f"(sum({name}) OVER day)::DOUBLE AS {name}" for name in summed)},
                    count(*) OVER day AS hours, sum(bit_count(active)) OVER day AS minutes,
                    sum((bit_count(active) >= {self.busy_minutes})::INT) OVER day AS busy_hours
                FROM hourly LEFT JOIN beats USING ({_KEYS}, hour)
                WINDOW day AS (PARTITION BY {_KEYS} {LAST_DAY})
            ), measured AS (
                SELECT {_KEYS}, hour, flows AS calls, flows::BIGINT AS count, awake, steady, gaps,
                    minutes::INT AS minutes, busy_hours::INT AS busy_hours, hours,
                    exp(src_log / calls) AS sent, exp(dst_log / calls) AS received,
                    calls / hours AS pace,
                    probes / calls >= {self.nearly_all} AS is_silent,
                    near.n / calls AS alike, same.n / calls AS equal,
                    steady / awake AS regularity, timed / gaps >= {_TIMER_SHARE} AS is_timer,
                    -- A minute's calls are one call's retries, unless most minutes have some.
                    60 * awake / if(awake < 1.5 * gaps, calls - 1, gaps) AS seconds,
                    dst_port = 123 AND src_bytes <= {_NTP_BYTES} * greatest(packets, calls)
                        AS is_ntp
                FROM last_day JOIN ({commonest(_NEAR_SIZES)}) near USING ({_KEYS}, hour)
                JOIN ({commonest("[size]")}) same USING ({_KEYS}, hour)
                WHERE {checkpoint.is_judged} AND gaps + 1 >= {self.fewest_calls}
            )
            SELECT *,
                regularity >= {self.regularity} AND (
                    is_timer OR regularity >= {_BY_CHANCE} + {_BEYOND_CHANCE} / sqrt(gaps)
                ) AS is_regular,
                is_regular AND steady >= 60 * if(
                    alike >= {self.nearly_all}, {self.new_hours}, {self.varied_hours}
                ) AS is_lasting,
                is_regular AND {fast} AS is_fast,
                CASE WHEN is_polled
                    THEN is_fast AND seconds <= {_POLLED_SECONDS} AND equal >= {self.nearly_all}
                    -- Plenty of UDP, such as a heartbeat, expects no answer.
                    WHEN is_silent AND protocol = 6 AND minutes >= {self.unanswered_minutes}
                        THEN true
                    WHEN busy_toward > {_MOST_CONTROLLERS} THEN false
                    WHEN is_fast AND alike >= {self.nearly_all} THEN true
                    ELSE busy_hours >= {self.busy_hours} AND is_proxy IS NOT TRUE END AS is_extreme
            FROM (
                SELECT *, dst_port IN (53, 853) OR is_ntp AS is_polled,
                    count(*) FILTER (3 * busy_hours >= hours AND NOT is_polled)
                        OVER (PARTITION BY site, src_ip, hour) AS busy_toward
                FROM measured
            ) LEFT JOIN (
                SELECT site, src_ip, bool_or(is_resolver) AS resolves,
                    bool_or(NOT is_resolver) AS is_proxy
                FROM ({RELAYS}) GROUP BY ALL
            ) USING (site, src_ip)
            WHERE (is_extreme OR (is_lasting AND NOT is_ntp))
                AND NOT (dst_port IN (53, 853) AND resolves IS TRUE)
                AND seconds >= {_SHORTEST_SECONDS} AND sent <= {_LARGEST_BYTES}"""

    def _finding(self, row: dict[str, Any]) -> Finding:
        host, server, silent = row["src_ip"], row["dst_ip"], row["is_silent"]
        every = f"every {in_time(row['seconds'])}{' with no answer' if silent else ''}"
        title = f"{host} calls {server} {every}; {other_hosts(row['callers'])}"
        size = in_bytes(max(row["sent"] - LOG_OFFSET, 0))
        text = (
            f"{host} called {server} port {row['dst_port']} {row['count']:,} times in "
            f"{in_time(60 * row['awake'])}, sending about {size} a call. "
            f"{row['regularity']:.0%} of the time it kept its rhythm, and {row['alike']:.0%} of "
            "the calls were of about one size."
            f"{' The address is new here.' if row['is_new'] else ''}"
        )
        return Finding(
            f"{host} to {server}", row["count"], 0, text, "T1071", row["severity"], title
        )


SLOW = {"beacon": Beacon()}

"""A count over the last day that is far above the host's own earlier days."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

from flowsieve.detections.checkpoint import LAST_DAY, Checkpoint, SlowAlert, slow_alert
from flowsieve.detections.rule import SOURCE, Finding, Kind
from flowsieve.detections.wording import in_full
from flowsieve.history.baselines import ROUTINE_DAYS
from flowsieve.history.past import HOURS_IN_DAY

# With no past, only a rush is extreme: a sum must reach its first floor within this many hours.
_RUSH_HOURS = 2
# A count is compared with that of the source in this place, so that a few may attack at once.
_PEER_PLACE = 4
# Once its own past speaks against it, it need only be this far above that source.
_PEER_FACTOR = 2


@dataclass(frozen=True)
class Tally:
    """It pages if no earlier day came near it, and is listed until it is routine."""

    name: str
    kind: Kind
    technique: str
    #: Whose count it is. It begins with the source.
    subject: tuple[str, ...]
    #: The flows that it counts, as SQL over the keys of `history.rollups`.
    flows: str
    #: No count below these pages: on a site's first day, and after.
    floors: tuple[int, int]
    #: With {src_ip}, {dst_ip} and {dst_port} as far as the subject has them, and the count as {n}.
    title: str
    #: The column whose different values are counted. Otherwise `amount` is summed.
    distinct: str | None = None
    amount: str = "flows"
    unit: Callable[[float], str] = in_full
    #: Whose earlier days explain it. Servers move, so this is wider than the subject.
    own: tuple[str, ...] = SOURCE
    apart_by: tuple[str, ...] = ()
    #: With `distinct`: whether a value counts only on the day after the subject first had it.
    new_values: bool = False
    #: Whether the destination must be new to the site, and rare.
    new_destination: bool = False
    #: With `distinct`: a monitor comes back to each value more often than this in a day.
    most_tries: int | None = None
    #: Other sources with the same values of these explain it by doing as much.
    peers: tuple[str, ...] | None = None
    #: On the first day it must also lead them by this many times the usual factor.
    first_day_lead: int = 1
    #: A query for rows that do not count. They are matched on the columns that they share.
    unless: str | None = None

    def run(self, checkpoint: Checkpoint) -> Iterator[SlowAlert]:
        keys, floor = _columns(self.subject), min(self.floors)
        busy = f"""
            SELECT {keys} FROM hours WHERE {self.flows} GROUP BY ALL
            HAVING sum({self.amount}) >= {floor} AND max(hour) >= {checkpoint.first}"""
        if not checkpoint.keep("busy", busy):
            return
        if self.unless is not None:
            checkpoint.keep("excused", self.unless)
        if not checkpoint.keep("tallies", self._tallies(checkpoint)):
            return
        if not checkpoint.keep("unusual", self._unusual(checkpoint)):
            return
        for row in checkpoint.worst(self._graded(checkpoint)):
            title = self.title.format(**row, n=self.unit(row["count"]))
            if row["usual"]:
                past = f"its busiest earlier day had {self.unit(row['usual'])}"
            else:
                past = "earlier days had none" if row["is_known"] else "there is no earlier day yet"
            subject = " to ".join(str(row[key]) for key in self.subject if key != "dst_port")
            text = f"{title} within a day; {past}."
            counts = row["count"], row["usual"]
            yield slow_alert(
                row, Finding(subject, *counts, text, self.technique, row["severity"], title)
            )

    def _counted(self, period: str) -> str:
        excused = "NATURAL ANTI JOIN excused" if self.unless else ""
        return f"(FROM {period} {excused} WHERE ({self.flows}) AND suppressed = '')"

    def _firsts(self, subjects: str, keys: tuple[str, ...]) -> str:
        """When each subject first had each value. For earlier days, only the day is exact."""
        each = " UNION ALL ".join(
            f"""SELECT {_columns(self.subject)}, {self.distinct}, {hour} AS hour
            FROM {self._counted(period)} SEMI JOIN {subjects} USING ({_columns(keys)})"""
            for period, hour in (("hours", "hour"), ("days", "floor(first_seen / 3600)::INT"))
        )
        return f"(SELECT * EXCLUDE (hour), min(hour) AS hour FROM ({each}) GROUP BY ALL)"

    def _tallies(self, checkpoint: Checkpoint) -> str:
        """The subjects at or above the floor, by the hour."""
        keys = _columns(self.subject)
        rows = f"{self._counted('hours')} SEMI JOIN busy USING ({keys})"
        steps = f"SELECT {keys}, hour, flows, {self.amount} AS amount, 0 AS step FROM {rows}"
        count, rush = "sum(sum(amount)) OVER day", "sum(sum(amount)) OVER rush"
        if self.distinct is not None:
            # Each value steps the count up when it is seen, and down a day later or when next seen.
            seen = f"(SELECT DISTINCT {keys}, {self.distinct}, hour FROM {rows})"
            again = f"lead(hour) OVER (PARTITION BY {keys}, {self.distinct} ORDER BY hour)"
            steps += f"""
                UNION ALL SELECT {keys}, unnest([hour, until]), 0, 0, unnest([1, -1]) FROM (
                    SELECT *, least({again}, hour + {HOURS_IN_DAY}) AS until
                    FROM {self._firsts("busy", self.subject) if self.new_values else seen}
                )"""
            count = rush = f"sum(sum(step)) OVER (PARTITION BY {keys} ORDER BY hour)"
        moves_on = f"AND tries <= {self.most_tries} * count" if self.most_tries else ""
        return f"""
            FROM (
                SELECT {keys}, hour, sum(flows) > 0 AS is_active, sum(sum(flows)) OVER day AS tries,
                    least({count}, {2**62})::BIGINT AS count, {rush} AS rush,
                    sum((sum(flows) > 0)::INT) OVER day > 1 AS is_spread
                FROM ({steps}) GROUP BY {keys}, hour
                WINDOW day AS (PARTITION BY {keys} {LAST_DAY}),
                    rush AS (PARTITION BY {keys} ORDER BY hour RANGE {_RUSH_HOURS - 1} PRECEDING)
            ) WHERE is_active AND {checkpoint.is_judged}
                AND count >= {min(self.floors)} {moves_on}"""

    def _unusual(self, checkpoint: Checkpoint) -> str:
        """Those that are not routine, with how many earlier days came near them."""
        own, keys = _columns(self.own), _columns(self.subject)
        if self.new_values:
            daily = f"""
                SELECT {keys}, floor(hour / {HOURS_IN_DAY}) AS day, count(*) AS n
                FROM {self._firsts("tallies", self.own)}
                WHERE day < {checkpoint.today} GROUP BY ALL"""
        else:
            value = f"count(DISTINCT {self.distinct})" if self.distinct else f"sum({self.amount})"
            daily = f"""
                SELECT {keys}, day, {value} AS n
                FROM {self._counted("days")} SEMI JOIN tallies USING ({own}) GROUP BY ALL"""
        tallies = checkpoint.with_past("tallies", self.kind)
        if self.new_destination:
            tallies = f"(FROM {checkpoint.with_rarity('tallies', self.kind)} WHERE is_new)"
        # A little yesterday may be the start of the same attack, so it explains half as much.
        begun = f"day = {checkpoint.today - 1} AND peak < {self.floors[1]}"
        explains = f"{checkpoint.measures.factor} * if({begun}, peak / 2, peak) > count"
        return f"""
            SELECT t.*, hour >= known_from AS is_known,
                least(coalesce(max(peak), 0), {2**62})::BIGINT AS usual,
                count(*) FILTER ({explains} AND NOT confirmed) AS days_like_it
            FROM {tallies} t
            LEFT JOIN (SELECT {own}, day, max(n) AS peak FROM ({daily}) GROUP BY ALL) USING ({own})
            GROUP BY ALL HAVING days_like_it < {ROUTINE_DAYS}"""

    def _graded(self, checkpoint: Checkpoint) -> str:
        rows, peer = "unusual", "0"
        if self.peers is not None:
            group = _columns(self.peers)
            same = " AND ".join(f"p.{key} = u.{key}" for key in ("site", *self.peers))
            rows, peer = f"""unusual LEFT JOIN (
                SELECT {group}, hour, max(n, {_PEER_PLACE})[{_PEER_PLACE}] AS peer FROM (
                    SELECT u.*, src_ip, sum(n) AS n
                    FROM (SELECT DISTINCT {group}, hour FROM unusual) u JOIN (
                        SELECT {group}, src_ip, hour, sum({self.amount}) AS n
                        FROM {self._counted("hours")} SEMI JOIN unusual USING ({group}) GROUP BY ALL
                    ) p ON {same} AND p.hour > u.hour - {HOURS_IN_DAY} AND p.hour <= u.hour
                    GROUP BY ALL
                ) GROUP BY ALL
            ) USING ({group}, hour)""", "coalesce(peer, 0)"  # fmt: skip
        first_day, later = self.floors
        lead = self.first_day_lead * checkpoint.measures.factor
        extreme = f"rush >= {first_day} AND count >= {lead} * {peer}"
        # On the first day, a sweep within one hour is left to the fast rules.
        return f"""
            SELECT * EXCLUDE (tries, rush), CASE
                WHEN count < {_PEER_FACTOR} * {peer} THEN NULL
                WHEN days_like_it = 0 AND if(is_known, count >= {later}, {extreme}) THEN 'high'
                WHEN count >= {later} AND (is_known OR is_spread OR {self.distinct is None})
                    THEN 'medium' END AS severity
            FROM {rows}"""


def _columns(keys: tuple[str, ...]) -> str:
    return ", ".join(("site", *keys))

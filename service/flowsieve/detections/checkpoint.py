"""What a slow detection is: from the last day's totals, and the days before, to alerts.

A subject is judged at the end of each hour in which it was active, on what had ended by then.
Several hours can therefore be judged at once, with the results that each would have had alone.
"""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import polars as pl

from flowsieve.detections.rule import FACTOR, Finding, Kind
from flowsieve.flows.watchlists import Watchlist
from flowsieve.history.baselines import ROUTINE_DAYS
from flowsieve.history.past import HOUR_SECONDS, HOURS_IN_DAY, Past

#: The hours that an alert's evidence comes from, as a window over rows that have an `hour`.
LAST_DAY = f"ORDER BY hour RANGE {HOURS_IN_DAY - 1} PRECEDING"
#: Of one detection in one hour. Those that page, and then the largest, are kept.
MAX_ALERTS = 1_000

# The first calls of the last day are compared with those just before them.
_HOURS_READ = HOURS_IN_DAY + 5
_CONFIRMED = pl.Schema(dict.fromkeys(("kind", "site", "src_ip"), pl.String))


@dataclass(frozen=True)
class Measures:
    """What the slow detections mean by "far above" and "rare"."""

    #: Ordinary days differ by a factor of two, and a nightly job can fall in the last day twice.
    factor: float = float(FACTOR)
    #: An intruder holds a few hosts, and a product is installed on many.
    rare_hosts: int = 5


class SlowAlert(NamedTuple):
    hour: int
    site: str
    src_ip: str
    #: Null where the detection's subject does not have one.
    dst_ip: str | None
    dst_port: int | None
    finding: Finding


class Checkpoint:
    """Some hours of one day. Its database has `hours` and `days`, as `Past` makes them."""

    def __init__(
        self,
        past: Past,
        hours: Collection[int],
        measures: Measures,
        watchlists: Sequence[Watchlist],
        confirmed: Iterable[tuple[str, str, str]],
    ) -> None:
        self.database, self.measures, self.watchlists = past.database, measures, watchlists
        self.first, self.today = min(hours), min(hours) // HOURS_IN_DAY
        #: A condition on a row with an `hour`.
        self.is_judged = f"hour IN ({', '.join(map(str, sorted(hours)))})"
        past.select(self.first - _HOURS_READ + 1, max(hours))
        self.database.register("confirmed", pl.DataFrame(list(confirmed), _CONFIRMED, orient="row"))
        self._has_sites = False

    def keep(self, name: str, query: str) -> bool:
        """Store a query's rows as a table, and say whether there are any."""
        ((rows,),) = self.database.run(f"CREATE OR REPLACE TEMP TABLE {name} AS {query}")
        return bool(rows)

    def with_past(self, table: str, kind: Kind) -> str:
        """A table of hosts by the hour, with two more columns.

        `known_from` is the hour at which the site had been watched for a day. `confirmed` says
        whether an analyst has confirmed this kind of attack from the host.
        """
        if not self._has_sites:
            # The lowest bit that is set in `active` is the day's first hour with flows.
            first = f"day * {HOURS_IN_DAY} + bit_count((active - 1) & ~active)"
            self._has_sites = self.keep(
                "sites",
                f"""SELECT site, min(hour) + {HOURS_IN_DAY} AS known_from FROM (
                    SELECT site, hour FROM hours UNION ALL SELECT site, {first}
                    FROM (SELECT site, day, bit_or(active) AS active FROM days GROUP BY ALL)
                ) GROUP BY ALL""",
            )
        return f"""(
            SELECT t.*, known_from, c.src_ip IS NOT NULL AS confirmed
            FROM {table} t JOIN sites USING (site)
            LEFT JOIN (FROM confirmed WHERE kind = '{kind}') c USING (site, src_ip))"""

    def with_rarity(self, table: str, kind: Kind) -> str:
        """The rows of `with_past` whose destination is rare, with three more columns.

        `callers` is how many of the site's hosts have called it, `is_routine` whether that began
        some days ago, and `is_new` whether it began since, on a site that was already known.
        """
        rare = self.measures.rare_hosts
        calls = " UNION ALL ".join(
            f"""SELECT site, dst_ip, src_ip, floor(last_seen / {HOUR_SECONDS}) AS hour, first_seen
            FROM {period} SEMI JOIN {table} USING (site, dst_ip) WHERE inside AND counted"""
            for period in ("days", "hours")
        )
        return f"""(
            SELECT * EXCLUDE (firsts, since),
                len([one FOR one IN firsts IF one <= hour]) AS callers,
                since < hour - {ROUTINE_DAYS * HOURS_IN_DAY} AS is_routine,
                since >= known_from AND NOT is_routine AS is_new
            FROM {self.with_past(table, kind)} JOIN (
                SELECT site, dst_ip, min(earliest.hour, {rare + 1}) AS firsts,
                    min(earliest).first_seen / {HOUR_SECONDS} AS since
                FROM (
                    SELECT site, dst_ip, src_ip,
                        min({{hour: hour, first_seen: first_seen}}) AS earliest
                    FROM ({calls}) GROUP BY ALL
                ) GROUP BY ALL
            ) USING (site, dst_ip) WHERE callers <= {rare})"""

    def worst(self, query: str) -> Iterable[dict[str, Any]]:
        """Each hour's rows, up to `MAX_ALERTS`. They need a `severity` and a `count`."""
        order = "severity = 'high' DESC, count DESC, site, src_ip"
        return self.database.frame(f"""
            FROM ({query}) WHERE severity IS NOT NULL
            QUALIFY row_number() OVER (PARTITION BY hour ORDER BY {order}) <= {MAX_ALERTS}
        """).iter_rows(named=True)


class SlowDetection(Protocol):
    """A frozen dataclass. Its fields that hold numbers are its settings."""

    @property
    def name(self) -> str:
        """The key of its finding in an incident."""

    @property
    def kind(self) -> Kind: ...

    @property
    def flows(self) -> str:
        """Which of its subject's flows are the evidence."""

    @property
    def unless(self) -> str | None:
        """A query for flows that are no evidence after all, by the columns that they share."""

    @property
    def apart_by(self) -> tuple[str, ...]:
        """A host's alerts are one incident, unless they differ in these."""

    def run(self, checkpoint: Checkpoint) -> Iterable[SlowAlert]: ...


def slow_alert(row: dict[str, Any], finding: Finding) -> SlowAlert:
    return SlowAlert(
        row["hour"], row["site"], row["src_ip"], row.get("dst_ip"), row.get("dst_port"), finding
    )

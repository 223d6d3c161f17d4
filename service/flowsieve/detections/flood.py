"""Many hosts fall on one server."""

from dataclasses import replace

import polars as pl

from flowsieve.detections.rule import SERVER, Rule, flows_of
from flowsieve.history.database import Database

_UNANSWERED_SOURCES, _CONVERGING_SOURCES = 100, 1_000
# An inside host that probes this many servers is a monitor or a scanner, and floods none of them.
_SERVERS_OF_A_MONITOR = 5
# Some connections to any busy server fail, so the failed ones must be this share of its flows.
_UNANSWERED_SHARE = 0.1
_TCP_PROBE = "probe AND protocol <> 17"


def _beyond_chance(database: Database, servers: pl.DataFrame) -> pl.Series:
    short = flows_of(database, servers, SERVER) * _UNANSWERED_SHARE - servers["flows"]
    return short if (short > 0).all() else _without_monitors(database, servers).clip(short)


def _without_monitors(database: Database, servers: pl.DataFrame) -> pl.Series:
    monitors = database.frame(f"""
        WITH probes AS (
            SELECT DISTINCT slot, site, src_ip, dst_ip, dst_port FROM totals
            WHERE {_TCP_PROBE} AND inside
        )
        SELECT slot, site, dst_ip, dst_port, count(*) AS monitors
        FROM probes SEMI JOIN subjects USING (slot, site, dst_ip, dst_port)
        SEMI JOIN (
            SELECT slot, site, src_ip FROM probes
            GROUP BY ALL HAVING count(*) >= {_SERVERS_OF_A_MONITOR}
        ) USING (slot, site, src_ip)
        GROUP BY ALL""")
    found = servers.join(monitors, ["slot", "site", *SERVER], "left", maintain_order="left")
    return (_UNANSWERED_SOURCES - found["count"] + found["monitors"].fill_null(0)).cast(pl.Float64)


def _beyond_popularity(database: Database, servers: pl.DataFrame) -> pl.Series:
    """A large site's own hosts all use some servers, so those must outnumber its other flows."""
    sites = database.frame(
        "SELECT slot, site, sum(flows)::BIGINT AS total FROM totals GROUP BY ALL"
    )
    found = servers.join(sites, ["slot", "site"], "left", maintain_order="left")
    return found["total"] - found["flows"] - found["count"]


_CONVERGING = Rule(
    "converging",
    "flood",
    "T1498",
    SERVER,
    flows="counted AND NOT inside",
    distinct="src_ip",
    floors=(_CONVERGING_SOURCES, _CONVERGING_SOURCES),
    text="{n} sources reached {who}",
    scope="target",
)

RULES = {
    "unanswered": Rule(
        "unanswered",
        "flood",
        "T1499",
        SERVER,
        flows=_TCP_PROBE,
        distinct="src_ip",
        floors=(_UNANSWERED_SOURCES, _UNANSWERED_SOURCES),
        text="{n} sources tried {who}",
        shortfall=_beyond_chance,
        scope="target",
        reports="brief OR flagged",
    ),
    "converging": _CONVERGING,
    "converging_inside": replace(
        _CONVERGING,
        # Not answered UDP: when a site wakes, its name server can have most of its flows.
        flows="counted AND inside AND (protocol <> 17 OR brief)",
        shortfall=_beyond_popularity,
        until_known=True,
    ),
}

"""Many hosts fall on one server."""

from dataclasses import replace
from functools import partial

import polars as pl

from flowsieve.detections.rule import SERVER, Rule, summed
from flowsieve.history.history import History

_UNANSWERED_SOURCES, _CONVERGING_SOURCES = 100, 1_000
# Some connections to any busy server fail, and at a large site many hosts retry one that is gone.
# So failed flows must be this share of the server's flows or, if from inside, of the site's.
_UNANSWERED_SHARE = 0.1
_TCP_PROBE = "probe AND protocol <> 17"


def _beyond_chance(keys: tuple[str, ...], history: History, servers: pl.DataFrame) -> pl.Series:
    return summed(history, servers, keys) * _UNANSWERED_SHARE - servers["flows"]


def _beyond_popularity(history: History, servers: pl.DataFrame) -> pl.Series:
    """A large site's own hosts all use some servers, so those must outnumber its other flows."""
    return summed(history, servers, ()) - servers["flows"] - servers["count"]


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

_UNANSWERED = Rule(
    "unanswered",
    "flood",
    "T1499",
    SERVER,
    flows=f"{_TCP_PROBE} AND NOT inside AND NOT background",
    distinct="src_ip",
    floors=(_UNANSWERED_SOURCES, _UNANSWERED_SOURCES),
    text="{n} sources tried {who}",
    shortfall=partial(_beyond_chance, SERVER),
    scope="target",
    reports="brief OR flagged",
)

RULES = {
    "unanswered": _UNANSWERED,
    "unanswered_inside": replace(
        _UNANSWERED,
        flows=f"{_TCP_PROBE} AND inside",
        shortfall=partial(_beyond_chance, ()),
        until_known=True,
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

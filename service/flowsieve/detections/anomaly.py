"""More flows are flagged, or match a confirmed attack, than false alerts would explain."""

import polars as pl

from flowsieve.detections.rule import PAIR, SERVER, SOURCE, Rule, sent_by, summed
from flowsieve.history.history import History

# Flagged flows must be this many times the share that the model's threshold allows.
_RATE_FACTOR = 10
# False alerts cluster. Every host that had such flagged flows raises a pair's floor once more.
_HIGHEST_FLOOR = 500
_SHARED_FROM, _COMMON_FROM = 3, 10
_MATCHES, _PAIR_FLAGGED, _SOURCE_FLAGGED, _SURGE = 5, 20, 100, 100
_MAX_SURGE_PREVALENCE = 25
# In a surge, at least one flow in this many is flagged.
_SURGE_SHARE = 4
_FLAGGED = "flagged AND counted"


def _beyond_chance(subjects: pl.DataFrame, volume: pl.Series) -> pl.Series:
    # A score is −log10 of a share of benign flows, so the threshold gives the share that it allows.
    allowed = subjects.select(10.0 ** -pl.col("threshold").fill_null(3)).to_series()
    expected = volume * (_RATE_FACTOR * allowed).clip(upper_bound=0.5)
    return expected + 4 * expected.sqrt() - subjects["count"]


def _for_source(history: History, sources: pl.DataFrame) -> pl.Series:
    return _beyond_chance(sources, sent_by(history, sources))


def _for_pair(history: History, pairs: pl.DataFrame) -> pl.Series:
    floor = pairs["floor"].cast(pl.Float64)
    short = (floor * pairs["prevalence"]).clip(None, _HIGHEST_FLOOR).clip(floor) - pairs["count"]
    # A server that many hosts share has explained its pairs by now, however many flows it has.
    if (rest := pairs.filter(short <= 0)).is_empty():
        return short
    volume = sent_by(history, rest)
    if (_beyond_chance(rest, volume) > 0).any():
        volume = volume.clip(None, summed(history, rest, SERVER))
    return short.scatter((short <= 0).arg_true(), _beyond_chance(rest, volume))


def _for_surge(history: History, servers: pl.DataFrame) -> pl.Series:
    """Drift changes scores and not traffic, so it is the traffic that must have grown."""
    count, before = pl.col("count"), pl.col("clients_before").clip(1, _MAX_SURGE_PREVALENCE)
    return servers.select(
        pl.max_horizontal(
            pl.col("floor").cast(pl.Float64) * before - count,
            _SHARED_FROM - pl.col("clients"),
            (count - _SURGE_SHARE * pl.col("flagged")) / (_SURGE_SHARE - 1),
        )
    ).to_series()


RULES = {
    # The bank lets a few ordinary flows match loosely, so it takes several.
    "matches": Rule(
        "matches",
        "anomaly",
        None,
        PAIR,
        flows=f"{_FLAGGED} AND name <> ''",
        floors=(_MATCHES, _MATCHES),
        text="{who} matched an attack {n} times",
        shortfall=_for_pair,
    ),
    "pair_alerts": Rule(
        "pair_alerts",
        "anomaly",
        None,
        PAIR,
        flows=_FLAGGED,
        floors=(_PAIR_FLAGGED, _PAIR_FLAGGED),
        text="{who} had {n} flagged flows",
        shortfall=_for_pair,
    ),
    "source_alerts": Rule(
        "source_alerts",
        "anomaly",
        None,
        SOURCE,
        flows=_FLAGGED,
        provided=f"prevalence < {_SHARED_FROM}",
        floors=(_SOURCE_FLAGGED, _SOURCE_FLAGGED),
        text="{who} sent {n} flagged flows",
        shortfall=_for_source,
    ),
    "surge": Rule(
        "surge",
        "anomaly",
        None,
        SERVER,
        flows="counted",
        floors=(10 * _SURGE, _SURGE),
        text="{who} had {n} flows, many flagged,",
        shortfall=_for_surge,
        # The server's other clients are bystanders.
        reports="flagged",
    ),
    "close_match": Rule(
        "close_match",
        "anomaly",
        None,
        PAIR,
        flows="close_match AND NOT reversed",
        provided=f"prevalence < {_COMMON_FROM}",
        floors=(1, 1),
        text="{who} closely matched a confirmed attack",
        has_baseline=False,
    ),
}

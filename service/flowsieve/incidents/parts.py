"""Sort a window's flagged flows, and those that its alerts cover, into the parts of incidents.

Each flow is in one part. Parts are worked out afresh whenever the window grows, so they
do not depend on the batches that its flows came in.
"""

from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import polars as pl

from flowsieve.detections import RULES
from flowsieve.detections.rule import PAIR, Alert, Kind, Scope
from flowsieve.history.database import Database
from flowsieve.history.totals import NO_ADDRESS, NO_NUMBER, SAMPLE_FLOWS
from flowsieve.incidents.incident import (
    SUSTAINED,
    TOP_PARTIES,
    Endpoints,
    Incident,
    Parties,
    SampleFlow,
    highest,
    merge_samples,
)

#: This many ports from one source, or sources on one host, are one incident.
SPREAD = 5
#: Without addresses, a port with this many flows is taken to be an event of its own.
OWN_EVENT = 20
#: Past this many parts in one window, small ones go to an overflow part. Past twice, all do.
MAX_PARTS = 500

_MAX_SPREADS = 2_000
_CLAIMS = pl.Schema(
    {
        **dict.fromkeys(("alert", "slot"), pl.Int32),
        "own": pl.Boolean,
        **dict.fromkeys(("rule", "kind", "scope", "site", "suppressed"), pl.String),
        **{"src_ip": pl.String, "dst_ip": pl.String, "dst_port": pl.Int32},
    }
)
_SPREADS = pl.Schema(
    {"slot": pl.Int32, **dict.fromkeys(("scope", "site", "name", "who"), pl.String)}
)
_PARTIES = {"sources": "src_ip", "targets": "dst_ip", "ports": "dst_port", "names": "name"}


class Key(NamedTuple):
    """Parts with the same key in neighbouring windows are one incident."""

    kind: Kind
    scope: Scope
    site: str
    #: Flagged flows that match a confirmed attack are grouped apart, under its name.
    name: str
    #: The source or, for a `target`, the host.
    who: str
    port: int = NO_NUMBER


class Spread(NamedTuple):
    """A source or a host whose flagged flows are one incident. For `service`, a bare port."""

    scope: str
    site: str
    name: str
    who: str


@dataclass
class Part:
    incident: Incident
    sample: list[SampleFlow]


@dataclass
class Sorted:
    parts: dict[Key, Part] = field(default_factory=dict)
    #: How many flows each suppression kept out of them.
    suppressed: Counter[str] = field(default_factory=Counter)


class Claims(NamedTuple):
    """What draws a window's flows together. An attack's start and end are often next door."""

    own: Sequence[Alert]
    neighbours: Sequence[Alert]
    spreads: Collection[Spread]


def find_spreads(database: Database, slots: Collection[int]) -> dict[int, list[Spread]]:
    """In each slot together with the one before, which the database's `kept` must hold."""
    spreads: dict[int, list[Spread]] = {slot: [] for slot in slots}
    for slot, *spread in database.run(f"""
        WITH flagged AS MATERIALIZED (
            SELECT unnest([slot, slot + 1]) AS slot, site, name, src_ip, dst_ip, dst_port, flows
            FROM kept WHERE flagged AND suppressed = ''
        )
        SELECT * EXCLUDE (size) FROM (
            SELECT slot, 'source', site, name, src_ip AS who, sum(flows) AS size FROM flagged
            GROUP BY ALL HAVING count(DISTINCT dst_port) >= {SPREAD}
            UNION ALL
            SELECT slot, 'target', site, name, dst_ip, sum(flows) FROM flagged WHERE dst_ip <> ''
            GROUP BY ALL HAVING count(DISTINCT src_ip) >= {SPREAD}
            UNION ALL
            SELECT slot, 'service', site, name, dst_port::TEXT, sum(flows) FROM flagged
            WHERE src_ip = '' GROUP BY ALL HAVING sum(flows) >= {OWN_EVENT}
        ) QUALIFY row_number() OVER (PARTITION BY slot ORDER BY size DESC, who) <= {_MAX_SPREADS}
    """):
        if slot in spreads:
            spreads[slot].append(Spread(*spread))
    return spreads


def sort_flows(database: Database, claims: Mapping[int, Claims]) -> dict[int, Sorted]:
    """The parts of the windows in the database's `kept`."""
    alerts = _select(database, claims)
    _place(database)
    windows = {slot: Sorted() for slot in claims}
    for slot, rule, flows in database.run(
        "SELECT slot, suppressed, sum(flows) FROM notable WHERE suppressed <> '' GROUP BY ALL"
    ):
        windows[slot].suppressed[rule] = flows
    parties, samples = _parties(database), _samples(database)
    for row in _summaries(database).iter_rows(named=True):
        at, key = (row["slot"], row["part"]), Key(*(row[name] for name in Key._fields))
        own = filter(None, (alerts[place] for place in sorted(row["alerts"] or ())))
        incident = _incident(key, row, parties[at], list(own))
        windows[row["slot"]].parts[key] = Part(incident, merge_samples(samples[at]))
    return windows


def _select(database: Database, claims: Mapping[int, Claims]) -> list[Alert | None]:
    """Fill `notable`. Its `alert` is a place in the list, where a neighbour's alert is None."""
    alerts: list[Alert | None] = []
    rows: dict[tuple[Any, ...], tuple[Any, ...]] = {}
    for slot, claim in claims.items():
        for is_own, some in ((True, claim.own), (False, claim.neighbours)):
            for alert in some:
                rule = RULES[alert.rule]
                subject = (alert.site, alert.suppressed, alert.src_ip, alert.dst_ip, alert.dst_port)
                row = (len(alerts), slot, is_own, alert.rule, rule.kind, rule.scope, *subject)
                rows.setdefault((slot, alert.rule, subject), row)
                alerts.append(alert if is_own else None)
    database.register("claims", pl.DataFrame(list(rows.values()), _CLAIMS, orient="row"))
    spreads = [(slot, *one) for slot, claim in claims.items() for one in claim.spreads]
    database.register("spreads", pl.DataFrame(spreads, _SPREADS, orient="row"))

    # A neighbour's alert yields to the window's own, and a finding with no scope to either.
    joins, own_first, then, last = [], list[str](), list[str](), ["NULL::INT"]
    for key in (key for key in RULES if any(row[1] == key for row in rows)):
        rule = RULES[key]
        keys = ", ".join(("slot", "site", "suppressed", *(k for k in PAIR if k in rule.subject)))
        own = f"SELECT {keys}, alert AS in_{key}, own AS own_{key} FROM claims WHERE rule = '{key}'"
        joins.append(f"LEFT JOIN ({own}) USING ({keys})")
        covered = rule.reports or rule.flows
        (then if rule.scope else last).append(f"CASE WHEN {covered} THEN in_{key} END")
        if rule.scope is not None:
            own_first.append(f"CASE WHEN ({covered}) AND own_{key} THEN in_{key} END")
    database.run(f"""
        CREATE OR REPLACE TEMP TABLE notable AS
        FROM (
            SELECT slot, entry, site, suppressed, name, src_ip, dst_ip, src_port, dst_port,
                protocol, flagged, close_match, flows, first_seen, last_seen, score, threshold,
                schema, measurements, coalesce({", ".join((*own_first, *then, *last))}) AS alert
            FROM kept {" ".join(joins)}
        ) WHERE flagged OR alert IS NOT NULL""")
    return alerts


def _place(database: Database) -> None:
    """Make `placed`: the rows of `notable` that are not suppressed, each with its part."""

    def spread(scope: str, who: str) -> str:
        return f"""LEFT JOIN (
            SELECT slot, site, name, who, true AS by_{scope} FROM spreads WHERE scope = '{scope}'
        ) {scope} ON {scope}.slot = n.slot AND {scope}.site = n.site AND {scope}.name = n.name
            AND {scope}.who = {who}"""

    fields = "kind, scope, site, grouped_name, who, port"
    database.run(f"""
        CREATE OR REPLACE TEMP VIEW keyed AS
        SELECT *, hash({fields}) AS part FROM (
            SELECT *, if(kind = 'anomaly', name, '') AS grouped_name,
                if(scope = 'target', dst_ip, src_ip) AS who,
                if(scope = 'service', dst_port, {NO_NUMBER}) AS port
            FROM (
                SELECT n.*, coalesce(c.kind, 'anomaly') AS kind, CASE
                    WHEN c.scope IS NOT NULL THEN c.scope
                    WHEN by_source AND (n.src_ip <> '' OR by_service IS NULL) THEN 'source'
                    WHEN by_target THEN 'target'
                    ELSE 'service' END AS scope
                FROM notable n LEFT JOIN claims c USING (alert)
                {spread("source", "n.src_ip")} {spread("target", "n.dst_ip")}
                {spread("service", "n.dst_port::TEXT")}
                WHERE n.suppressed = ''
            )
        );

        -- Small parts rank by when they began, so that few move in and out of the overflow.
        CREATE OR REPLACE TEMP TABLE listed AS
        SELECT slot, part, true AS is_listed FROM (
            SELECT slot, part, bool_or(alert IS NOT NULL) AS alerting, min(entry) AS entry,
                sum(flows) >= {SUSTAINED} AS sustained
            FROM keyed GROUP BY ALL
        ) QUALIFY row_number() OVER (
            PARTITION BY slot ORDER BY alerting DESC, sustained DESC, entry, part
        ) <= if(alerting OR sustained, {2 * MAX_PARTS}, {MAX_PARTS});

        CREATE OR REPLACE TEMP TABLE placed AS
        SELECT * REPLACE (
            if(is_listed, part, hash(kind, site, grouped_name)) AS part,
            if(is_listed, scope, 'overflow') AS scope,
            if(is_listed, who, '') AS who,
            if(is_listed, port, {NO_NUMBER}) AS port
        ) FROM keyed LEFT JOIN listed USING (slot, part)""")


def _summaries(database: Database) -> pl.DataFrame:
    return database.frame("""
        SELECT slot, part, kind, scope, site, grouped_name AS name, who, port,
            sum(flows)::BIGINT AS size, sum(flows * flagged::INT)::BIGINT AS flagged,
            min(first_seen) AS first_seen, max(last_seen) AS last_seen,
            bool_or(close_match) AS close_match,
            list(DISTINCT alert) FILTER (alert IS NOT NULL) AS alerts,
            arg_max(
                {src_ip: src_ip, dst_ip: dst_ip, src_port: src_port, dst_port: dst_port,
                 protocol: protocol, time: first_seen, score: score, threshold: threshold},
                coalesce(score, -first_seen)
            ) AS top
        FROM placed GROUP BY ALL""")


def _parties(database: Database) -> dict[tuple[int, int], dict[str, Parties]]:
    each = " UNION ALL ".join(
        f"""SELECT slot, part, '{name}' AS role, {column}::TEXT AS party, sum(flows)::BIGINT AS n
        FROM placed WHERE {column}::TEXT NOT IN ('{NO_ADDRESS}', '{NO_NUMBER}') GROUP BY ALL"""
        for name, column in _PARTIES.items()
    )
    parties: dict[tuple[int, int], dict[str, Parties]] = defaultdict(dict)
    for slot, part, role, distinct, top in database.run(f"""
        SELECT slot, part, role, count(*), min((-n, party), {TOP_PARTIES})
        FROM ({each}) GROUP BY ALL"""):
        parties[slot, part][role] = Parties({party: -n for n, party in top}, distinct)
    return parties


def _samples(database: Database) -> dict[tuple[int, int], list[SampleFlow]]:
    samples: dict[tuple[int, int], list[SampleFlow]] = defaultdict(list)
    for slot, part, draw, score, threshold, schema, values, *ends in database.run(f"""
        SELECT slot, part, hash(entry, first_seen, src_port, measurements) / 2 ^ 64 AS draw,
            score, threshold, schema, measurements,
            src_ip, dst_ip, src_port, dst_port, protocol, first_seen
        FROM placed WHERE measurements IS NOT NULL
        QUALIFY row_number() OVER (PARTITION BY slot, part ORDER BY draw) <= {SAMPLE_FLOWS}
            OR row_number() OVER (PARTITION BY slot, part ORDER BY score DESC, draw) = 1"""):
        flow = SampleFlow(draw, score, threshold, schema, values, _endpoints(ends), slot)
        samples[slot, part].append(flow)
    return samples


def _endpoints(fields: Sequence[Any]) -> Endpoints:
    known: list[Any] = [None if one in (NO_ADDRESS, NO_NUMBER) else one for one in fields]
    known[-1] = fields[-1]  # Any time is a time.
    return Endpoints(*known)


def _incident(
    key: Key, row: dict[str, Any], parties: dict[str, Parties], alerts: list[Alert]
) -> Incident:
    *ends, score, threshold = row["top"].values()
    names = parties.get("names", Parties()).top
    rules = [RULES[alert.rule] for alert in alerts]
    return Incident(
        id="",
        kind=key.kind,
        scope=key.scope,
        site=key.site,
        # A few flows of a flood may match some other attack, and that does not name it.
        name=next((name for name, flows in names.items() if 2 * flows > row["size"]), None),
        flows=row["flagged"],
        related=row["size"] - row["flagged"],
        first_seen=row["first_seen"],
        last_seen=row["last_seen"],
        top_score=score,
        threshold=threshold,
        close_match=row["close_match"],
        sources=parties.get("sources", Parties()),
        targets=parties.get("targets", Parties()),
        ports=parties.get("ports", Parties()),
        findings=highest(
            (rule.name, alert.finding(rule)) for rule, alert in zip(rules, alerts, strict=True)
        ),
        example=_endpoints(ends),
    )

"""An incident's flows over time, beside the rest of its host's."""

from collections.abc import Sequence
from dataclasses import dataclass

import polars as pl

from flowsieve.detections import SLOW
from flowsieve.history.past import HOUR_SECONDS, HOURS_IN_DAY, Past
from flowsieve.incidents.incident import TOP_PARTIES, Incident

# A week before the incident shows what was usual. A longer incident is shown by its last days.
_HOURS_BEFORE, _HOURS_AFTER, _MOST_HOURS = 7 * HOURS_IN_DAY, 12, 10 * HOURS_IN_DAY
_TRIED = "Hosts and ports tried", "count(DISTINCT (dst_ip, dst_port))"
#: What is drawn for each kind. For the others it is connections.
_MEASURES = {
    "exfiltration": ("Bytes sent", "sum(src_bytes)"),
    "scan": _TRIED,
    "lateral": _TRIED,
    "tunnel": (
        "Queries",
        "sum(if(protocol = 17, greatest(flows, src_packets), flows) * (dst_port = 53)::INT)",
    ),
}
_FAST_FLOWS = {"scan": "brief", "anomaly": "flagged > 0"}


@dataclass(frozen=True)
class Timeline:
    measure: str
    hours: range
    #: By the hour: the incident's share of the measure, and the rest of its host's.
    own: dict[int, int]
    rest: dict[int, int]
    #: The minutes in which the incident's flows ended, counted from 1970.
    minutes: list[int]
    #: For each hour's flows, the first start and the last end.
    spans: list[tuple[float, float]]


def timelines(past: Past, incidents: Sequence[Incident]) -> dict[str, Timeline]:
    """By id, for those that have a host."""
    if not (incidents := [one for one in incidents if one.host is not None]):
        return {}
    shown = {one.id: _hours(past, one) for one in incidents}
    past.select(min(one.start for one in shown.values()), max(one[-1] for one in shown.values()))
    hosts = {"src_ip": list[str | None](), "dst_ip": []}
    for one in incidents:
        hosts[_role(one)].append(one.host)
    wanted = pl.DataFrame(
        {role: [some] for role, some in hosts.items()}, dict.fromkeys(hosts, pl.List(pl.String))
    )
    past.database.register("wanted", wanted)
    each = " OR ".join(f"{role} IN (SELECT unnest({role}) FROM wanted)" for role in hosts)
    past.database.run(f"CREATE OR REPLACE TEMP TABLE of_hosts AS FROM hours WHERE {each}")
    return {one.id: _timeline(past, one, shown[one.id]) for one in incidents}


def _role(incident: Incident) -> str:
    return "src_ip" if incident.main(incident.sources) else "dst_ip"


def _hours(past: Past, incident: Incident) -> range:
    first, last = (int(one // HOUR_SECONDS) for one in (incident.first_seen, incident.last_seen))
    since = max(first - _HOURS_BEFORE, last - _MOST_HOURS)
    held = [hour for hour in past.hours if since <= hour <= last + _HOURS_AFTER]
    return range(max(min([first, *held]), since), max([last, *held]) + 1)


def _timeline(past: Past, incident: Incident, hours: range) -> Timeline:
    parties = {"targets": [list(incident.targets.top)], "ports": [list(incident.ports.top)]}
    given = pl.DataFrame(parties, dict.fromkeys(parties, pl.List(pl.String)))
    past.database.register(
        "given", given.with_columns(at=pl.lit(incident.site), host=pl.lit(incident.host))
    )
    slow = [f"({one.flows})" for one in SLOW.values() if one.kind == incident.kind]
    is_slow = any(one.title for one in incident.findings.values())
    own = [
        f"({' OR '.join(slow)})" if is_slow else _FAST_FLOWS.get(incident.kind, "true"),
        f"last_seen >= {incident.first_seen} AND first_seen <= {incident.last_seen}",
    ]
    if 0 < incident.targets.distinct < TOP_PARTIES:
        own.append("list_contains(targets, dst_ip)")
    if 0 < incident.ports.distinct < TOP_PARTIES:
        own.append("list_contains(ports, dst_port::TEXT)")
    measure, amount = _MEASURES.get(incident.kind, ("Connections", "sum(flows)"))
    rows = past.database.run(f"""
        SELECT {" AND ".join(own)} AS is_own, hour, {amount}, bit_or(active), min(first_seen),
            max(last_seen)
        FROM of_hosts, given WHERE site = given.at AND {_role(incident)} = host
            AND hour >= {hours.start} AND hour < {hours.stop}
        GROUP BY is_own, hour ORDER BY hour""")
    mine = [row[1:] for row in rows if row[0]]
    return Timeline(
        measure,
        hours,
        {hour: n for hour, n, *_ in mine},
        {hour: n for is_own, hour, n, *_ in rows if not is_own},
        [60 * hour + bit for hour, _, bits, *_ in mine for bit in range(60) if bits >> bit & 1],
        [(start, end) for *_, start, end in mine],
    )

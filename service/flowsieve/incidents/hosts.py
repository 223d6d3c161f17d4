"""Hosts ranked by all the evidence against them. Incidents stay apart, and this adds them up."""

from collections import defaultdict
from collections.abc import Iterable

import msgspec

from flowsieve.detections.rule import Kind
from flowsieve.incidents.incident import SEVERITIES, Incident, Severity

#: A page outweighs three other kinds that are only listed.
WEIGHTS: dict[Severity, int] = {"high": 10, "medium": 3, "low": 1}

_INCIDENTS_LISTED = 20


class RankedHost(msgspec.Struct, frozen=True):
    site: str
    address: str
    name: str | None
    #: The sum of its kinds' weights. Much of one kind is a habit, and several kinds are a story.
    score: int
    #: Each kind's highest severity, worst first.
    kinds: dict[Kind, Severity]
    #: The ids of its most pressing incidents, and how many it has in all.
    incidents: list[str]
    total: int


def rank_hosts(incidents: Iterable[Incident]) -> list[RankedHost]:
    """An incident counts against the host that acts or, if there are many, against their target."""
    by_host: dict[tuple[str, str], list[Incident]] = defaultdict(list)
    for one in incidents:
        if one.state != "closed" and one.host is not None:
            by_host[one.site, one.host].append(one)
    hosts = []
    for (site, address), own in by_host.items():
        own.sort(key=lambda one: (-SEVERITIES.index(one.severity), -one.size))
        kinds: dict[Kind, Severity] = {}
        for one in own:
            kinds.setdefault(one.kind, one.severity)
        score, ids = sum(WEIGHTS[one] for one in kinds.values()), [one.id for one in own]
        name = own[0].host_names.get(address)
        hosts.append(
            RankedHost(site, address, name, score, kinds, ids[:_INCIDENTS_LISTED], len(ids))
        )
    return sorted(hosts, key=lambda one: (-one.score, -one.total, one.site, one.address))

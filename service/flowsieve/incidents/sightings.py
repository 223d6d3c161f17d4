"""Reduce a batch's notable flows to a bounded number of groups, ready to join incidents.

Most batches have a handful, and for so few a dataframe query would cost more than scoring did.
"""

from collections import Counter
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from flowsieve.flows import Matrix
from flowsieve.ids import new_id
from flowsieve.incidents.evidence import SIGNALS
from flowsieve.incidents.incident import (
    SAMPLE_FLOWS,
    TOP_PARTIES,
    Endpoints,
    Finding,
    Incident,
    Parties,
    SampleFlow,
    Scope,
)
from flowsieve.incidents.tallies import Keys, mix
from flowsieve.incidents.traits import slots_of

#: This many ports from one source, or sources on one host, are one incident.
SPREAD = 5
#: Without addresses, a port with this many flows is taken to be an event of its own.
OWN_EVENT = 20
#: A batch's least pressing groups past this many are counted in an overflow incident.
MAX_GROUPS = 500

_SCOPES: tuple[Scope, ...] = ("source", "target", "service", "overflow")
_SOURCE, _TARGET, _SERVICE, _OVERFLOW = range(len(_SCOPES))

Numbers = NDArray[np.intp]
Columns = dict[str, list[Any]]


@dataclass
class Sighting:
    slot: int
    incident: Incident
    sample: list[SampleFlow]


def sight(flows: pl.DataFrame, schema_id: str, values: Matrix) -> list[Sighting]:
    """Group `flows`, earliest first. Their `row` column points into `values`."""
    slots, scopes, groups = _grouped(flows)
    draws = np.random.default_rng().random(flows.height)
    # Each group's flows together, and the lowest draws first.
    order = np.argsort(groups + draws)
    columns = flows[order].to_dict(as_series=False) | {"draw": draws[order].tolist()}
    ends = [columns[name] for name in Endpoints.__struct_fields__]
    draw, score, threshold, row = (columns[name] for name in ("draw", "score", "threshold", "row"))
    ranking = [one or 0 for one in score]

    def sampled(at: int) -> SampleFlow:
        packed, endpoints = values[row[at]].tobytes(), Endpoints(*[end[at] for end in ends])
        return SampleFlow(draw[at], score[at], threshold[at], schema_id, packed, endpoints)

    sightings = []
    for start, end in pairwise([0, *np.cumsum(np.bincount(groups)).tolist()]):
        top = ranking.index(max(ranking[start:end]), start)
        drawn = range(start, min(end, start + SAMPLE_FLOWS))
        sample = [sampled(top), *[sampled(at) for at in drawn if at != top]]
        first = order[start]
        incident = _incident(columns, slice(start, end), _SCOPES[scopes[first]], sample[0])
        sightings.append(Sighting(int(slots[first]), incident, sample))
    return sorted(sightings, key=lambda one: (one.slot, -one.incident.size))


def _grouped(flows: pl.DataFrame) -> tuple[Numbers, Numbers, Numbers]:
    """Each flow's slot, scope and group. Groups are numbered from 0, with no gaps."""
    name, source, target, port = (
        flows[column].hash().to_numpy() for column in ("name", "src_ip", "dst_ip", "dst_port")
    )
    slots = slots_of(flows)
    window = mix(name, slots.view(np.uint64))
    by_source, by_target = mix(window, source), mix(window + np.uint64(1), target)
    by_service = mix(by_source, port)
    services = _numbered(by_service)
    converging = _distinct(by_target, mix(by_target, source)) >= SPREAD
    sweeping = _distinct(by_source, by_service) >= SPREAD
    if flows["dst_ip"].has_nulls():
        converging &= flows["dst_ip"].is_not_null().to_numpy()
    if flows["src_ip"].has_nulls():
        small = np.bincount(services)[services] < OWN_EVENT
        sweeping &= flows["src_ip"].is_not_null().to_numpy() | small
    scopes = np.where(sweeping, _SOURCE, np.where(converging, _TARGET, _SERVICE))
    keys = np.choose(scopes, [by_source, by_target, by_service])
    groups = _numbered(keys)
    if groups.max(initial=0) < MAX_GROUPS:
        return slots, scopes, groups
    pressing = (flows["signal"].to_numpy() >= 0, flows["close"].to_numpy())
    order = np.lexsort([np.bincount(groups), *(np.bincount(groups, one) > 0 for one in pressing)])
    spilt = np.isin(groups, order[:-MAX_GROUPS])
    slots[spilt], scopes[spilt], keys[spilt] = np.median(slots), _OVERFLOW, name[spilt]
    return slots, scopes, _numbered(keys)


def _numbered(keys: Keys) -> Numbers:
    return np.unique(keys, return_inverse=True)[1]


def _distinct(groups: Keys, members: Keys) -> Numbers:
    """For each row, how many different members its group has. No member is in two groups."""
    numbers, member_numbers = _numbered(groups), _numbered(members)
    owners = np.empty(member_numbers.max(initial=-1) + 1, np.intp)
    owners[member_numbers] = numbers
    return np.bincount(owners)[numbers]


def _incident(columns: Columns, group: slice, scope: Scope, top: SampleFlow) -> Incident:
    times, flagged = columns["time"][group], sum(columns["flagged"][group])
    return Incident(
        id=new_id(),
        scope=scope,
        name=columns["name"][group.start],
        flows=flagged,
        related=len(times) - flagged,
        first_seen=min(times),
        last_seen=max(times),
        top_score=top.score,
        threshold=top.threshold,
        close_match=any(columns["close"][group]),
        sources=_parties(columns["src_ip"][group]),
        targets=_parties(columns["dst_ip"][group]),
        ports=_parties(columns["dst_port"][group]),
        findings=_findings(columns, group),
    )


def _parties(cells: list[Any]) -> Parties:
    if cells.count(cells[0]) == len(cells):
        return Parties() if cells[0] is None else Parties({str(cells[0]): len(cells)}, 1)
    counts = Counter(cells)
    del counts[None]
    return Parties({str(party): n for party, n in counts.most_common(TOP_PARTIES)}, len(counts))


def _findings(columns: Columns, group: slice) -> dict[str, Finding]:
    """Each signal's highest count."""
    signals, counts = columns["signal"], columns["count"]
    findings = {}
    for index in sorted(set(signals[group]) - {-1}):
        rows = [at for at in range(group.start, group.stop) if signals[at] == index]
        highest = max(rows, key=counts.__getitem__)
        flow = {name: cells[highest] for name, cells in columns.items()}
        findings[SIGNALS[index].kind] = SIGNALS[index].finding(flow)
    return findings

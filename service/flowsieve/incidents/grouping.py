"""Join sightings to the stored incidents, inside one transaction.

A *link* says which incident holds a given source, target or service in a given time slot.
A sighting joins the incident linked from its own slot or a neighbouring one, so flows may
arrive late and in any order.
"""

import copy
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import msgspec

from flowsieve.incidents.incident import SUSTAINED, Incident, SampleFlow, Scope, merge_samples
from flowsieve.incidents.sightings import OWN_EVENT, SPREAD, Sighting
from flowsieve.store import Transaction

INCIDENTS, SAMPLES, LINKS = "incidents", "incident-samples", "incident-links"
#: Past this many new incidents in one slot, small ones are counted in an overflow incident.
MAX_NEW_IN_SLOT = 500

decode_incident = msgspec.json.Decoder(Incident).decode
decode_sample = msgspec.msgpack.Decoder(list[SampleFlow]).decode


class Link(msgspec.Struct, omit_defaults=True):
    incident: str | None = None
    #: Narrower incidents that become one when there are enough of them.
    members: list[str] = []
    opened: int = 0


decode_link = msgspec.json.Decoder(Link).decode


@dataclass
class Change:
    incident: Incident
    sample: list[SampleFlow]
    #: Its severity before, or None if it is new.
    was: str | None


def merged_key(incident_id: str) -> str:
    return f"merged {incident_id}"


def _opened_key(slot: int) -> str:
    return f"opened {slot}"


def _nearby(slot: int, scope: Scope, part: Incident) -> list[str]:
    """The keys of a sighting's links: in its own slot, and then in the two beside it."""
    who: list[str | None] = []
    if scope != "overflow":
        who.append((part.targets if scope == "target" else part.sources).only)
    if scope == "service":
        who.append(part.ports.only)
    # Each is a JSON array that starts with its slot.
    rest = msgspec.json.encode([scope, part.name, *who])[1:].decode()
    return [f"[{slot},{rest}", f"[{slot - 1},{rest}", f"[{slot + 1},{rest}"]


def _key(slot: int, scope: Scope, part: Incident) -> str:
    return _nearby(slot, scope, part)[0]


def _wider(part: Incident) -> Iterator[Scope]:
    """The wide scopes that would hold all of a narrow incident's flows."""
    if part.scope == "service":
        if part.sources.only or part.size < OWN_EVENT:
            yield "source"
        if part.targets.only:
            yield "target"


class Grouping:
    def __init__(self, transaction: Transaction, now: float) -> None:
        self._draft, self._now = transaction, now
        self._changes: dict[str, Change] = {}

    def join(self, sightings: Sequence[Sighting]) -> list[Change]:
        keys = {
            key
            for one in sightings
            for scope in (one.incident.scope, *_wider(one.incident))
            for key in _nearby(one.slot, scope, one.incident)
        }
        self._draft.prefetch(LINKS, keys | {_opened_key(one.slot) for one in sightings})
        linked = {one for link in self._links(keys) for one in (link.incident, *link.members)}
        for table in (INCIDENTS, SAMPLES):
            self._draft.prefetch(table, filter(None, linked))
        for sighting in sightings:
            # The transaction may be tried again with the same sightings.
            part = copy.copy(sighting.incident)
            part.findings = dict(part.findings)
            self._place(sighting.slot, part, sighting.sample)
        return self._save()

    def _save(self) -> list[Change]:
        for change in self._changes.values():
            incident = change.incident
            incident.updated_at = self._now
            # Only open incidents page, and it was acknowledged before there was cause to.
            if incident.severity == "high" != change.was:
                incident.state = "open"
            self._draft.put(INCIDENTS, incident.id, msgspec.json.encode(incident), incident.rank)
            self._draft.put(SAMPLES, incident.id, msgspec.msgpack.encode(change.sample))
        return list(self._changes.values())

    def _place(self, slot: int, part: Incident, sample: list[SampleFlow]) -> None:
        for scope in (part.scope, *_wider(part)):
            links = self._links(_nearby(slot, scope, part))
            if found := self._all_live([link.incident for link in links]):
                self._absorb(found[0], part, sample)
                self._put(_key(slot, scope, part), Link(found[0].incident.id))
                # A late flow can fill the gap between two incidents.
                alike = [
                    c for c in found if (c.incident.scope, c.incident.state) == (scope, "open")
                ]
                if len(alike) > 1:
                    self._unite(slot, scope, part, alike)
                return
        if part.scope != "overflow" and not self._has_room(slot, part):
            part.scope = "overflow"
            self._place(slot, part, sample)
            return
        change = self._changes[part.id] = Change(part, merge_samples(sample), None)
        members = self._members(slot, part.scope, part)
        self._put(_key(slot, part.scope, part), Link(part.id))
        if members:
            self._unite(slot, part.scope, part, [change, *members])
        for scope in list(_wider(part)):
            members = self._members(slot, scope, part)
            if len(members) + 1 >= SPREAD:
                self._unite(slot, scope, part, [change, *members])
                return
            key = _key(slot, scope, part)
            self._put(key, Link(members=[*self._link(key).members[-SPREAD:], part.id]))

    def _has_room(self, slot: int, part: Incident) -> bool:
        key = _opened_key(slot)
        opened = self._link(key).opened
        small = part.size < SUSTAINED and part.severity != "high"
        if opened >= (MAX_NEW_IN_SLOT if small else 2 * MAX_NEW_IN_SLOT):
            return False
        self._put(key, Link(opened=opened + 1))
        return True

    def _members(self, slot: int, scope: Scope, part: Incident) -> list[Change]:
        ids = {one for link in self._links(_nearby(slot, scope, part)) for one in link.members}
        # An analyst who has taken up an incident should not see it vanish into another.
        return [
            change
            for change in self._all_live(sorted(ids))
            if change.incident.state == "open" and scope in _wider(change.incident)
        ]

    def _unite(self, slot: int, scope: Scope, part: Incident, changes: list[Change]) -> None:
        key = _key(slot, scope, part)
        # The stored incident that people are likeliest to have seen keeps its id.
        keeper = max(changes, key=lambda change: (change.was is not None, change.incident.rank))
        keeper.incident.scope = scope
        for change in changes:
            if change is not keeper:
                self._absorb(keeper, change.incident, change.sample)
                merged = (*keeper.incident.merged, change.incident.id)
                keeper.incident.merged = merged[-4 * SPREAD :]
                self._changes.pop(change.incident.id, None)
                self._draft.delete(INCIDENTS, change.incident.id)
                self._draft.delete(SAMPLES, change.incident.id)
                self._put(merged_key(change.incident.id), Link(keeper.incident.id))
        self._put(key, Link(keeper.incident.id))

    def _absorb(self, change: Change, part: Incident, sample: list[SampleFlow]) -> None:
        change.incident.absorb(part)
        change.sample = merge_samples(change.sample + sample)
        self._changes[change.incident.id] = change

    def _all_live(self, ids: Sequence[str | None]) -> list[Change]:
        found = {}
        for incident_id in ids:
            if incident_id not in found and (change := self._live(incident_id)):
                found[change.incident.id] = change
        return list(found.values())

    def _live(self, incident_id: str | None) -> Change | None:
        """The incident that now holds that one's flows, unless it is closed or evicted."""
        while incident_id is not None:
            if incident_id in self._changes:
                return self._changes[incident_id]
            if (stored := self._draft.get(INCIDENTS, incident_id)) is not None:
                incident = decode_incident(stored)
                if incident.state == "closed":
                    return None
                sample = self._draft.get(SAMPLES, incident_id)
                return Change(incident, decode_sample(sample) if sample else [], incident.severity)
            incident_id = self._link(merged_key(incident_id)).incident
        return None

    def _links(self, keys: Iterable[str]) -> list[Link]:
        return [decode_link(stored) for key in keys if (stored := self._draft.get(LINKS, key))]

    def _link(self, key: str) -> Link:
        stored = self._draft.get(LINKS, key)
        return Link() if stored is None else decode_link(stored)

    def _put(self, key: str, link: Link) -> None:
        self._draft.put(LINKS, key, msgspec.json.encode(link), self._now)

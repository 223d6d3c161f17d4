"""Join each window's parts to the stored incidents, inside one transaction.

An incident is the sum of its parts. A part that has grown replaces its earlier self, so doing
the same window twice changes nothing.
"""

import copy
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import get_args

import msgspec
from msgspec.structs import replace

from flowsieve.detections import RULES
from flowsieve.detections.rule import Scope
from flowsieve.detections.slow_detector import Evidence
from flowsieve.flows.addresses import Names
from flowsieve.history.past import HOUR_SECONDS, HOURS_IN_DAY
from flowsieve.history.rollups import HOURS
from flowsieve.history.totals import NO_NUMBER
from flowsieve.history.windows import ByWindow
from flowsieve.ids import new_id
from flowsieve.incidents.episodes import Episodes, attack
from flowsieve.incidents.incident import (
    SEVERITIES,
    Endpoints,
    Incident,
    Parties,
    SampleFlow,
    Severity,
    merge_samples,
)
from flowsieve.incidents.parts import Key, Part, Sorted
from flowsieve.incidents.slow_part import SlowPart, attack_of
from flowsieve.store import Transaction

INCIDENTS, SAMPLES, PARTS = "incidents", "incident-samples", "incident-parts"
MERGED, HITS = "incident-merges", "suppression-hits"

# An incident's older parts are folded into one, so that a long one stays small.
_PARTS_KEPT = 32
_MERGES_LISTED = 20

decode_incident = msgspec.json.Decoder(Incident).decode
decode_sample = msgspec.msgpack.Decoder(list[SampleFlow]).decode


class Placement(msgspec.Struct, array_like=True):
    """Where a part went."""

    key: Key
    incident: str
    #: The part as it last was. None where that is not known.
    part: Incident | None = None
    #: The share of it that is counted elsewhere: in an incident that was closed, or in a fold.
    counted: Incident | None = None


class Placements(msgspec.Struct):
    #: The position after which the window's rows count. See `Windows`.
    start: int = -1
    placed: list[Placement] = []
    suppressed: dict[str, int] = {}


PLACEMENTS = ByWindow("window-placements", Placements)


class _Parts(msgspec.Struct):
    #: The highest severity that the incident has had, so that it pages once.
    peak: Severity | None = None
    #: Whether it was closed because later flows explained its alert, and not by a person.
    withdrawn: bool = False
    folded: Incident | None = None
    #: By slot and start.
    parts: dict[tuple[int, int], Incident] = {}
    slow: SlowPart | None = None


@dataclass
class Change:
    incident: Incident
    #: The highest severity that it had before, or None if it is new.
    was: Severity | None

    @property
    def is_news(self) -> bool:
        return _level(self.incident.severity) > _level(self.was)


@dataclass
class _Open:
    """An incident that is being changed."""

    incident: Incident
    made_of: _Parts
    sample: list[SampleFlow]

    @property
    def is_empty(self) -> bool:
        return not (self.made_of.parts or self.made_of.folded or self.made_of.slow)

    def put(self, at: tuple[int, int], part: Incident | None, sample: list[SampleFlow]) -> None:
        self.made_of.parts.pop(at, None)
        if part is not None:
            self.made_of.parts[at] = part
        self.sample = [flow for flow in self.sample if flow.slot != at[0]] + sample


class Grouping:
    def __init__(self, transaction: Transaction, names: Names, now: float) -> None:
        self._transaction, self._names, self._now = transaction, names, now
        self._episodes = Episodes(transaction, now)
        #: The flows that suppressions have newly kept out.
        self.suppressed = 0
        self._read: dict[str, _Open] = {}
        self._changed: dict[str, _Open] = {}
        self._placed: dict[int, dict[Key, Placement]] = defaultdict(dict)

    def join(self, windows: Mapping[int, Sorted], starts: Mapping[int, int]) -> list[Change]:
        nearby = {slot + step for slot in windows for step in (-1, 0, 1)}
        stored = defaultdict(Placements, PLACEMENTS.read(self._transaction, nearby))
        for slot, record in stored.items():
            afresh = slot in windows and record.start != starts[slot]
            for one in record.placed:
                self._placed[slot][one.key] = Placement(one.key, one.incident) if afresh else one
            if afresh:
                record.suppressed = {}
        grown = [
            (slot, key, part)
            for slot, window in sorted(windows.items())
            for key, part in sorted(window.parts.items())
            if (old := self._placed[slot].get(key)) is None or old.part != part.incident
        ]
        ids = {one.incident for slot, key, _ in grown for one in self._nearby(slot, key)}
        for table in (INCIDENTS, SAMPLES, PARTS):
            self._transaction.prefetch(table, ids)
        heirs = self._withdraw(windows, starts)
        # Those with a finding first, so that an attack's quiet start has an incident to join.
        for slot, key, part in sorted(grown, key=lambda one: not one[2].incident.findings):
            self._place((slot, starts[slot]), key, part)
        for shrunk, slot, heir in heirs:
            self._bequeath(shrunk, None if heir is None else self._placed[slot].get(heir))
        records = {}
        for slot, window in windows.items():
            self._count_hits(window.suppressed, stored[slot].suppressed)
            hits = dict(window.suppressed | Counter(stored[slot].suppressed))  # The higher of each.
            records[slot] = Placements(starts[slot], list(self._placed[slot].values()), hits)
        PLACEMENTS.write(self._transaction, records, self._now)
        self._episodes.trim()
        return list(map(self._save, self._changed.values()))

    def join_slow(self, found: Sequence[Evidence], cleared: Collection[str]) -> list[Change]:
        self._episodes.prefetch(map(attack_of, found))
        for evidence in found:
            # Flagged flows are in the queue already.
            is_listed = 2 * evidence.flagged > sum(evidence.hours.values())
            if evidence.finding.severity == "high" or not is_listed:
                self._place_slow(evidence, cleared)
        self._episodes.trim()
        return list(map(self._save, self._changed.values()))

    def _place_slow(self, evidence: Evidence, cleared: Collection[str]) -> None:
        key, hours = attack_of(evidence), (min(evidence.hours), evidence.alert.hour)
        earlier = [one.incident for one in self._episodes.near(key, *hours)]
        part, homes = SlowPart.of(evidence), self._all_live(earlier)
        if not homes and (closed := next(filter(None, map(self._stored, earlier[::-1])), None)):
            if _stays_closed(closed.incident, evidence, cleared):
                self._episodes.extend(key, closed.incident.id, *hours)
                return
            part = part.after(closed.incident.last_seen)
        home = self._one_home(homes, part.latest)
        home.made_of.slow = part if home.made_of.slow is None else home.made_of.slow + part
        self._episodes.extend(key, home.incident.id, *hours)

    def _one_home(self, homes: list[_Open], part: Incident) -> _Open:
        home, *others = homes or [_Open(replace(part, id=new_id()), _Parts(), [])]
        # A late flow can fill the gap between two incidents.
        for other in others:
            if home.incident.state == other.incident.state == "open":
                home = self._unite(home, other)
        self._read[home.incident.id] = self._changed[home.incident.id] = home
        return home

    def _withdraw(
        self, windows: Mapping[int, Sorted], starts: Mapping[int, int]
    ) -> list[tuple[_Open, int, Key | None]]:
        """Take out the parts whose flows are now in others. Gives each incident, and that other."""
        heirs = []
        for slot, window in windows.items():
            for key, old in list(self._placed[slot].items()):
                if key not in window.parts and old.part is not None:
                    del self._placed[slot][key]
                    if one := self._live(old.incident):
                        one.put((slot, starts[slot]), None, [])
                        self._changed[one.incident.id] = one
                        heir = next((k for k in _holding(old.part) if k in window.parts), None)
                        if heir is None:  # Should its alert come back, so does this incident.
                            self._placed[slot][key] = Placement(key, one.incident.id)
                        heirs.append((one, slot, heir))
        return heirs

    def _nearby(self, slot: int, key: Key) -> Iterator[Placement]:
        return filter(None, (self._placed[slot + step].get(key) for step in (0, -1, 1)))

    def _place(self, at: tuple[int, int], key: Key, part: Part) -> None:
        slot, counted = at[0], None
        if (old := self._placed[slot].get(key)) is not None and old.part is not None:
            home = self._live(old.incident)
            counted = old.counted if home and at in home.made_of.parts else old.part
        share = _since(part.incident, counted)
        ids = [one.incident for one in self._nearby(slot, key)]
        hour, whole = slot // HOURS.slots, _attack_of(key, part.incident)
        ids += [one.incident for one in self._episodes.near(whole, hour, hour)] if whole else []
        homes = self._all_live(ids)
        # The unflagged flows beside an alert are no incident by themselves.
        if not homes and not (share and (share.flows or share.findings)):
            return
        home = self._one_home(homes, part.incident)
        home.put(at, share, part.sample)
        if whole:
            self._episodes.extend(whole, home.incident.id, hour, hour)
        self._placed[slot][key] = Placement(key, home.incident.id, part.incident, counted)

    def _bequeath(self, one: _Open, heir: Placement | None) -> None:
        """An incident that has lost all its flows goes on as the one that has them."""
        emptied = one.is_empty and self._changed.get(one.incident.id) is one
        if emptied and heir is not None and (other := self._live(heir.incident)):
            self._unite(one, other)

    def _unite(self, one: _Open, other: _Open) -> _Open:
        # The one that people are likeliest to have seen keeps its id and its state.
        gone, kept = sorted(
            (one, other),
            key=lambda o: (o.made_of.peak == "high", bool(o.made_of.peak), o.incident.rank),
        )
        for at, part in gone.made_of.parts.items():
            kept.made_of.parts[at] = _sum(filter(None, (kept.made_of.parts.get(at), part)))
        if gone.made_of.folded is not None:
            kept.made_of.folded = _sum(filter(None, (kept.made_of.folded, gone.made_of.folded)))
        if (slow := gone.made_of.slow) is not None:
            kept.made_of.slow = slow if kept.made_of.slow is None else kept.made_of.slow + slow
        kept.sample += gone.sample
        if gone.made_of.peak is not None:
            kept.made_of.peak = max(kept.made_of.peak or "low", gone.made_of.peak, key=_level)
            merged = (*kept.incident.merged, *gone.incident.merged, gone.incident.id)
            kept.incident.merged = merged[-_MERGES_LISTED:]
        self._changed.pop(gone.incident.id, None)
        self._read.pop(gone.incident.id, None)
        for table in (INCIDENTS, SAMPLES, PARTS):
            self._transaction.delete(table, gone.incident.id)
        self._transaction.put(MERGED, gone.incident.id, kept.incident.id.encode(), self._now)
        self._changed[kept.incident.id] = kept
        return kept

    def _save(self, one: _Open) -> Change:
        made_of, was, before = one.made_of, one.made_of.peak, one.incident
        for at in sorted(made_of.parts)[:-_PARTS_KEPT]:
            made_of.folded = _sum(filter(None, (made_of.folded, made_of.parts.pop(at))))
        if one.is_empty:  # Later flows explained its alert, and none of its own was flagged.
            incident = replace(before, findings={}, state="closed")
        else:
            parts = [
                *filter(None, [made_of.folded]),
                *map(made_of.parts.__getitem__, sorted(made_of.parts)),
            ]
            slow = made_of.slow
            incident = _sum(parts) if slow is None else slow.over(_sum(parts) if parts else None)
            incident = replace(incident, id=before.id, state=before.state, merged=before.merged)
        incident.updated_at = self._now
        incident.host_names = self._names.of((*incident.sources.top, *incident.targets.top))
        if made_of.withdrawn and not one.is_empty:
            incident.state = "open"
        made_of.withdrawn = one.is_empty
        # Only open incidents page, and it was acknowledged before there was cause to.
        if incident.severity == "high" != was:
            incident.state = "open"
        made_of.peak = max(was or "low", incident.severity, key=_level)
        put = self._transaction.put
        put(INCIDENTS, incident.id, msgspec.json.encode(incident), incident.rank)
        put(SAMPLES, incident.id, msgspec.msgpack.encode(merge_samples(one.sample)))
        put(PARTS, incident.id, msgspec.msgpack.encode(made_of))
        return Change(incident, was)

    def _count_hits(self, hits: Mapping[str, int], earlier: Mapping[str, int]) -> None:
        for rule, flows in hits.items():
            if (more := flows - earlier.get(rule, 0)) > 0:
                self.suppressed += more
                total = int(self._transaction.get(HITS, rule) or 0) + more
                self._transaction.put(HITS, rule, b"%d" % total, self._now)

    def _all_live(self, ids: Iterable[str]) -> list[_Open]:
        return list({one.incident.id: one for one in filter(None, map(self._live, ids))}.values())

    def _live(self, incident_id: str) -> _Open | None:
        one = self._stored(incident_id)
        is_live = one is not None and (one.incident.state != "closed" or one.made_of.withdrawn)
        return one if is_live else None

    def _stored(self, incident_id: str) -> _Open | None:
        """The incident that now holds that one's flows, unless it has been evicted."""
        get = self._transaction.get
        while incident_id not in self._read:
            if (stored := get(INCIDENTS, incident_id)) is not None:
                incident, parts = decode_incident(stored), get(PARTS, incident_id)
                made_of = _Parts(incident.severity, folded=incident)
                made_of = msgspec.msgpack.decode(parts, type=_Parts) if parts else made_of
                sample = get(SAMPLES, incident_id)
                one = _Open(incident, made_of, decode_sample(sample) if sample else [])
                self._read[incident_id] = one
            elif (successor := get(MERGED, incident_id)) is not None:
                incident_id = successor.decode()
            else:
                return None
        return self._read[incident_id]


def _attack_of(key: Key, part: Incident) -> str | None:
    """None for a part that joins only those of the windows beside it."""
    if not part.findings or key.kind == "anomaly" or key.scope == "overflow":
        return None
    if key.scope == "target":
        return attack(key.kind, key.site, part.main(part.sources), key.who)
    return attack(key.kind, key.site, key.who, *[key.port] * (key.scope == "service"))


def _stays_closed(closed: Incident, evidence: Evidence, cleared: Collection[str]) -> bool:
    """A slow alert rests on a day's flows, so it takes a day for it to say anything new."""
    severity = evidence.finding.severity
    if closed.id in cleared or severity != "high":
        return True
    is_soon = evidence.alert.hour < closed.last_seen // HOUR_SECONDS + HOURS_IN_DAY
    return is_soon and closed.severity == "high"


def _level(severity: Severity | None) -> int:
    return -1 if severity is None else SEVERITIES.index(severity)


def _sum(parts: Iterable[Incident]) -> Incident:
    first, *rest = parts
    whole = copy.copy(first)
    for part in rest:
        whole.absorb(part)
    return whole


def _since(part: Incident, earlier: Incident | None) -> Incident | None:
    """What a part has gained, if anything."""
    if earlier is None:
        return part

    def gained(now: Parties, then: Parties) -> Parties:
        top = dict((Counter(now.top) - Counter(then.top)).most_common())
        return Parties(top, max(len(top), now.distinct - then.distinct))

    flows, related = max(part.flows - earlier.flows, 0), max(part.related - earlier.related, 0)
    if not flows + related:
        return None
    return replace(
        part,
        first_seen=max(part.first_seen, min(earlier.last_seen, part.last_seen)),
        flows=flows,
        related=related,
        sources=gained(part.sources, earlier.sources),
        targets=gained(part.targets, earlier.targets),
        ports=gained(part.ports, earlier.ports),
    )


def _holding(part: Incident) -> Iterator[Key]:
    """The keys of the parts that could have taken this one's flows, likeliest first."""
    flow = part.example or Endpoints(None, None, None, None, None, 0)
    port = NO_NUMBER if flow.dst_port is None else flow.dst_port
    shapes = {
        "source": (flow.src_ip or "", NO_NUMBER),
        "target": (flow.dst_ip or "", NO_NUMBER),
        "service": (flow.src_ip or "", port),
        "overflow": ("", NO_NUMBER),
    }
    for kind in dict.fromkeys(rule.kind for rule in RULES.values()):
        name = part.name if kind == "anomaly" and part.name else ""
        for scope in get_args(Scope):
            yield Key(kind, scope, part.site, name, *shapes[scope])

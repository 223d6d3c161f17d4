"""The stored incidents: recording, listing, and changing their state."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import msgspec
import numpy as np

from flowsieve.errors import NotFound
from flowsieve.flows import Schema
from flowsieve.incidents.grouping import (
    INCIDENTS,
    LINKS,
    SAMPLES,
    Change,
    Grouping,
    decode_incident,
    decode_link,
    decode_sample,
    merged_key,
)
from flowsieve.incidents.incident import (
    SEVERITIES,
    STATES,
    Incident,
    SampleFlow,
    Severity,
    State,
    ranks_of,
)
from flowsieve.incidents.sightings import Sighting
from flowsieve.store import Store, Transaction

MAX_INCIDENTS = 100_000
#: How many batch ids are remembered, so that a resent batch counts once.
MAX_BATCH_IDS = 100_000
_MAX_LINKS = 50_000
_MAX_SCHEMAS = 1_000
_BATCHES, _SCHEMAS, _HITS = "batches", "schemas", "suppression-hits"
_SCAN = 5_000


@dataclass
class Report:
    """What one batch adds to the incidents. It is recorded once, however often it is sent."""

    batch_id: str
    sightings: list[Sighting]
    suppressed: dict[str, int] = field(default_factory=dict)
    schemas: dict[str, Schema] = field(default_factory=dict)


class IncidentRepository:
    def __init__(self, store: Store, capacity: int = MAX_INCIDENTS) -> None:
        self._store, self._capacity = store, capacity
        self.evicted = 0

    def record(self, reports: Sequence[Report], now: float) -> list[Change]:
        def plan(transaction: Transaction) -> tuple[list[Change], int]:
            sightings, hits = [], Counter[str]()
            transaction.prefetch(_BATCHES, (report.batch_id for report in reports))
            for report in reports:
                if transaction.get(_BATCHES, report.batch_id) is not None:
                    continue
                transaction.put(_BATCHES, report.batch_id, b"", now)
                sightings += report.sightings
                hits.update(report.suppressed)
                for schema_id, schema in report.schemas.items():
                    if transaction.get(_SCHEMAS, schema_id) is None:
                        transaction.put(_SCHEMAS, schema_id, msgspec.json.encode(schema), now)
                        transaction.trim(_SCHEMAS, _MAX_SCHEMAS)
            changes = Grouping(transaction, now).join(sightings)
            for rule, count in hits.items():
                transaction.put(
                    _HITS, rule, b"%d" % (int(transaction.get(_HITS, rule) or 0) + count), now
                )
            evicted = []
            if any(change.was is None for change in changes):
                evicted = transaction.trim(INCIDENTS, self._capacity)
            for incident_id in evicted:
                transaction.delete(SAMPLES, incident_id)
            transaction.trim(LINKS, _MAX_LINKS)
            transaction.trim(_BATCHES, MAX_BATCH_IDS)
            return changes, len(evicted)

        changes, evicted = self._store.transact(INCIDENTS, plan)
        self.evicted += evicted
        return changes

    def counts(self) -> dict[State, dict[Severity, int]]:
        return {
            state: {one: self._store.count(INCIDENTS, ranks_of(state, one)) for one in SEVERITIES}
            for state in STATES
        }

    def search(
        self,
        state: State | None = None,
        severity: Severity | None = None,
        text: str = "",
        offset: int = 0,
        limit: int = 100,
    ) -> tuple[list[Incident], int]:
        """One page, most pressing first, and how many there are in all."""
        states: list[State] = [state] if state else ["open", "acknowledged", "closed"]
        severities = [severity] if severity else SEVERITIES[::-1]
        bands = [ranks_of(one, level) for one in states for level in severities]
        if text:
            found = [one for band in bands for one in self._matching(band, text.lower())]
            return list(map(decode_incident, found[offset : offset + limit])), len(found)
        page: list[Incident] = []
        total = 0
        for band in bands:
            count = self._store.count(INCIDENTS, band)
            if len(page) < limit and offset < total + count:
                skip, wanted = max(offset - total, 0), limit - len(page)
                records = self._store.page(INCIDENTS, band, skip, wanted, descending=True)
                page += [decode_incident(record.value) for record in records]
            total += count
        return page, total

    def _matching(self, band: tuple[float, float], text: str) -> Iterator[bytes]:
        # Most records can be passed over without being decoded.
        hint = msgspec.json.encode(text)[1:-1] if text.isascii() else b""
        for offset in range(0, self._store.count(INCIDENTS, band), _SCAN):
            for record in self._store.page(INCIDENTS, band, offset, _SCAN, descending=True):
                if hint in record.value.lower():
                    one = decode_incident(record.value)
                    parties = (*one.sources.top, *one.targets.top, one.name or "")
                    if text in one.ports.top or any(text in party.lower() for party in parties):
                        yield record.value

    def get(self, incident_id: str) -> Incident:
        return _find(Transaction(self._store), incident_id)

    def sample(self, incident: Incident) -> list[tuple[SampleFlow, dict[str, Any]]]:
        """The sampled flows, each with the flow object that a verdict would take."""
        transaction = Transaction(self._store)
        stored = transaction.get(SAMPLES, incident.id)
        flows = []
        for flow in decode_sample(stored) if stored else []:
            if (encoded := transaction.get(_SCHEMAS, flow.schema)) is not None:
                schema = msgspec.json.decode(encoded, type=Schema)
                named = schema.named(np.frombuffer(flow.values, np.float32))
                endpoints = msgspec.structs.asdict(flow.endpoints)
                endpoints["timestamp"] = endpoints.pop("time")
                flows.append((flow, endpoints | named))
        return flows

    def set_state(self, incident_id: str, state: State) -> Incident:
        def plan(transaction: Transaction) -> Incident:
            incident = _find(transaction, incident_id)
            incident.state = state
            transaction.put(INCIDENTS, incident.id, msgspec.json.encode(incident), incident.rank)
            return incident

        return self._store.transact(INCIDENTS, plan)

    def suppression_hits(self, ids: Sequence[str]) -> list[int]:
        return [int(count or 0) for count in self._store.read(_HITS, ids)]

    def forget_hits(self, suppression_id: str) -> None:
        self._store.transact(
            INCIDENTS, lambda transaction: transaction.delete(_HITS, suppression_id)
        )


def _find(transaction: Transaction, incident_id: str) -> Incident:
    """Follows merges, so that a link in an alert or a ticket keeps working."""
    while (stored := transaction.get(INCIDENTS, incident_id)) is None:
        link = transaction.get(LINKS, merged_key(incident_id))
        if link is None:
            raise NotFound("No incident has that id.")
        incident_id = decode_link(link).incident or ""
    return decode_incident(stored)

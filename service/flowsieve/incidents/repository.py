"""The stored incidents: recording, listing, and changing their state."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from typing import Any

import msgspec
import numpy as np

from flowsieve.detections.slow_detector import Evidence
from flowsieve.errors import NotFound
from flowsieve.flows import Schema
from flowsieve.flows.addresses import Names, canonical_address
from flowsieve.history.stream import SCHEMAS, remember_schema
from flowsieve.incidents.grouping import (
    HITS,
    INCIDENTS,
    MERGED,
    PARTS,
    SAMPLES,
    Change,
    Grouping,
    decode_incident,
    decode_sample,
)
from flowsieve.incidents.incident import (
    SEVERITIES,
    STATES,
    Incident,
    SampleFlow,
    Severity,
    State,
    merge_samples,
    ranks_of,
)
from flowsieve.incidents.parts import Sorted
from flowsieve.store import Store, Transaction

MAX_INCIDENTS = 100_000
_MAX_MERGES = 50_000
_SCAN = 5_000


class IncidentRepository:
    def __init__(
        self, store: Store, capacity: int = MAX_INCIDENTS, names: Names | None = None
    ) -> None:
        self._store, self._capacity, self._names = store, capacity, names or Names()
        #: Incidents that this process evicted, and flows that it kept out of them.
        self.evicted = self.suppressed = 0

    def join(
        self,
        windows: Mapping[int, Sorted],
        starts: Mapping[int, int],
        now: float,
        first: Callable[[Transaction], None],
    ) -> list[Change]:
        """Do `first`, and join the windows' parts."""

        def join(transaction: Transaction, grouping: Grouping) -> list[Change]:
            first(transaction)
            return grouping.join(windows, starts)

        return self._group(join, now)

    def join_slow(
        self, found: Sequence[Evidence], cleared: Collection[str], now: float
    ) -> list[Change]:
        return self._group(lambda _, grouping: grouping.join_slow(found, cleared), now)

    def _group(
        self, join: Callable[[Transaction, Grouping], list[Change]], now: float
    ) -> list[Change]:
        """Make the changes, and evict what they leave no room for."""

        def plan(transaction: Transaction) -> tuple[list[Change], int, int]:
            grouping = Grouping(transaction, self._names, now)
            changes, evicted = join(transaction, grouping), []
            if any(change.was is None for change in changes):
                evicted = transaction.trim(INCIDENTS, self._capacity)
            for incident_id in evicted:
                transaction.delete(SAMPLES, incident_id)
                transaction.delete(PARTS, incident_id)
            if transaction.changes.get(MERGED):
                transaction.trim(MERGED, _MAX_MERGES)
            return changes, len(evicted), grouping.suppressed

        changes, evicted, suppressed = self._store.transact(INCIDENTS, plan)
        self.suppressed += suppressed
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
            text = text if text.isdecimal() else canonical_address(text)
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
                    parties = (
                        *one.sources.top,
                        *one.targets.top,
                        *one.host_names.values(),
                        one.name or "",
                    )
                    if text in one.ports.top or any(text in party.lower() for party in parties):
                        yield record.value

    def get(self, incident_id: str) -> Incident:
        return _find(Transaction(self._store), incident_id)

    def sample(self, incident: Incident) -> list[tuple[SampleFlow, Schema, dict[str, Any]]]:
        """The sampled flows, each with the flow object that a verdict would take.

        A verdict is on one source's flows, so these are all from that of the top-scoring flow.
        """
        transaction = Transaction(self._store)
        stored = transaction.get(SAMPLES, incident.id)
        flows: list[tuple[SampleFlow, Schema, dict[str, Any]]] = []
        for flow in decode_sample(stored) if stored else []:
            schema = transaction.load(SCHEMAS, flow.schema, Schema)
            if schema is not None and (not flows or schema.source == flows[0][1].source):
                named = schema.named(np.frombuffer(flow.values, np.float32))
                endpoints = msgspec.structs.asdict(flow.endpoints)
                endpoints["timestamp"] = endpoints.pop("time")
                flows.append((flow, schema, endpoints | named))
        return flows

    def add_to_sample(
        self, incident: Incident, schema: Schema, flows: list[SampleFlow], now: float
    ) -> None:
        def plan(transaction: Transaction) -> None:
            if (stored := transaction.get(SAMPLES, incident.id)) is not None:
                remember_schema(transaction, schema, now)
                sample = {(one.endpoints, one.values): one for one in flows + decode_sample(stored)}
                merged = merge_samples(list(sample.values()))
                transaction.put(SAMPLES, incident.id, msgspec.msgpack.encode(merged))

        self._store.transact(INCIDENTS, plan)

    def set_state(self, incident_id: str, state: State) -> Incident:
        def plan(transaction: Transaction) -> Incident:
            incident = _find(transaction, incident_id)
            incident.state = state
            transaction.put(INCIDENTS, incident.id, msgspec.json.encode(incident), incident.rank)
            return incident

        return self._store.transact(INCIDENTS, plan)

    def suppression_hits(self, ids: Sequence[str]) -> list[int]:
        return [int(count or 0) for count in self._store.read(HITS, ids)]

    def forget_hits(self, suppression_id: str) -> None:
        self._store.transact(
            INCIDENTS, lambda transaction: transaction.delete(HITS, suppression_id)
        )


def _find(transaction: Transaction, incident_id: str) -> Incident:
    """Follows merges, so that a link in an alert or a ticket keeps working."""
    while (stored := transaction.get(INCIDENTS, incident_id)) is None:
        if (successor := transaction.get(MERGED, incident_id)) is None:
            raise NotFound("No incident has that id.")
        incident_id = successor.decode()
    return decode_incident(stored)

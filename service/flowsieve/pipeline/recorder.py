"""Write reports to the incident book, holding a bounded number while the store is away."""

import logging
import threading
from collections import Counter, deque

from flowsieve.incidents.incident import SEVERITIES, STATES, Incident
from flowsieve.incidents.repository import IncidentRepository, Report
from flowsieve.server.eve import EveWriter

#: Sampled flows are most of a report's memory, so they are what is bounded.
MAX_WAITING_SAMPLES = 60_000
#: How many of the worst open incidents get an alert of their own.
MAX_PAGED = 10
# Short transactions, so that one busy replica cannot keep the others out.
_SIGHTINGS_AT_ONCE = 1_000

log = logging.getLogger(__name__)


def _weight(report: Report) -> int:
    return 1 + sum(len(sighting.sample) for sighting in report.sightings)


class Recorder:
    def __init__(self, book: IncidentRepository, eve: EveWriter | None) -> None:
        self._book, self._eve = book, eve
        self._waiting: deque[Report] = deque()
        self._writing = threading.Lock()
        # The first changes under the service's digest lock, and the second under `_writing`.
        self._added = self._written = 0
        #: Incidents that this process opened or raised to each severity.
        self.raised: Counter[str] = Counter(dict.fromkeys(SEVERITIES, 0))
        #: A source that waits for each write bounds the queue itself, and turns this off.
        self.may_drop = True
        self.dropped_flows = self.dropped_events = self.suppressed_flows = 0
        #: As last read from the store.
        self.counts = {state: dict.fromkeys(SEVERITIES, 0) for state in STATES}
        self.severe: list[Incident] = []

    def add(self, reports: list[Report]) -> None:
        for report in reports:
            if self.may_drop and self._added - self._written >= MAX_WAITING_SAMPLES:
                self.dropped_flows += sum(one.incident.flows for one in report.sightings)
            else:
                self._added += _weight(report)
                self.suppressed_flows += sum(report.suppressed.values())
                self._waiting.append(report)

    def write(self, now: float) -> None:
        """Record all that is waiting. On failure it stays, and trying again counts it once."""
        with self._writing:
            remaining = list(self._waiting)
            while remaining:
                taken = sightings = 0
                while taken < len(remaining) and sightings < _SIGHTINGS_AT_ONCE:
                    sightings += 1 + len(remaining[taken].sightings)
                    taken += 1
                changes = self._book.record(remaining[:taken], now)
                del remaining[:taken]
                self._written += sum(_weight(self._waiting.popleft()) for _ in range(taken))
                news = [change for change in changes if change.was != change.incident.severity]
                self.raised.update(change.incident.severity for change in news)
                for incident in (change.incident for change in news):
                    if incident.severity == "high":
                        log.warning("Severe incident %s: %s", incident.id, incident.title)
                try:
                    if self._eve is not None and news:
                        self._eve.write(news)
                except OSError as error:
                    if not self.dropped_events:
                        log.error("EVE events cannot be written: %s", error)
                    self.dropped_events += len(news)

    def summarise(self) -> None:
        self.counts = self._book.counts()
        self.severe = self._book.search("open", "high", limit=MAX_PAGED)[0]

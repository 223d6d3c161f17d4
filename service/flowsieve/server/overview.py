"""What the store last said of the whole deployment, so that a scrape never waits for it."""

from dataclasses import dataclass, field
from datetime import UTC, datetime

from flowsieve.history.rollups import DAYS_KEPT
from flowsieve.history.stream import Progress, TotalsStream
from flowsieve.incidents.incident import SEVERITIES, STATES, Incident, Severity, State
from flowsieve.incidents.repository import IncidentRepository
from flowsieve.server.replicas import Replicas

#: How many of the worst open incidents get an alert of their own.
MAX_PAGED = 10
_BEHIND_SECONDS = 60


@dataclass(frozen=True)
class Overview:
    counts: dict[State, dict[Severity, int]] = field(
        default_factory=lambda: {state: dict.fromkeys(SEVERITIES, 0) for state in STATES}
    )
    severe: list[Incident] = field(default_factory=list)
    progress: Progress = field(default_factory=Progress)
    #: How long the oldest totals that the detections have not finished have waited.
    delay: float = 0.0
    notices: list[str] = field(default_factory=list)

    @staticmethod
    def read(
        incidents: IncidentRepository, stream: TotalsStream, replicas: Replicas, now: float
    ) -> "Overview":
        progress, delay = stream.progress() or Progress(), now - (stream.oldest_unread() or now)
        notices = [replicas.elsewhere(now)]
        if progress.missing_before / 1000 > now - DAYS_KEPT * 86_400:
            moment = datetime.fromtimestamp(progress.missing_before / 1000, UTC)
            notices.append(
                f"The history lacks some of what arrived before {moment:%Y-%m-%d %H:%M} UTC: it is "
                "in another process's --data folder, or could not be written. Baselines and "
                "incidents are whole."
            )
        if progress.problem:
            notices.append(f"The detections have a fault: {progress.problem.rstrip('.')}.")
        if delay >= _BEHIND_SECONDS:
            notices.append(f"The detections are {delay:,.0f} seconds behind the flows.")
        severe = incidents.search("open", "high", limit=MAX_PAGED)[0]
        return Overview(
            incidents.counts(), severe, progress, max(delay, 0), list(filter(None, notices))
        )

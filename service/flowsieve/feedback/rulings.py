"""What analysts' verdicts on incidents mean for the detections that need no model."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass

from flowsieve.errors import NotFound
from flowsieve.feedback.verdicts import Verdict
from flowsieve.incidents.repository import IncidentRepository


@dataclass(frozen=True)
class Rulings:
    #: The kind, site and host of each confirmed attack. Repeating it does not make it routine.
    confirmed: frozenset[tuple[str, str, str]] = frozenset()
    #: The incidents that were called benign. Once closed, they stay so while they run on.
    cleared: frozenset[str] = frozenset()

    @staticmethod
    def of(verdicts: Iterable[Verdict], incidents: IncidentRepository) -> "Rulings":
        confirmed, cleared = set(), set()
        for said, incident_id in {(one.verdict, one.incident) for one in verdicts if one.incident}:
            with suppress(NotFound):
                incident = incidents.get(incident_id)
                if said == "benign":
                    cleared.add(incident.id)
                elif incident.host is not None:
                    confirmed.add((incident.kind, incident.site, incident.host))
        return Rulings(frozenset(confirmed), frozenset(cleared))

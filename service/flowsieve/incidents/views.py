"""An incident as the API, the CSV and `hunt` give it."""

from datetime import UTC, datetime
from typing import Any

import msgspec

from flowsieve.incidents.incident import Incident


def moment(seconds: float) -> datetime:
    return datetime.fromtimestamp(seconds, UTC)


def incident_view(incident: Incident) -> dict[str, Any]:
    port, fields = incident.main(incident.ports), msgspec.structs.asdict(incident)
    del fields["example"]
    return fields | {
        "title": incident.title,
        "severity": incident.severity,
        "technique": incident.technique,
        "src_ip": incident.main(incident.sources),
        "dst_ip": incident.main(incident.targets),
        "dst_port": None if port is None else int(port),
        "first_seen": moment(incident.first_seen),
        "last_seen": moment(incident.last_seen),
        "updated_at": moment(incident.updated_at),
    }

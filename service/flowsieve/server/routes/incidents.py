"""Routes for incidents."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Annotated, Any

import msgspec
import polars as pl
from fastapi import APIRouter, Query, Response
from pydantic import BaseModel

from flowsieve.errors import FlowsieveError
from flowsieve.incidents.incident import Incident, Severity, State
from flowsieve.incidents.repository import MAX_INCIDENTS
from flowsieve.model.explain import Explanation, explain
from flowsieve.pipeline.service import Service
from flowsieve.server.replies import TheService, moment, reply
from flowsieve.server.routes.verdicts import verdict_view
from flowsieve.spreadsheet import defused

MAX_PAGE = 1_000
MAX_EXPORTED = 10_000
_CSV_COLUMNS = (
    "id", "title", "state", "severity", "name", "src_ip", "dst_ip", "dst_port", "flows", "related",
    "first_seen", "last_seen", "top_score",
)  # fmt: skip

router = APIRouter(tags=["incidents"])
Search = Annotated[str, Query(max_length=200, description="Part of an address or name, or a port.")]


class StateChange(BaseModel):
    state: State


def incident_view(incident: Incident) -> dict[str, Any]:
    port = incident.main(incident.ports)
    return msgspec.structs.asdict(incident) | {
        "title": incident.title,
        "severity": incident.severity,
        "src_ip": incident.main(incident.sources),
        "dst_ip": incident.main(incident.targets),
        "dst_port": None if port is None else int(port),
        "first_seen": moment(incident.first_seen),
        "last_seen": moment(incident.last_seen),
        "updated_at": moment(incident.updated_at),
    }


@router.get("/incidents")
def list_incidents(
    service: TheService,
    state: State | None = None,
    severity: Severity | None = None,
    q: Search = "",
    offset: Annotated[int, Query(ge=0, le=10 * MAX_INCIDENTS)] = 0,
    limit: Annotated[int, Query(ge=1)] = 100,
) -> Response:
    """A page of at most 1,000 incidents, most pressing first. `next_offset` is null on the last."""
    service.settle_if_possible()
    page, total = service.incidents.search(state, severity, q.strip(), offset, min(limit, MAX_PAGE))
    following = offset + len(page) if page and offset + len(page) < total else None
    views = list(map(incident_view, page))
    return reply({"incidents": views, "total": total, "next_offset": following})


@router.get("/incidents.csv", response_class=Response)
def export_incidents(
    service: TheService,
    state: State | None = None,
    severity: Severity | None = None,
    q: Search = "",
) -> Response:
    """The 10,000 most pressing incidents that pass the filters, for a spreadsheet."""
    service.settle_if_possible()
    page, _ = service.incidents.search(state, severity, q.strip(), 0, MAX_EXPORTED)
    views = list(map(incident_view, page))
    table = pl.DataFrame({name: [view[name] for view in views] for name in _CSV_COLUMNS})
    headers = {"Content-Disposition": 'attachment; filename="incidents.csv"'}
    return Response(defused(table).write_csv(), headers=headers, media_type="text/csv")


@router.get("/incidents/{incident_id}")
def get_incident(service: TheService, incident_id: str) -> Response:
    """An incident with its sampled flows, the top-scoring one first, and its verdicts."""
    incident = service.incidents.get(incident_id)
    sample = service.incidents.sample(incident)
    explanations = _explain(service, [flow for _, flow in sample])
    flows = [
        {"score": one.score, "threshold": one.threshold, "flow": flow, "explanation": explanation}
        for (one, flow), explanation in zip(sample, explanations, strict=True)
    ]
    ids = (incident.id, *incident.merged)
    given = [verdict for verdict in service.verdicts.entries if verdict.incident in ids]
    verdicts = [verdict_view(service, verdict) for verdict in given]
    return reply(incident_view(incident) | {"sample": flows, "verdicts": verdicts})


@router.patch("/incidents/{incident_id}")
def change_incident(service: TheService, incident_id: str, change: StateChange) -> Response:
    """Acknowledge, close or reopen. Flows that come after closing open a new incident."""
    return reply(incident_view(service.incidents.set_state(incident_id, change.state)))


def _explain(service: Service, flows: list[dict[str, Any]]) -> Sequence[Explanation | None]:
    """By the running model, which may not be the one that flagged them."""
    with suppress(FlowsieveError):
        detector, _, read = service.read(msgspec.json.encode(flows), "json")
        if detector is not None and not read.errors:
            return explain(detector.bank, read.values, detector.threshold)
    return [None] * len(flows)

"""Routes for incidents."""

import time
from collections.abc import Sequence
from contextlib import suppress
from typing import Annotated, Any

import polars as pl
from fastapi import APIRouter, Query, Response
from pydantic import BaseModel

from flowsieve.engine import Engine
from flowsieve.errors import FlowsieveError, StoreUnavailable
from flowsieve.feedback.giving import read_objects
from flowsieve.incidents.hosts import rank_hosts
from flowsieve.incidents.incident import Severity, State
from flowsieve.incidents.repository import MAX_INCIDENTS
from flowsieve.incidents.views import incident_view
from flowsieve.model.explain import Explanation, explain
from flowsieve.server.dependencies import Settled, TheEngine, TheNode
from flowsieve.server.replies import reply
from flowsieve.server.routes.verdicts import verdict_view
from flowsieve.spreadsheet import defused

MAX_PAGE = 1_000
MAX_EXPORTED = 10_000
_RANKED = 2_000
_CSV_COLUMNS = (
    "id", "title", "state", "severity", "name", "src_ip", "dst_ip", "dst_port", "flows", "related",
    "first_seen", "last_seen", "top_score", "kind", "site",
)  # fmt: skip

router = APIRouter(tags=["incidents"])
Search = Annotated[str, Query(max_length=200, description="Part of an address or name, or a port.")]


class StateChange(BaseModel):
    state: State


@router.get("/incidents")
def list_incidents(
    engine: Settled,
    state: State | None = None,
    severity: Severity | None = None,
    q: Search = "",
    offset: Annotated[int, Query(ge=0, le=10 * MAX_INCIDENTS)] = 0,
    limit: Annotated[int, Query(ge=1)] = 100,
) -> Response:
    """A page of at most 1,000 incidents, most pressing first. `next_offset` is null on the last."""
    page, total = engine.incidents.search(state, severity, q.strip(), offset, min(limit, MAX_PAGE))
    following = offset + len(page) if page and offset + len(page) < total else None
    views = list(map(incident_view, page))
    return reply({"incidents": views, "total": total, "next_offset": following})


@router.get("/hosts")
def list_hosts(engine: Settled, limit: Annotated[int, Query(ge=1, le=MAX_PAGE)] = 100) -> Response:
    """Hosts by their combined evidence, from the most pressing incidents that are not closed."""
    states: tuple[State, ...] = ("open", "acknowledged")
    pages = (engine.incidents.search(state, limit=_RANKED)[0] for state in states)
    hosts = rank_hosts(one for page in pages for one in page)
    return reply({"hosts": hosts[:limit], "total": len(hosts)})


@router.get("/incidents.csv", response_class=Response)
def export_incidents(
    engine: Settled,
    state: State | None = None,
    severity: Severity | None = None,
    q: Search = "",
) -> Response:
    """The 10,000 most pressing incidents that pass the filters, for a spreadsheet."""
    page, _ = engine.incidents.search(state, severity, q.strip(), 0, MAX_EXPORTED)
    views = list(map(incident_view, page))
    table = pl.DataFrame({name: [view[name] for view in views] for name in _CSV_COLUMNS})
    headers = {"Content-Disposition": 'attachment; filename="incidents.csv"'}
    return Response(defused(table).write_csv(), headers=headers, media_type="text/csv")


@router.get("/incidents/{incident_id}")
def get_incident(node: TheNode, engine: TheEngine, incident_id: str) -> Response:
    """An incident with its sampled flows, the top-scoring one first, and its verdicts."""
    incident = engine.incidents.get(incident_id)
    with suppress(StoreUnavailable):  # A store that is full can still be read.
        node.sampler.fill(incident, time.time())
    sample = engine.incidents.sample(incident)
    source = next((schema.source for _, schema, _ in sample), None)
    explanations = _explain(engine, [flow for _, _, flow in sample], source)
    flows = [
        {"score": one.score, "threshold": one.threshold, "flow": flow, "explanation": explanation}
        for (one, _, flow), explanation in zip(sample, explanations, strict=True)
    ]
    ids = (incident.id, *incident.merged)
    given = [verdict for verdict in engine.verdicts.entries if verdict.incident in ids]
    verdicts = [verdict_view(engine, verdict) for verdict in given]
    return reply(incident_view(incident) | {"sample": flows, "verdicts": verdicts})


@router.patch("/incidents/{incident_id}")
def change_incident(engine: TheEngine, incident_id: str, change: StateChange) -> Response:
    """Acknowledge, close or reopen. Flows that come after closing open a new incident."""
    return reply(incident_view(engine.incidents.set_state(incident_id, change.state)))


def _explain(
    engine: Engine, flows: list[dict[str, Any]], source: str | None
) -> Sequence[Explanation | None]:
    """By their source's running model, which may not be the one that flagged them."""
    with suppress(FlowsieveError):
        decoded = read_objects(engine, flows, source)
        scorer = engine.models.running.scorers.get(decoded.source)
        if scorer is not None and not decoded.flows.errors:
            return explain(scorer.bank, decoded.flows.values, scorer.threshold)
    return [None] * len(flows)

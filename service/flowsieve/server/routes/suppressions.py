"""Routes for suppressions."""

import time
from typing import Any, Self

import msgspec
from fastapi import APIRouter, Response
from pydantic import AwareDatetime, BaseModel, ConfigDict, Field, IPvAnyInterface, model_validator

from flowsieve.ids import new_id
from flowsieve.incidents.suppressions import Suppression, check_room
from flowsieve.incidents.views import moment
from flowsieve.server.dependencies import Author, Settled, TheNode
from flowsieve.server.replies import reply

router = APIRouter(prefix="/suppressions", tags=["incidents"])


class SuppressionRequest(BaseModel):
    # A misspelt condition that was ignored would hide more than was meant.
    model_config = ConfigDict(extra="forbid")

    source: IPvAnyInterface | None = Field(None, examples=["192.0.2.0/28"])
    destination: IPvAnyInterface | None = Field(None, examples=["198.51.100.7"])
    port: int | None = Field(None, ge=0, le=65_535, description="The destination port.")
    site: str | None = Field(None, max_length=63, description="By default, every site.")
    expires_at: AwareDatetime | None = None
    reason: str = Field("", max_length=200)

    @model_validator(mode="after")
    def _has_a_condition(self) -> Self:
        if self.source is None and self.destination is None and self.port is None:
            raise ValueError("give a source, a destination or a port")
        return self


def _view(rule: Suppression, hits: int, now: float) -> dict[str, Any]:
    return msgspec.structs.asdict(rule) | {"hits": hits, "active": rule.is_active(now)}


@router.post("", status_code=201)
def add_suppression(node: TheNode, request: SuppressionRequest, author: Author) -> Response:
    """Keep flows that meet every condition out of incidents. They are still scored and logged."""
    rule = Suppression(
        id=new_id(),
        created_at=moment(time.time()),
        author=author,
        reason=request.reason,
        source=None if request.source is None else str(request.source.network),
        destination=None if request.destination is None else str(request.destination.network),
        port=request.port,
        site=request.site,
        expires_at=request.expires_at,
    )
    # Flows that were scored before a change are judged by the rules of their time.
    node.intake.record()
    node.engine.suppressions.add([rule], check_room)
    return reply(_view(rule, 0, time.time()), 201)


@router.get("")
def list_suppressions(engine: Settled) -> Response:
    """Every suppression, with the number of flows that it has kept out of incidents."""
    engine.suppressions.refresh()
    rules = engine.suppressions.entries[::-1]
    hits = engine.incidents.suppression_hits([rule.id for rule in rules])
    views = [_view(rule, n, time.time()) for rule, n in zip(rules, hits, strict=True)]
    return reply({"suppressions": views})


@router.delete("/{suppression_id}", status_code=204)
def remove_suppression(node: TheNode, suppression_id: str) -> None:
    """Remove a suppression."""
    node.settle()
    node.engine.suppressions.remove(suppression_id)
    node.engine.incidents.forget_hits(suppression_id)

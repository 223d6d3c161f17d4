"""Routes for suppressions."""

from typing import Any, Self

import msgspec
from fastapi import APIRouter, Response
from pydantic import AwareDatetime, BaseModel, ConfigDict, Field, IPvAnyInterface, model_validator

from flowsieve.ids import new_id
from flowsieve.incidents.suppressions import Suppression, check_room
from flowsieve.server.replies import Author, TheService, moment, reply

router = APIRouter(prefix="/suppressions", tags=["incidents"])


class SuppressionRequest(BaseModel):
    # A misspelt condition that was ignored would hide more than was meant.
    model_config = ConfigDict(extra="forbid")

    source: IPvAnyInterface | None = Field(None, examples=["192.0.2.0/28"])
    destination: IPvAnyInterface | None = Field(None, examples=["198.51.100.7"])
    port: int | None = Field(None, ge=0, le=65_535, description="The destination port.")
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
def add_suppression(service: TheService, request: SuppressionRequest, author: Author) -> Response:
    """Keep flows that meet every condition out of incidents. They are still scored and logged."""
    rule = Suppression(
        id=new_id(),
        created_at=moment(service.clock()),
        author=author,
        reason=request.reason,
        source=None if request.source is None else str(request.source.network),
        destination=None if request.destination is None else str(request.destination.network),
        port=request.port,
        expires_at=request.expires_at,
    )
    # Flows that were scored before a change are judged by the rules of their time.
    service.digest()
    service.suppressions.add([rule], check_room)
    return reply(_view(rule, 0, service.clock()), 201)


@router.get("")
def list_suppressions(service: TheService) -> Response:
    """Every suppression, with the number of flows that it has kept out of incidents."""
    service.suppressions.refresh()
    service.settle_if_possible()
    rules = service.suppressions.entries[::-1]
    hits = service.incidents.suppression_hits([rule.id for rule in rules])
    views = [_view(rule, n, service.clock()) for rule, n in zip(rules, hits, strict=True)]
    return reply({"suppressions": views})


@router.delete("/{suppression_id}", status_code=204)
def remove_suppression(service: TheService, suppression_id: str) -> None:
    """Remove a suppression."""
    service.settle()
    service.suppressions.remove(suppression_id)
    service.incidents.forget_hits(suppression_id)

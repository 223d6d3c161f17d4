"""Routes for verdicts."""

import json
from typing import Any

import msgspec
from fastapi import APIRouter, Response

from flowsieve.errors import NotFound, UnreadableFlows
from flowsieve.feedback import giving
from flowsieve.feedback.giving import VerdictRequest
from flowsieve.feedback.verdicts import FORMAT_VERSION, Verdict, VerdictFile, read_verdicts
from flowsieve.pipeline.service import Service
from flowsieve.server.openapi import json_body
from flowsieve.server.replies import Author, Body, Refusal, TheService, reply

router = APIRouter(prefix="/verdicts", tags=["verdicts"])


def _request(body: bytes) -> VerdictRequest:
    try:
        # Meters write bare NaN and Infinity, which are stored as text to keep the JSON valid.
        request = msgspec.convert(json.loads(body, parse_constant=str), VerdictRequest)
        msgspec.json.encode([request.name, request.author, request.incident])
    except (msgspec.ValidationError, UnicodeEncodeError) as error:
        raise Refusal(422, f"This is not a verdict: {error}.") from error
    except (ValueError, RecursionError) as error:
        raise UnreadableFlows(f"This is not valid JSON: {error}.") from error
    return request


def verdict_view(service: Service, verdict: Verdict) -> dict[str, Any]:
    view = msgspec.structs.asdict(verdict)
    return view | {"flows": len(verdict.flows), "effect": giving.effect(service, verdict)}


@router.post("", status_code=201, openapi_extra=json_body(VerdictRequest))
def give_verdict(service: TheService, body: Body, author: Author) -> Response:
    """Confirm an attack, or clear benign flows. It is acknowledged once it is durably stored."""
    verdict = giving.draft_verdict(service, _request(body), author)
    giving.give(service, [verdict])
    return reply(verdict_view(service, verdict), 201)


@router.post("/preview", openapi_extra=json_body(VerdictRequest))
def preview_verdict(service: TheService, body: Body, author: Author) -> Response:
    """What a verdict would do, and to how much ordinary traffic. Nothing is stored."""
    return reply(giving.preview(service, giving.draft_verdict(service, _request(body), author)))


@router.get("")
def list_verdicts(service: TheService) -> Response:
    """Every verdict, newest first, with its effect under the running model."""
    giving.catch_up(service)
    return reply({"verdicts": [verdict_view(service, v) for v in service.verdicts.entries[::-1]]})


@router.get("/export")
def export_verdicts(service: TheService) -> Response:
    """Every verdict with its flows, as a file that can be imported or trained on."""
    giving.catch_up(service)
    response = reply(VerdictFile(FORMAT_VERSION, list(service.verdicts.entries)))
    response.headers["Content-Disposition"] = 'attachment; filename="verdicts.json"'
    return response


@router.post("/import", openapi_extra=json_body(VerdictFile))
def import_verdicts(service: TheService, body: Body) -> Response:
    """Add the verdicts of an exported file. Those that are already here are left alone."""
    given = read_verdicts(body)
    imported = giving.give_missing(service, given)
    return reply({"imported": imported, "skipped": len(given) - imported})


@router.get("/{verdict_id}")
def get_verdict(service: TheService, verdict_id: str) -> Response:
    """One verdict with its flows."""
    giving.catch_up(service)
    for verdict in service.verdicts.entries:
        if verdict.id == verdict_id:
            return reply(verdict)
    raise NotFound("None of the verdicts has that id.")


@router.delete("/{verdict_id}", status_code=204)
def undo_verdict(service: TheService, verdict_id: str) -> None:
    """Undo a verdict. Scores become exactly what they would be had it never been given."""
    giving.undo(service, verdict_id)

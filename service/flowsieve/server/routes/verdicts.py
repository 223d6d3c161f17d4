"""Routes for verdicts."""

import json
import time
from typing import Any

import msgspec
from fastapi import APIRouter, Response

from flowsieve.engine import Engine
from flowsieve.errors import NotFound, UnreadableFlows
from flowsieve.feedback import giving
from flowsieve.feedback.giving import VerdictRequest
from flowsieve.feedback.verdicts import FORMAT_VERSION, Verdict, VerdictFile, read_verdicts
from flowsieve.server.dependencies import Author, Body, CaughtUp, TheEngine, TheNode
from flowsieve.server.node import Node
from flowsieve.server.openapi import json_body
from flowsieve.server.replies import Refusal, reply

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


def _verdict(node: Node, body: bytes, author: str) -> Verdict:
    request, now = _request(body), time.time()
    if request.incident is not None and not request.flows:
        node.sampler.fill(node.engine.incidents.get(request.incident), now)
    return giving.verdict_for(node.engine, request, author, now)


def verdict_view(engine: Engine, verdict: Verdict) -> dict[str, Any]:
    view = msgspec.structs.asdict(verdict)
    return view | {"flows": len(verdict.flows), "effect": giving.effect(engine, verdict)}


@router.post("", status_code=201, openapi_extra=json_body(VerdictRequest))
def give_verdict(node: TheNode, body: Body, author: Author) -> Response:
    """Confirm an attack, or clear benign flows. It is acknowledged once it is durably stored."""
    verdict = _verdict(node, body, author)
    giving.give(node.engine, [verdict])
    return reply(verdict_view(node.engine, verdict), 201)


@router.post("/preview", openapi_extra=json_body(VerdictRequest))
def preview_verdict(node: TheNode, body: Body, author: Author) -> Response:
    """What a verdict would do, and to how much ordinary traffic. Nothing is stored."""
    return reply(giving.effect(node.engine, _verdict(node, body, author)))


@router.get("")
def list_verdicts(engine: CaughtUp) -> Response:
    """Every verdict, newest first, with its effect under the running model."""
    return reply({"verdicts": [verdict_view(engine, v) for v in engine.verdicts.entries[::-1]]})


@router.get("/export")
def export_verdicts(engine: CaughtUp) -> Response:
    """Every verdict with its flows, as a file that can be imported or trained on."""
    response = reply(VerdictFile(FORMAT_VERSION, list(engine.verdicts.entries)))
    response.headers["Content-Disposition"] = 'attachment; filename="verdicts.json"'
    return response


@router.post("/import", openapi_extra=json_body(VerdictFile))
def import_verdicts(engine: TheEngine, body: Body) -> Response:
    """Add the verdicts of an exported file. Those that are already here are left alone."""
    given = read_verdicts(body)
    imported = giving.give_missing(engine, given)
    return reply({"imported": imported, "skipped": len(given) - imported})


@router.get("/{verdict_id}")
def get_verdict(engine: CaughtUp, verdict_id: str) -> Response:
    """One verdict with its flows."""
    for verdict in engine.verdicts.entries:
        if verdict.id == verdict_id:
            return reply(verdict)
    raise NotFound("None of the verdicts has that id.")


@router.delete("/{verdict_id}", status_code=204)
def undo_verdict(engine: TheEngine, verdict_id: str) -> None:
    """Undo a verdict. Scores become exactly what they would be had it never been given."""
    giving.undo(engine, verdict_id)

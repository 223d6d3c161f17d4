"""Giving, previewing and undoing verdicts."""

from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any, Literal

import msgspec

from flowsieve.errors import StoreUnavailable, UnreadableFlows
from flowsieve.feedback.bank import Effect
from flowsieve.feedback.verdicts import Text, Verdict, check_room, check_size
from flowsieve.ids import new_id
from flowsieve.pipeline.service import Service

_NO_MODEL = Effect(0, 0.0, "There is no model yet. The verdict is kept for training.")


class VerdictRequest(msgspec.Struct):
    """A verdict on either `flows` or a stored `incident`."""

    verdict: Literal["attack", "benign"]
    name: Text | None = None
    flows: list[dict[str, Any]] | dict[str, Any] | None = None
    incident: Text | None = None
    author: Text | None = None


def draft_verdict(service: Service, request: VerdictRequest, author: str) -> Verdict:
    flows = [request.flows] if isinstance(request.flows, dict) else request.flows
    incident = None
    if request.incident is not None:
        incident = service.incidents.get(request.incident)
        flows = flows or [flow for _, flow in service.incidents.sample(incident)]
    try:
        encoded = tuple(msgspec.Raw(msgspec.json.encode(flow)) for flow in flows or ())
    except (UnicodeError, RecursionError) as error:
        raise UnreadableFlows("A flow must be a flat JSON object of valid text.") from error
    check_size(encoded)
    # Unlike in scoring, one bad row refuses all: half a verdict is not what the analyst meant.
    for row, reason in service.read(msgspec.json.encode(encoded), "json")[2].errors.items():
        raise UnreadableFlows(f"Flow {row + 1:,} of the verdict cannot be read: {reason}.")
    unnamed = "Benign"
    if request.verdict == "attack":
        unnamed = (incident and incident.name) or "Confirmed attack"
    return Verdict(
        id=new_id(),
        verdict=request.verdict,
        name=(request.name or "").strip() or unnamed,
        flows=encoded,
        created_at=datetime.fromtimestamp(service.clock(), UTC),
        author=request.author or author,
        incident=incident.id if incident else None,
    )


def preview(service: Service, verdict: Verdict) -> Effect:
    if service.detector is None:
        return _NO_MODEL
    bank = service.detector.bank
    return bank.with_verdicts([*bank.verdicts, verdict]).effect(verdict)


def give(service: Service, verdicts: Sequence[Verdict]) -> None:
    """Store durably, then apply here. Other replicas follow within a second."""
    service.verdicts.add(verdicts, check_room)
    _apply(service)


def give_missing(service: Service, verdicts: Sequence[Verdict]) -> int:
    """Give those that are not stored yet, and say how many they were."""
    service.verdicts.refresh()
    known = {verdict.id for verdict in service.verdicts.entries}
    fresh = {verdict.id: verdict for verdict in verdicts if verdict.id not in known}
    give(service, list(fresh.values()))
    return len(fresh)


def undo(service: Service, verdict_id: str) -> None:
    service.verdicts.remove(verdict_id)
    _apply(service)


def catch_up(service: Service) -> None:
    """Read other replicas' verdicts now, if the store allows. The cached ones serve otherwise."""
    if service.store_problem is None:
        with suppress(StoreUnavailable):
            service.verdicts.refresh()
    _apply(service)


def _apply(service: Service) -> None:
    if service.detector is not None:
        service.detector.teach(service.verdicts)


def effect(service: Service, verdict: Verdict) -> Effect:
    if service.detector is None:
        return _NO_MODEL
    bank = service.detector.bank
    return bank.effect(verdict) if bank.holds(verdict) else preview(service, verdict)

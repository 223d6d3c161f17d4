"""Giving, previewing and undoing verdicts."""

from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Any, Literal

import msgspec

from flowsieve.engine import Engine
from flowsieve.errors import UnreadableFlows
from flowsieve.feedback.bank import Bank, Effect
from flowsieve.feedback.verdicts import Text, Verdict, check_room, check_size
from flowsieve.ids import new_id
from flowsieve.sources.source import Decoded

_NO_MODEL = Effect(0, 0.0, "There is no model yet. The verdict is kept for training.")
_UNSCORED = Effect(0, 0.0, "Its source has no model yet. The verdict is kept for training.")


class VerdictRequest(msgspec.Struct):
    """A verdict on either `flows` or a stored `incident`."""

    verdict: Literal["attack", "benign"]
    name: Text | None = None
    flows: list[dict[str, Any]] | dict[str, Any] | None = None
    incident: Text | None = None
    author: Text | None = None
    #: Needed only where the flows do not show which CICFlowMeter wrote them.
    source: Text | None = None


def read_objects(engine: Engine, flows: Sequence[Any], source: str | None) -> Decoded:
    """Flow objects, in the columns of their source's model if it has one."""
    decoder = engine.models.running.decoder
    return decoder.decode(msgspec.json.encode(flows), "json", meter=source, need_times=False)


def verdict_for(engine: Engine, request: VerdictRequest, author: str, now: float) -> Verdict:
    flows = [request.flows] if isinstance(request.flows, dict) else request.flows
    incident, source = None, request.source
    if request.incident is not None:
        incident = engine.incidents.get(request.incident)
        sample = engine.incidents.sample(incident)
        if not flows and not sample:
            raise UnreadableFlows(
                "This incident has no sampled flows to learn from. If it has just opened, try "
                "again in a few seconds. If no flow log holds them, close it or suppress it."
            )
        flows = flows or [flow for _, _, flow in sample]
        source = source or next((schema.source for _, schema, _ in sample), None)
    try:
        encoded = tuple(msgspec.Raw(msgspec.json.encode(flow)) for flow in flows or ())
    except (UnicodeError, RecursionError) as error:
        raise UnreadableFlows("A flow must be a flat JSON object of valid text.") from error
    check_size(encoded)
    decoded = read_objects(engine, encoded, source)
    # Unlike in scoring, one bad row refuses all: half a verdict is not what the analyst meant.
    for row, reason in decoded.flows.errors.items():
        raise UnreadableFlows(f"Flow {row + 1:,} of the verdict cannot be read: {reason}.")
    if not len(decoded.flows):
        raise UnreadableFlows("None of the verdict's records is a flow.")
    unnamed = "Benign"
    if request.verdict == "attack":
        unnamed = (incident and incident.name) or "Confirmed attack"
    return Verdict(
        id=new_id(),
        verdict=request.verdict,
        name=(request.name or "").strip() or unnamed,
        flows=encoded,
        created_at=datetime.fromtimestamp(now, UTC),
        author=request.author or author,
        incident=incident.id if incident else None,
        source=_certain_source(decoded, source),
    )


def _certain_source(decoded: Decoded, told: str | None) -> str | None:
    """A guess is not stored, so any model that can read such flows uses them."""
    if not decoded.schema.is_cicflowmeter:
        return decoded.source
    possible = decoded.schema.meter_test.possible(decoded.flows.values)
    return told if told in possible else possible[0] if len(possible) == 1 else None


def give(engine: Engine, verdicts: Sequence[Verdict]) -> None:
    """Store durably, then apply here. Other replicas follow within a second."""
    engine.verdicts.add(verdicts, check_room)
    engine.models.refit(engine.verdicts)


def give_missing(engine: Engine, verdicts: Sequence[Verdict]) -> int:
    """Give those that are not stored yet, and say how many they were."""
    engine.verdicts.refresh()
    known = {verdict.id for verdict in engine.verdicts.entries}
    fresh = {verdict.id: verdict for verdict in verdicts if verdict.id not in known}
    give(engine, list(fresh.values()))
    return len(fresh)


def undo(engine: Engine, verdict_id: str) -> None:
    engine.verdicts.remove(verdict_id)
    engine.models.refit(engine.verdicts)


def effect(engine: Engine, verdict: Verdict) -> Effect:
    """What a verdict does under its source's model or, if it is not stored, would do."""
    scorers = engine.models.running.scorers
    banks: list[Bank] = []
    for scorer in reversed(list(scorers.values())):
        if verdict.is_for(scorer.model.schema):
            bank = scorer.bank
            bank = bank if bank.holds(verdict) else bank.with_verdicts([*bank.verdicts, verdict])
            if bank.uses(verdict):
                return bank.effect(verdict)
            banks.append(bank)
    if banks and verdict.source in (None, *scorers):
        return banks[0].effect(verdict)
    return _UNSCORED if scorers else _NO_MODEL

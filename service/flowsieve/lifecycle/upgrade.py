"""Bring a store that an earlier release wrote up to the present format."""

from collections import defaultdict
from contextlib import suppress
from functools import partial

import msgspec
from msgspec.structs import replace

from flowsieve.detections import RULES
from flowsieve.detections.rule import LOGIN_PORTS, Alert
from flowsieve.errors import BadBundle
from flowsieve.flows import Schema
from flowsieve.flows.addresses import canonical_address
from flowsieve.history.totals import NO_NUMBER
from flowsieve.history.windows import MAX_WINDOWS
from flowsieve.ids import new_id
from flowsieve.incidents.grouping import (
    INCIDENTS,
    MERGED,
    PLACEMENTS,
    Placement,
    Placements,
    decode_incident,
)
from flowsieve.incidents.incident import Incident, Parties
from flowsieve.incidents.parts import Key
from flowsieve.lifecycle.installs import MODELS, POINTERS, Pointer
from flowsieve.model.bundle import Bundle
from flowsieve.store import Store, Transaction
from flowsieve.store.protocol import FORMAT_VERSION, META, check_format

_V1_LINKS, _V1_BASELINES, _V1_POINTER = "incident-links", "baselines", "model"
_INCIDENTS_AT_ONCE = 2_000


def open_store(store: Store) -> bytes:
    """Check the store's format, upgrade it if it is older, and return its epoch."""
    version, epoch = check_format(store)
    if version == 1:
        _from_version_1(store)
    return epoch


def _from_version_1(store: Store) -> None:
    """Each step can be done twice, so an upgrade that is cut short is simply begun again."""
    ids = store.keys(INCIDENTS)
    for start in range(0, len(ids), _INCIDENTS_AT_ONCE):
        some = ids[start : start + _INCIDENTS_AT_ONCE]
        store.transact(INCIDENTS, partial(_upgrade_incidents, some))
    store.transact(INCIDENTS, _finish)


def _upgrade_incidents(ids: list[str], transaction: Transaction) -> None:
    transaction.prefetch(INCIDENTS, ids)
    for stored in filter(None, (transaction.get(INCIDENTS, one) for one in ids)):
        if b'"kind":' not in stored and (new := _with_kind(old := decode_incident(stored))) != old:
            transaction.put(INCIDENTS, new.id, msgspec.json.encode(new), new.rank)


def _with_kind(old: Incident) -> Incident:
    def canonical(parties: Parties) -> Parties:
        each = (Parties({canonical_address(one): n}) for one, n in parties.top.items())
        return sum(each, Parties({}, parties.distinct))

    findings, port = dict(old.findings), old.main(old.ports)
    # A close match was severe by itself, and is now a finding like any other.
    if old.name is not None and old.close_match and not findings:
        alert = Alert("close_match", "", "", None, None, None, 1, 0)
        findings["close_match"] = alert.finding(RULES["close_match"])
    rules = [
        rule
        for key, rule in RULES.items()
        if rule.name in findings and (key != "guessing" or int(port or 0) in LOGIN_PORTS)
    ]
    return replace(
        old,
        kind=rules[0].kind if rules else "anomaly",
        findings=findings,
        sources=canonical(old.sources),
        targets=canonical(old.targets),
    )


def _finish(transaction: Transaction) -> None:
    if transaction.get(META, "format") != b"1":
        return
    _upgrade_links(transaction)
    _upgrade_pointer(transaction)
    # Their subjects were hashed, so there is no telling whose they were.
    transaction.delete(_V1_BASELINES, _V1_BASELINES)
    transaction.put(META, "format", b"%d" % FORMAT_VERSION)


def _upgrade_links(transaction: Transaction) -> None:
    """So that merged ids still lead somewhere, and open incidents take their next flows."""
    windows: dict[int, Placements] = defaultdict(Placements)
    for key, value, written in transaction.store.page(_V1_LINKS):
        transaction.delete(_V1_LINKS, key)
        if (incident := msgspec.json.decode(value).get("incident")) is None:
            continue
        if key.startswith("merged "):
            transaction.put(MERGED, key.removeprefix("merged "), incident.encode(), written)
            continue
        if (stored := transaction.get(INCIDENTS, incident)) is None:
            continue  # It was merged into one that has a link of its own.
        slot, scope, name, who, port, *_ = msgspec.json.decode(key) + [None] * 2
        who, port = canonical_address(who or ""), int(port or NO_NUMBER)
        placement = Placement(Key("anomaly", scope, "", name or "", who, port), incident)
        windows[slot].placed.append(placement)
        if (own := _key_of(decode_incident(stored))) is not None:
            windows[slot].placed.append(Placement(own, incident))
    PLACEMENTS.write(transaction, dict(list(windows.items())[-MAX_WINDOWS:]), 0)


def _key_of(incident: Incident) -> Key | None:
    """The key that its attack's next alert will have."""
    scope = next((one.scope for one in RULES.values() if one.kind == incident.kind), None)
    who = incident.main(incident.targets if scope == "target" else incident.sources)
    port = incident.main(incident.ports) if scope == "service" else None
    if scope is None or who is None:
        return None
    return Key(incident.kind, scope, "", "", who, int(port or NO_NUMBER))


def _upgrade_pointer(transaction: Transaction) -> None:
    if (old := transaction.load(META, _V1_POINTER, Pointer)) is None:
        return

    def schema(model_id: str | None) -> Schema | None:
        with suppress(BadBundle):
            return Bundle.from_zip(transaction.get(MODELS, model_id or "") or b"").manifest.schema
        return None

    current, previous, pointers = schema(old.current), schema(old.previous), {}
    if previous is not None and not (current and current.has_source_of(previous)):
        pointers[previous.source] = replace(old, serial=new_id(), current=None)
        old = replace(old, previous=None)
    if current is not None:
        pointers[current.source] = old
    transaction.put(META, POINTERS, msgspec.json.encode(pointers))
    transaction.delete(META, _V1_POINTER)

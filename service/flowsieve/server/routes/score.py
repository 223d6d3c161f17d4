"""POST /score. It is called directly, since the framework would cost more than the model does."""

import asyncio
import time
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache
from typing import Any
from urllib.parse import parse_qsl

import msgspec

from flowsieve.flows.meters import source_name
from flowsieve.model.explain import Explanation, explain
from flowsieve.scored import Origin, Scored
from flowsieve.sensors import DEFAULT_SENSOR
from flowsieve.server.bodies import SMALL_BODY_BYTES
from flowsieve.server.node import Node
from flowsieve.server.replies import Refusal
from flowsieve.sources.formats.bodies import FORMATS, Format

MAX_BATCH_ID_CHARS = 200
_HUGE_BODY_BYTES = 8 * 2**20
_MAX_WAITING = 64


class Rejection(msgspec.Struct):
    row: int
    reason: str


class ScoreReply(msgspec.Struct, omit_defaults=True):
    """In input order, with null for a rejected row. All but `rejected` is null if unscored."""

    model: str | None
    threshold: float | None
    scores: list[float | None]
    is_anomaly: list[bool | None]
    rejected: list[Rejection]
    details: list[Explanation | None] | None = None
    #: Says why the flows were not scored.
    notice: str | None = None


class Scoring:
    def __init__(self, node: Node) -> None:
        self._intake = node.intake
        # One at a time in each lane bounds memory, and no batch waits behind a huge one.
        self._usual = ThreadPoolExecutor(1, "score")
        self._heavy = ThreadPoolExecutor(1, "score-heavy")
        self._waiting = 0

    async def __call__(self, body: bytes, headers: Mapping[bytes, bytes], query: bytes) -> bytes:
        kind = _format(headers.get(b"content-type", b""))
        sensor, site, to_explain = _options(query)
        sensor = sensor or headers.get(b"x-flowsieve-sensor", b"").decode("latin-1")
        site = site or headers.get(b"x-flowsieve-site", b"").decode("latin-1")
        batch_id = headers.get(b"idempotency-key", b"").decode("latin-1") or None
        if batch_id and len(batch_id) > MAX_BATCH_ID_CHARS:
            raise Refusal(400, f"Idempotency-Key is over {MAX_BATCH_ID_CHARS} characters.")
        request = (
            body,
            kind,
            Origin(time.time(), sensor or DEFAULT_SENSOR, site, batch_id),
            to_explain,
        )
        # Handing a small body to a thread would cost more than scoring it. Arrow may be packed.
        if len(body) <= SMALL_BODY_BYTES // 4 and kind != "arrow" and not to_explain:
            return self._answer(*request)
        if self._waiting >= _MAX_WAITING:
            raise Refusal(503, "Too many batches are waiting. Try again shortly.")
        lane = self._heavy if to_explain or len(body) > _HUGE_BODY_BYTES else self._usual
        self._waiting += 1
        try:
            return await asyncio.get_running_loop().run_in_executor(lane, self._answer, *request)
        finally:
            self._waiting -= 1

    def _answer(self, body: bytes, kind: Format, origin: Origin, to_explain: bool) -> bytes:
        batch = self._intake.take(body, kind, origin, to_explain)
        return msgspec.json.encode(_reply(batch, to_explain))


def _reply(batch: Scored, to_explain: bool) -> ScoreReply:
    errors, decision = batch.errors, batch.decision
    rejected = [Rejection(row, reason) for row, reason in errors.items()]
    rows = len(batch) + len(errors)
    if decision is None:
        notice = (
            f"There is no model for {source_name(batch.decoded.source)}. These flows are kept and "
            "their hosts are watched, but they are not scored. To train one: "
            "flowsieve train --from URL --out MODEL --install"
        )
        nulls: list[Any] = [None] * rows
        return ScoreReply(None, None, nulls, nulls, rejected, nulls if to_explain else None, notice)

    def spread(accepted: list[Any]) -> list[Any]:
        remaining = iter(accepted)
        return (
            [None if row in errors else next(remaining) for row in range(rows)]
            if errors
            else accepted
        )

    details = None
    if to_explain:
        details = spread(explain(decision.bank, batch.decoded.flows.values, decision.threshold))
    scores, flagged = spread(decision.scores.tolist()), spread(decision.flagged.tolist())
    return ScoreReply(
        decision.bank.model.id, decision.threshold, scores, flagged, rejected, details
    )


@lru_cache(maxsize=64)
def _format(content_type: bytes) -> Format:
    media_type = content_type.decode("latin-1").partition(";")[0].strip().lower()
    # curl calls its body a form unless it is told otherwise.
    if media_type in ("", "application/x-www-form-urlencoded"):
        return "json"
    if media_type not in FORMATS:
        raise Refusal(415, f"Content-Type must be one of: {', '.join(list(FORMATS)[:4])}.")
    return FORMATS[media_type]


@lru_cache(maxsize=256)
def _options(query: bytes) -> tuple[str, str, bool]:
    options = dict(parse_qsl(query.decode("latin-1")))
    to_explain = options.get("explain", "false").lower()
    if to_explain not in ("true", "1", "false", "0"):
        raise Refusal(422, "explain must be true or false.")
    return options.get("sensor", ""), options.get("site", ""), to_explain in ("true", "1")

"""POST /score. It is called directly, since the framework would cost more than the model does."""

import asyncio
import time
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache
from typing import Any
from urllib.parse import parse_qsl

import msgspec

from flowsieve.errors import UnreadableTimes
from flowsieve.flows.batch import SKIPPED
from flowsieve.flows.meters import source_name
from flowsieve.flows.options import ReadOptions
from flowsieve.flows.times import is_about_time
from flowsieve.limits import check_explained
from flowsieve.model.explain import Explanation, explain
from flowsieve.scored import Origin, Scored
from flowsieve.sensors import DEFAULT_SENSOR, clock_error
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
    #: Says why the flows were not scored, or not kept.
    notice: str | None = None
    #: How many records were not flows, such as Suricata's alerts. They are null too.
    skipped: int = 0


class Scoring:
    def __init__(self, node: Node) -> None:
        self._intake, self._engine = node.intake, node.engine
        # One at a time in each lane bounds memory, and no batch waits behind a huge one.
        self._usual = ThreadPoolExecutor(1, "score")
        self._heavy = ThreadPoolExecutor(1, "score-heavy")
        self._waiting = 0

    async def __call__(self, body: bytes, headers: Mapping[bytes, bytes], query: bytes) -> bytes:
        kind = _format(headers.get(b"content-type", b""))
        sensor, site, to_explain, reading = _options(query)
        sensor = sensor or headers.get(b"x-flowsieve-sensor", b"").decode("latin-1")
        site = site or headers.get(b"x-flowsieve-site", b"").decode("latin-1")
        batch_id = headers.get(b"idempotency-key", b"").decode("latin-1") or None
        if batch_id and len(batch_id) > MAX_BATCH_ID_CHARS:
            raise Refusal(400, f"Idempotency-Key is over {MAX_BATCH_ID_CHARS} characters.")
        now = time.time()
        ahead = clock_error(headers.get(b"x-flowsieve-clock"), now)
        origin = Origin(now, sensor or DEFAULT_SENSOR, site, batch_id, reading, ahead)
        request = (body, kind, origin, to_explain, headers.get(b"x-flowsieve-times") == b"strict")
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

    def _answer(
        self, body: bytes, kind: Format, origin: Origin, to_explain: bool, strict: bool
    ) -> bytes:
        try:
            batch = self._intake.take(body, kind, origin, to_explain)
            untimed = next(filter(is_about_time, batch.errors.values()), None)
        except UnreadableTimes as error:
            if strict:
                raise
            untimed = str(error)
        if strict or untimed is None:
            return msgspec.json.encode(_reply(batch, to_explain))
        # A score needs no time, so the caller still gets one. Only watching hosts needs it.
        batch = self._engine.receive(body, kind, origin, need_times=False)
        if to_explain:
            check_explained(len(batch))
        answer = _reply(batch, to_explain)
        answer.notice = (
            "Flows whose time cannot be read are not kept, and raise no alert. Set time_format in "
            f"the query, which is the commands' --time-format. The cause: {untimed}"
        )
        return msgspec.json.encode(answer)


def _reply(batch: Scored, to_explain: bool) -> ScoreReply:
    errors, decision, records = batch.errors, batch.decision, batch.records
    rows = range(len(batch) + len(errors)) if records is None else records.tolist()
    skipped = 0 if records is None else rows.count(SKIPPED)
    rejected = []
    if errors:
        rejected = [Rejection(at, errors[row]) for at, row in enumerate(rows) if row in errors]
    if decision is None:
        notice = (
            f"There is no model for {source_name(batch.decoded.source)}. These flows are kept and "
            "their hosts are watched, but they are not scored. To train one: "
            "flowsieve train --from URL --out MODEL --install"
        )
        nulls: list[Any] = [None] * len(rows)
        details = nulls if to_explain else None
        return ScoreReply(None, None, nulls, nulls, rejected, details, notice, skipped)

    def spread(accepted: list[Any]) -> list[Any]:
        """For each record, its flow's answer."""
        if not errors and records is None:
            return accepted
        kept = (row for row in range(len(batch) + len(errors)) if row not in errors)
        return list(map(dict(zip(kept, accepted, strict=True)).get, rows))

    details = None
    if to_explain:
        details = spread(explain(decision.bank, batch.decoded.flows.values, decision.threshold))
    scores, flagged = spread(decision.scores.tolist()), spread(decision.flagged.tolist())
    model = decision.bank.model.id
    return ScoreReply(model, decision.threshold, scores, flagged, rejected, details, None, skipped)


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
def _options(query: bytes) -> tuple[str, str, bool, ReadOptions]:
    options = dict(parse_qsl(query.decode("latin-1")))
    to_explain = options.get("explain", "false").lower()
    if to_explain not in ("true", "1", "false", "0"):
        raise Refusal(422, "explain must be true or false.")
    reading = ReadOptions.from_query(query.decode("latin-1"))
    return options.get("sensor", ""), options.get("site", ""), to_explain in ("true", "1"), reading

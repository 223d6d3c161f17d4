"""The review queue of a running service."""

import hashlib
import threading
from typing import Any

import msgspec
import polars as pl

from flowsieve.errors import Conflict, WrongColumns, WrongMeter
from flowsieve.feedback.review import MAX_FLOWS_REVIEWED, Item, review
from flowsieve.flows import Flows, Schema
from flowsieve.history.flow_log.log import FlowLog
from flowsieve.model.explain import Explanation, explain
from flowsieve.model.scorer import Scorer
from flowsieve.sources.formats.cells import Table, to_flows

# Each queue takes tens of megabytes while it is worked out.
_one_at_a_time = threading.Lock()


class Question(msgspec.Struct):
    """An item of the queue, as the analyst sees it."""

    id: str
    title: str
    reason: str
    count: int
    score: float
    flows: list[dict[str, Any]]
    explanation: Explanation


def questions(scorer: Scorer, log: FlowLog, source: str, limit: int) -> list[Question]:
    with _one_at_a_time:
        bank, schema = scorer.bank, scorer.model.schema
        flows = _readable(log.sample(source, MAX_FLOWS_REVIEWED), schema)
        items = review(bank, flows, limit)
        typical = flows.values[[item.rows[0] for item in items]]
        explanations = explain(bank, typical, scorer.threshold)
    return [
        _question(item, flows.take(item.rows), schema, explanation)
        for item, explanation in zip(items, explanations, strict=True)
    ]


def _readable(sample: pl.DataFrame, schema: Schema) -> Flows:
    try:
        flows = to_flows(Table.of(sample), schema).accepted()
        schema.check_meter(flows.values)
    except (WrongColumns, WrongMeter) as error:
        raise Conflict(f"The running model cannot read the logged flows. {error}") from error
    return flows


def _question(item: Item, shown: Flows, schema: Schema, explanation: Explanation) -> Question:
    objects = shown.objects(schema)
    return Question(
        id=hashlib.sha256(msgspec.json.encode(objects[0])).hexdigest()[:16],
        title=_title(item.count, shown.endpoints()),
        reason=item.reason,
        count=item.count,
        score=item.score,
        flows=objects,
        explanation=explanation,
    )


def _title(count: int, ends: pl.DataFrame) -> str:
    words = ["1 flow" if count == 1 else f"{count:,} flows"]
    for column, one, many in (
        ("src_ip", "from", "from several sources"),
        ("dst_ip", "to", "to several hosts"),
        ("dst_port", "on port", "on several ports"),
    ):
        if len(parties := ends[column].drop_nulls().unique()):
            words.append(f"{one} {parties[0]}" if len(parties) == 1 else many)
    return " ".join(words)

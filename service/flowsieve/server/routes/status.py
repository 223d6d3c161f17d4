"""The status that the console shows, and the sensors in it."""

import time
from contextlib import suppress
from typing import Annotated, Any

from fastapi import APIRouter, Query, Response

from flowsieve.errors import StoreUnavailable
from flowsieve.flows.meters import METERS, source_name
from flowsieve.history.totals import LACKING
from flowsieve.incidents.views import moment
from flowsieve.model.explain import describe
from flowsieve.model.scorer import Scorer
from flowsieve.server.activity import SCORE_EDGES, STEP_SECONDS, Step
from flowsieve.server.dependencies import TheNode
from flowsieve.server.node import Node
from flowsieve.server.replies import reply
from flowsieve.server.routes.models import model_views

_RATE_SECONDS = 60

router = APIRouter(tags=["health"])


@router.get("/status")
def status(node: TheNode, seconds: Annotated[int, Query(ge=10, le=3_600)] = 600) -> Response:
    """Recent traffic over all replicas, and the health of the model, store and flow log."""
    now, steps, engine = time.time(), [], node.engine
    if node.jobs.store_problem is None:
        with suppress(StoreUnavailable):
            steps = node.activity.recent(engine.store, now - seconds)
    flow_log, overview, models = engine.flow_log, node.overview, model_views(engine)
    return reply(
        {
            "time": now,
            "model": next(reversed(models.values()), None),
            "sources": _sources(node, models),
            "notices": overview.notices,
            "history": {
                "leader": node.leader.lease.holder,
                "delay_seconds": overview.delay,
                "days": overview.progress.days,
                "bytes": overview.progress.size,
                "problem": overview.progress.problem,
            },
            "store_problem": node.jobs.store_problem,
            "store_losses": node.store_losses,
            "incidents": overview.counts,
            "sensors": _sensors(node, [s for s in steps if s.time >= now - _RATE_SECONDS], now),
            "step_seconds": STEP_SECONDS,
            "steps": [
                {
                    "time": s.time,
                    "flows": sum(s.flows.values()),
                    "flagged": s.flagged,
                    "rejected": s.rejected,
                }
                for s in steps
            ],
            "score_edges": SCORE_EDGES,
            "score_counts": list(map(sum, zip(*(step.histogram for step in steps), strict=True))),
            "flow_log": flow_log
            and {
                "bytes": flow_log.size(),
                "max_bytes": flow_log.max_bytes,
                "problem": flow_log.problem,
            }
            | flow_log.sample_extent(),
            **_scoring(engine.models.running.scorer()),
        }
    )


@router.delete("/sensors/{name}", status_code=204)
def retire_sensor(node: TheNode, name: str) -> None:
    """Forget a sensor that is gone for good, so that its silence stops alerting."""
    node.intake.record()
    node.activity.retire(node.engine.store, name)


def _sources(node: Node, models: dict[str, dict[str, Any]]) -> list[dict[str, Any]]:
    """Every source that has a model, a sensor or logged flows."""
    logged = node.engine.flow_log.sources() if node.engine.flow_log else {}
    sent = [source for sensor in node.activity.sensors.values() for source in sensor.sources]
    return [
        {
            "source": source,
            "name": source_name(source),
            "model": models.get(source),
            "sample_flows": logged.get(source, 0),
            **_scoring(node.engine.models.running.scorer(source)),
        }
        for source in dict.fromkeys([*reversed(models), *logged, *sent])
    ]


def _sensors(node: Node, steps: list[Step], now: float) -> list[dict[str, Any]]:
    seconds = max(now - steps[0].time, STEP_SECONDS) if steps else 1
    return [
        {
            "name": name,
            "meter": sensor.meter,
            "meter_name": METERS[sensor.meter],
            "site": sensor.site,
            "sources": list(sensor.sources),
            "unscored": sensor.is_unscored(node.engine.models.running.scorers),
            "lacks": [LACKING[what].format(n="its flows") for what in sensor.lacks],
            "flows": sensor.flows,
            "flows_per_second": sum(step.flows.get(name, 0) for step in steps) / seconds,
            "last_seen": moment(sensor.last_seen),
            "delay": sensor.delay,
            "clock_error": sensor.clock_error,
        }
        for name, sensor in sorted(node.activity.sensors.items())
    ]


def _scoring(scorer: Scorer | None) -> dict[str, Any]:
    if scorer is None:
        return {"threshold": None, "bank": None, "drift": []}
    distances = scorer.drift.distances()
    return {
        "threshold": {
            "value": scorer.threshold,
            "anchor": scorer.rule.anchor,
            "cap": scorer.rule.cap,
            "at_cap": scorer.state.at_cap,
            "storm": scorer.state.storm,
        },
        "bank": {"size": scorer.bank.size, "matchers": scorer.bank.matcher_count},
        "drift": [
            {
                "feature": name,
                "title": describe(scorer.model.schema, name)[0],
                "distance": distances[name],
            }
            for name in scorer.drifted
        ],
    }

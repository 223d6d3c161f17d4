"""The status that the console shows, and the sensors in it."""

from contextlib import suppress
from typing import Annotated, Any

from fastapi import APIRouter, Query, Response

from flowsieve.errors import StoreUnavailable
from flowsieve.flows.meters import METERS
from flowsieve.model.explain import describe
from flowsieve.pipeline.service import Service
from flowsieve.server.activity import SCORE_EDGES, STEP_SECONDS, Step
from flowsieve.server.replies import TheService, moment, reply
from flowsieve.server.routes.models import model_view

_RATE_SECONDS = 60

router = APIRouter(tags=["health"])


@router.get("/status")
def status(service: TheService, seconds: Annotated[int, Query(ge=10, le=3_600)] = 600) -> Response:
    """Recent traffic over all replicas, and the health of the model, store and flow log."""
    now, steps = service.clock(), []
    if service.store_problem is None:
        with suppress(StoreUnavailable):
            steps = service.activity.recent(service.store, now - seconds)
    flow_log = service.flow_log
    return reply(
        {
            "time": now,
            "model": model_view(service),
            "store_problem": service.store_problem,
            "store_losses": service.store_losses,
            "incidents": service.recorder.counts,
            "sensors": _sensors(service, [s for s in steps if s.time >= now - _RATE_SECONDS], now),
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
            **_detector(service),
        }
    )


@router.delete("/sensors/{name}", status_code=204)
def retire_sensor(service: TheService, name: str) -> None:
    """Forget a sensor that is gone for good, so that its silence stops alerting."""
    service.digest()
    service.activity.retire(service.store, name)


def _sensors(service: Service, steps: list[Step], now: float) -> list[dict[str, Any]]:
    seconds = max(now - steps[0].time, STEP_SECONDS) if steps else 1
    return [
        {
            "name": name,
            "meter": sensor.meter,
            "meter_name": METERS[sensor.meter],
            "flows": sensor.flows,
            "flows_per_second": sum(step.flows.get(name, 0) for step in steps) / seconds,
            "last_seen": moment(sensor.last_seen),
        }
        for name, sensor in sorted(service.activity.sensors.items())
    ]


def _detector(service: Service) -> dict[str, Any]:
    if (detector := service.detector) is None:
        return {"threshold": None, "bank": None, "drift": []}
    distances = detector.drift.distances()
    return {
        "threshold": {
            "value": detector.threshold,
            "anchor": detector.rule.anchor,
            "cap": detector.rule.cap,
            "at_cap": detector.state.at_cap,
            "storm": detector.state.storm,
        },
        "bank": {"size": detector.bank.size, "matchers": detector.bank.matcher_count},
        "drift": [
            {
                "feature": name,
                "title": describe(detector.model.schema, name)[0],
                "distance": distances[name],
            }
            for name in detector.drifted
        ],
    }

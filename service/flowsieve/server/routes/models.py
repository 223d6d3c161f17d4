"""Routes for the running models."""

import time
from collections import Counter
from typing import Any

from fastapi import APIRouter, Response

from flowsieve.demo import facts
from flowsieve.engine import Engine
from flowsieve.errors import Conflict, NotFound
from flowsieve.flows import Schema
from flowsieve.flows.meters import METERS
from flowsieve.model.bundle import Bundle
from flowsieve.server.dependencies import Body, Source, TheEngine, TheNode
from flowsieve.server.node import Node
from flowsieve.server.openapi import binary_body
from flowsieve.server.replies import reply

_LIVE_SENSOR_SECONDS = 600

router = APIRouter(prefix="/model", tags=["model"])


def model_views(engine: Engine) -> dict[str, dict[str, Any]]:
    """By source, with the model that was installed or given last at the end."""
    views, pointers = {}, engine.models.installs.pointers
    for source, scorer in engine.models.running.scorers.items():
        model, manifest = scorer.model, scorer.model.bundle.manifest
        views[source] = {
            "id": model.id,
            "source": source,
            "previous": pointers[source].previous if source in pointers else None,
            "is_demo": model.id == facts.model_id(),
            "meter": model.schema.meter,
            "meter_name": METERS[model.schema.meter],
            "features": len(model.schema.features),
            "device": model.session.device,
            "false_alert_rate": model.calibration.false_alert_rate,
            "calibration_verified": model.calibration.verified,
            "seed_attacks": Counter(manifest.attack_names),
            "notes": manifest.notes,
            "summary": manifest.summary,
        }
    return views


def _state(node: Node, source: str | None) -> Response:
    views, replicas = model_views(node.engine), node.replicas.live(time.time())
    model = views.get(source or next(reversed(views), ""))
    return reply({"model": model, "models": list(views.values()), "replicas": replicas})


def _swapped(node: Node, source: str) -> Response:
    """Take the model up now, so that the caller's next request is scored by it."""
    node.follow()
    node.publish()
    return _state(node, source)


@router.get("")
def get_model(node: TheNode, source: Source = None) -> Response:
    """Each source's model, and those that each replica runs. `model` is the latest, or null."""
    return _state(node, source)


@router.get("/bundle", response_class=Response)
def download_model(engine: TheEngine, source: Source = None) -> Response:
    """A running model's folder as a zip."""
    if (scorer := engine.models.running.scorer(source)) is None:
        raise NotFound("There is no model yet.")
    return Response(scorer.model.bundle.zipped(), media_type="application/zip")


@router.put("", openapi_extra=binary_body("application/octet-stream"))
def install_model(node: TheNode, body: Body, force: bool = False) -> Response:
    """Verify a zipped model and put it in service for its source. Verdicts carry over."""
    bundle = Bundle.from_zip(body)
    if not force:
        _check_sensors(node, bundle.manifest.schema)
    installs = node.engine.models.installs
    return _swapped(node, installs.install(bundle, node.replicas.given_models()))


@router.post("/rollback")
def roll_back(node: TheNode, source: Source = None) -> Response:
    """Go back to a source's model before its last install. By default, undo the latest install."""
    installs = node.engine.models.installs
    return _swapped(node, installs.roll_back(source, node.replicas.given_models()))


def _check_sensors(node: Node, schema: Schema) -> None:
    node.intake.record()
    node.activity.publish(node.engine.store)
    sending = node.activity.meters_since(time.time() - _LIVE_SENSOR_SECONDS)
    fits = schema.meter in sending or (schema.is_cicflowmeter and "unknown" in sending)
    if sending and not fits and schema.meter != "unknown":
        raise Conflict(
            f"The model is for {METERS[schema.meter]}, but the sensors send "
            f"{METERS[min(sending)]}, so it would score nothing. Train on their flows or, if its "
            "sensors are still to come, install with --force."
        )

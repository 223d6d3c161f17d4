"""Routes for the running model."""

from collections import Counter
from functools import cache
from typing import Any

from fastapi import APIRouter, Response

from flowsieve import demo
from flowsieve.api.openapi import binary_body
from flowsieve.api.replies import Body, TheService, reply
from flowsieve.errors import Conflict, NotFound
from flowsieve.flows.meters import METERS
from flowsieve.pipeline.service import Service
from flowsieve.scoring.bundle import Bundle

_LIVE_SENSOR_SECONDS = 600

router = APIRouter(prefix="/model", tags=["model"])


@cache
def _demo_id() -> str:
    return Bundle.load(demo.MODEL).id


def model_view(service: Service) -> dict[str, Any] | None:
    if service.detector is None:
        return None
    model, pointer = service.detector.model, service.installs.pointer
    manifest = model.bundle.manifest
    return {
        "id": model.id,
        "previous": pointer.previous if pointer else None,
        "is_demo": model.id == _demo_id(),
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


def _state(service: Service) -> Response:
    replicas = service.installs.replicas(service.clock())
    return reply({"model": model_view(service), "replicas": replicas})


@router.get("")
def get_model(service: TheService) -> Response:
    """The running model, null in learning mode, and the model that each replica runs."""
    return _state(service)


@router.get("/bundle", response_class=Response)
def download_model(service: TheService) -> Response:
    """The running model's folder as a zip."""
    if service.detector is None:
        raise NotFound("There is no model yet.")
    return Response(service.detector.model.bundle.zipped(), media_type="application/zip")


@router.put("", openapi_extra=binary_body("application/octet-stream"))
def install_model(service: TheService, body: Body, force: bool = False) -> Response:
    """Verify a zipped model and put it in service on every replica. Verdicts carry over."""
    bundle = Bundle.from_zip(body)
    service.digest()
    service.activity.publish(service.store)
    since, meter = service.clock() - _LIVE_SENSOR_SECONDS, bundle.manifest.schema.meter
    sending = {one.meter for one in service.activity.sensors.values() if one.last_seen > since}
    if (sending := sending - {"unknown"}) and meter not in {*sending, "unknown"} and not force:
        raise Conflict(
            f"The model is for {METERS[meter]}, but the sensors send {METERS[min(sending)]}, "
            "which it would refuse. Train on their flows, or install with --force."
        )
    service.installs.install(bundle)
    return _swapped(service)


@router.post("/rollback")
def roll_back(service: TheService) -> Response:
    """Go back to the model that ran before the last install."""
    service.installs.roll_back()
    return _swapped(service)


def _swapped(service: Service) -> Response:
    service.follow()
    service.publish()
    return _state(service)

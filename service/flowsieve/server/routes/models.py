"""Routes for the running model."""

from collections import Counter
from typing import Any

from fastapi import APIRouter, Response

from flowsieve.demo import facts
from flowsieve.errors import NotFound
from flowsieve.flows.meters import METERS
from flowsieve.model.bundle import Bundle
from flowsieve.pipeline import rollout
from flowsieve.pipeline.service import Service
from flowsieve.server.openapi import binary_body
from flowsieve.server.replies import Body, TheService, reply

router = APIRouter(prefix="/model", tags=["model"])


def model_view(service: Service) -> dict[str, Any] | None:
    if service.detector is None:
        return None
    model, pointer = service.detector.model, service.installs.pointer
    manifest = model.bundle.manifest
    return {
        "id": model.id,
        "previous": pointer.previous if pointer else None,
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
    rollout.install(service, Bundle.from_zip(body), force)
    return _state(service)


@router.post("/rollback")
def roll_back(service: TheService) -> Response:
    """Go back to the model that ran before the last install."""
    rollout.roll_back(service)
    return _state(service)

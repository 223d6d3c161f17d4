"""Putting a model in service, and going back to the one before."""

from flowsieve.errors import Conflict
from flowsieve.flows.meters import METERS
from flowsieve.model.bundle import Bundle
from flowsieve.pipeline.service import Service

_LIVE_SENSOR_SECONDS = 600


def install(service: Service, bundle: Bundle, force: bool = False) -> None:
    if not force:
        _check_sensors(service, bundle.manifest.schema.meter)
    service.installs.install(bundle)
    _swap(service)


def roll_back(service: Service) -> None:
    service.installs.roll_back()
    _swap(service)


def mode(service: Service) -> str:
    """What the service runs with, to end a sentence in the log."""
    detector = service.detector
    return f"with model {detector.model.id}" if detector else "in learning mode, with no model"


def _check_sensors(service: Service, meter: str) -> None:
    service.digest()
    service.activity.publish(service.store)
    since = service.clock() - _LIVE_SENSOR_SECONDS
    sending = {one.meter for one in service.activity.sensors.values() if one.last_seen > since}
    if (sending := sending - {"unknown"}) and meter not in {*sending, "unknown"}:
        raise Conflict(
            f"The model is for {METERS[meter]}, but the sensors send {METERS[min(sending)]}, "
            "which it would refuse. Train on their flows, or install with --force."
        )


def _swap(service: Service) -> None:
    """Take the model up now, so that the caller's next request is scored by it."""
    service.follow()
    service.publish()

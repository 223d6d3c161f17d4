"""Where a sender's batches go: a service over HTTP, or the stream that workers read."""

import time
from dataclasses import dataclass, field
from typing import Protocol
from urllib.parse import urlsplit

import msgspec
import redis

from flowsieve.agent.batches import Batch
from flowsieve.client import Client, Refused, Unreachable
from flowsieve.errors import FlowsieveError, StoreUnavailable
from flowsieve.sensors import check_sensor_name
from flowsieve.sources.formats.bodies import FORMATS
from flowsieve.store.redis import connect, reporting
from flowsieve.store.streams import MAX_ENTRIES, STREAM

_MEDIA_TYPES = {kind: media_type for media_type, kind in reversed(FORMATS.items())}
_TIMEOUT_SECONDS = 20


class StreamFull(Unreachable):
    """The workers are behind. The sender waits for them, however long it takes."""


class FlowsRefused(FlowsieveError):
    """The service refused what the batch holds, and counted none of it."""


@dataclass
class Receipt:
    #: None where nothing was scored while the sender waited.
    flagged: int | None = None
    #: Why each rejected row of the batch was rejected.
    rejected: dict[int, str] = field(default_factory=dict)
    #: What the service wants the sender to know, such as that these flows have no model.
    notice: str | None = None
    #: How many of its records were not flows.
    skipped: int = 0


class Destination(Protocol):
    #: Without its credentials.
    url: str

    def take(self, batch: Batch, sensor: str) -> Receipt:
        """Raises `Unreachable` where trying again may work."""


class _Rejection(msgspec.Struct):
    row: int
    reason: str


class _Reply(msgspec.Struct):
    model: str | None
    is_anomaly: list[bool | None]
    rejected: list[_Rejection]
    notice: str | None = None
    skipped: int = 0


class HttpDestination:
    def __init__(self, url: str, site: str | None = None) -> None:
        self._site = site
        self._client = Client(url, "sensor", _TIMEOUT_SECONDS)
        self.url = self._client.url

    def take(self, batch: Batch, sensor: str) -> Receipt:
        headers = {
            "Content-Type": _MEDIA_TYPES[batch.kind],
            "Idempotency-Key": batch.key,
            "X-Flowsieve-Sensor": sensor,
            # It can stop and send the flows again, once it has been told how to read them.
            "X-Flowsieve-Times": "strict",
            "X-Flowsieve-Clock": f"{time.time():.3f}",
        } | ({"X-Flowsieve-Site": self._site} if self._site else {})
        try:
            answer = self._client.call(
                "POST", "/score", content=batch.body, headers=headers, params=batch.options or None
            )
            reply = msgspec.json.decode(answer.content, type=_Reply)
        except msgspec.DecodeError:
            raise FlowsieveError(f"{self.url} gave no scores. Is that Flowsieve?") from None
        except Refused as refusal:
            # Among good lines these would be rejected rows, and being alone must not change that.
            if refusal.status == 400 and batch.kind == "ndjson":
                return Receipt(None, dict.fromkeys(range(len(batch.places)), str(refusal)))
            if refusal.status in (400, 413, 422):
                raise FlowsRefused(str(refusal)) from refusal
            raise
        flagged = None if reply.model is None else reply.is_anomaly.count(True)
        rejected = {one.row: one.reason for one in reply.rejected}
        return Receipt(flagged, rejected, reply.notice, reply.skipped)


class RedisDestination:
    def __init__(self, url: str, site: str | None = None) -> None:
        self._site = site
        self._redis = connect(url, _TIMEOUT_SECONDS)
        parts = urlsplit(url)
        self.url = f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}"

    def take(self, batch: Batch, sensor: str) -> Receipt:
        entry = {"body": batch.body, "format": batch.kind, "sensor": sensor, "batch": batch.key}
        entry |= {"site": self._site} if self._site else {}
        entry |= {"options": batch.options} if batch.options else {}
        try:
            with reporting():
                if self._redis.xlen(STREAM) >= MAX_ENTRIES:
                    raise StreamFull(
                        f"The stream is full, at {MAX_ENTRIES} batches. Are the workers running?"
                    )
                self._redis.xadd(STREAM, entry | {"clock": f"{time.time():.3f}"})
        except StoreUnavailable as error:
            denied = (redis.AuthenticationError, redis.exceptions.NoPermissionError)
            if isinstance(error.__cause__, denied):
                raise FlowsieveError(
                    f"{error} Check the URL's user and password. The user needs XADD and XLEN "
                    f"on {STREAM}."
                ) from error
            raise Unreachable(str(error)) from error
        return Receipt()


def destination(url: str, site: str | None = None) -> Destination:
    if site is not None:
        check_sensor_name(site, "site")
    is_redis = url.startswith(("redis://", "rediss://", "unix://"))
    return (RedisDestination if is_redis else HttpDestination)(url, site)

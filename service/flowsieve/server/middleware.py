"""The outermost layer: access, body limits and request metrics, for every route alike."""

import time

from prometheus_client import CollectorRegistry, Counter, Histogram
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from flowsieve.errors import FlowsieveError
from flowsieve.limits import MAX_BODY_BYTES
from flowsieve.server.access import PROBES, Access
from flowsieve.server.bodies import SMALL_BODY_BYTES, Budget, Reception
from flowsieve.server.replies import Refusal, error_reply, status_of
from flowsieve.server.routes.score import Scoring

MAX_REQUESTS = 1_024
_BODY_LIMITS = {
    "/score": MAX_BODY_BYTES,
    "/model": MAX_BODY_BYTES,
    "/verdicts/import": MAX_BODY_BYTES,
    "/verdicts": 16 * 2**20,
    "/verdicts/preview": 16 * 2**20,
}
_REFUSALS = (400, 401, 403, 405, 408, 413, 415, 422, 503)
_LATENCIES = (0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10)
_JSON = (b"content-type", b"application/json")
_SAFE_HEADERS = [
    (b"x-content-type-options", b"nosniff"),
    (b"x-frame-options", b"DENY"),
    (b"referrer-policy", b"no-referrer"),
    (b"cache-control", b"no-store"),
]


class Middleware:
    def __init__(
        self, app: ASGIApp, access: Access, scoring: Scoring, registry: CollectorRegistry
    ) -> None:
        self._app, self._access, self._scoring = app, access, scoring
        self._budget, self._requests = Budget(), 0
        self._latency = Histogram(
            "flowsieve_request_duration_seconds",
            "Time to answer POST /score.",
            buckets=_LATENCIES,
            registry=registry,
        )
        self._refused = Counter(
            "flowsieve_requests_refused",
            "Refused POST /score requests.",
            ["status"],
            registry=registry,
        )
        for status in _REFUSALS:
            self._refused.labels(status)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self._app(scope, receive, send)
            return
        path, headers = scope["path"], dict(scope["headers"])
        self._requests += 1
        try:
            scope["author"] = self._access.check(scope["method"], path, headers)
            if self._requests > MAX_REQUESTS and path not in PROBES:
                raise Refusal(503, "Too many requests are in progress. Try again shortly.")
            with Reception(self._budget, _BODY_LIMITS.get(path, SMALL_BODY_BYTES)) as reception:
                body = await reception.receive(receive, headers)
                if path == "/score":
                    await self._score(scope, headers, body, send)
                else:
                    await self._forward(scope, body, receive, send)
        except FlowsieveError as error:
            if path == "/score":
                self._refused.labels(status_of(error)).inc()
            await error_reply(error)(scope, receive, send)
        finally:
            self._requests -= 1

    async def _score(
        self, scope: Scope, headers: dict[bytes, bytes], body: bytes, send: Send
    ) -> None:
        if scope["method"] != "POST":
            raise Refusal(405, "Flows are scored with POST.")
        started = time.perf_counter()
        answer = await self._scoring(body, headers, scope["query_string"])
        length = (b"content-length", b"%d" % len(answer))
        await send({"type": "http.response.start", "status": 200, "headers": [_JSON, length]})
        await send({"type": "http.response.body", "body": answer})
        self._latency.observe(time.perf_counter() - started)

    async def _forward(self, scope: Scope, body: bytes, receive: Receive, send: Send) -> None:
        unread: list[Message] = [{"type": "http.request", "body": body}]

        async def replay() -> Message:
            return unread.pop() if unread else await receive()

        async def send_safely(message: Message) -> None:
            if message["type"] == "http.response.start":
                message["headers"] = [*message["headers"], *_SAFE_HEADERS]
            await send(message)

        await self._app(scope, replay, send_safely)

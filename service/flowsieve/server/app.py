"""The web application and its server."""

import copy
import gc
import logging
import signal
from collections.abc import Callable
from importlib.metadata import version

from fastapi import Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi_offline import FastAPIOffline
from prometheus_client import CollectorRegistry, disable_created_metrics
from starlette.types import ASGIApp

from flowsieve.errors import FlowsieveError, StoreUnavailable
from flowsieve.server import console, openapi
from flowsieve.server.access import Access
from flowsieve.server.listening import listen, server_for
from flowsieve.server.metrics import node_registry
from flowsieve.server.middleware import Middleware
from flowsieve.server.node import Node
from flowsieve.server.replies import Refusal, error_reply
from flowsieve.server.routes import (
    flows,
    health,
    incidents,
    models,
    review,
    status,
    suppressions,
    verdicts,
)
from flowsieve.server.routes.score import Scoring
from flowsieve.settings import Settings

_ROUTES = (verdicts, review, incidents, suppressions, flows, models, health, status, console)
_SHUTDOWN_SECONDS = 20

log = logging.getLogger(__name__)


def registry_for(node: Node, settings: Settings) -> CollectorRegistry:
    registry = node_registry(node)
    # A service reports the stream too, so that lag is seen when every worker is dead.
    if settings.redis is not None:
        from flowsieve.server.stream.lag import LagCollector

        registry.register(LagCollector(settings.redis.get_secret_value()))
    return registry


def create_app(node: Node, settings: Settings) -> ASGIApp:
    app = FastAPIOffline(
        title="Flowsieve",
        version=version("flowsieve"),
        redoc_url=None,
        # Swagger's badge would send this service's address to a validator on the internet.
        swagger_ui_parameters={"validatorUrl": None},
    )
    disable_created_metrics()  # type: ignore[no-untyped-call]
    app.state.node, app.state.registry = node, registry_for(node, settings)
    for routes in _ROUTES:
        app.include_router(routes.router)
    describe = app.openapi
    app.openapi = lambda: openapi.complete(copy.deepcopy(describe()), node.engine)  # type: ignore[method-assign]

    @app.exception_handler(FlowsieveError)
    async def refuse(_: Request, error: FlowsieveError) -> Response:
        if isinstance(error, StoreUnavailable):
            # Publishing always writes, so its next success clears this.
            node.jobs.note_failure("publish", error)
        return error_reply(error)

    @app.exception_handler(RequestValidationError)
    async def refuse_invalid(_: Request, error: RequestValidationError) -> Response:
        problem = error.errors()[0]
        return error_reply(Refusal(422, f"{problem['loc'][-1]}: {problem['msg']}."))

    return Middleware(app, Access(settings), Scoring(node), app.state.registry)


def serve(node: Node, settings: Settings, on_start: Callable[[], None] | None = None) -> None:
    """Serve until SIGTERM or Ctrl-C, then finish the requests in flight and flush incidents."""
    server = server_for(create_app(node, settings), _SHUTDOWN_SECONDS)
    # uvicorn raises the signal again once it has stopped, which must not cut the flush short.
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, server.handle_exit)
    with listen(settings) as listener, node.running():
        log.info("Listening on %s %s.", settings.url, node.mode)
        if on_start is not None:
            on_start()
        # Start-up's objects live for good, and every full collection would visit them.
        gc.freeze()
        server.run([listener])

"""A worker's /metrics and probes, under the same rules of access as a service's."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route
from starlette.types import Receive, Scope, Send

from flowsieve.server.access import PROBES, Access
from flowsieve.server.app import registry_for
from flowsieve.server.listening import listen, server_for
from flowsieve.server.node import Node
from flowsieve.server.replies import Refusal, error_reply
from flowsieve.server.routes import health
from flowsieve.settings import Settings


@contextmanager
def serving_probes(node: Node, settings: Settings) -> Iterator[None]:
    async def probe(_: Request) -> Response:
        return await health.probe(node)

    routes = [Route("/metrics", health.metrics), *(Route(path, probe) for path in PROBES)]
    app, access = Starlette(routes=routes), Access(settings)
    app.state.registry = registry_for(node, settings)

    async def guarded(scope: Scope, receive: Receive, send: Send) -> None:
        try:
            access.check(scope["method"], scope["path"], dict(scope["headers"]))
        except Refusal as refusal:
            await error_reply(refusal)(scope, receive, send)
        else:
            await app(scope, receive, send)

    server = server_for(guarded, shutdown_seconds=1)
    with listen(settings) as listener:
        thread = threading.Thread(target=server.run, args=([listener],), name="probes")
        thread.start()
        try:
            yield
        finally:
            server.should_exit = True
            thread.join()

"""The socket and the HTTP server, for a service and for a worker's probes."""

import socket

import uvicorn
from starlette.types import ASGIApp

from flowsieve.errors import FlowsieveError
from flowsieve.settings import Settings


def server_for(app: ASGIApp, shutdown_seconds: int) -> uvicorn.Server:
    config = uvicorn.Config(
        app,
        log_config=None,
        access_log=False,
        server_header=False,
        proxy_headers=False,
        lifespan="off",
        ws="none",
        # The Python meter keeps one connection, and ends if that is closed under it.
        timeout_keep_alive=3_600,
        timeout_graceful_shutdown=shutdown_seconds,
    )
    return uvicorn.Server(config)


def listen(settings: Settings) -> socket.socket:
    family = socket.AF_INET6 if ":" in settings.host else socket.AF_INET
    try:
        listener = socket.create_server(
            (settings.host, settings.port), family=family, backlog=2_048
        )
    except OSError as error:
        raise FlowsieveError(
            f"Cannot listen on {settings.url}: {error.strerror}. Choose another --host or --port."
        ) from error
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener

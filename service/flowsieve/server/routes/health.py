"""Probes and metrics."""

from fastapi import APIRouter, Request, Response
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest

from flowsieve.server.replies import TheService, reply

router = APIRouter(tags=["health"])


@router.get("/healthz")
@router.get("/readyz")
async def probe(service: TheService) -> Response:
    """200 whenever flows can be taken, which includes learning mode and a store that is down."""
    down = service.store_problem is not None
    return reply(
        {
            "status": "degraded" if down else "ok",
            "mode": "learning" if service.detector is None else "scoring",
            "store": "down" if down else "up",
        }
    )


@router.get("/metrics", response_class=Response)
async def metrics(request: Request) -> Response:
    """Prometheus metrics."""
    return Response(generate_latest(request.app.state.registry), media_type=CONTENT_TYPE_LATEST)

"""Probes and metrics."""

from fastapi import APIRouter, Request, Response
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest

from flowsieve.server.dependencies import TheNode
from flowsieve.server.replies import reply

router = APIRouter(tags=["health"])


@router.get("/healthz")
@router.get("/readyz")
async def probe(node: TheNode) -> Response:
    """200 whenever flows can be taken, which includes learning mode and a store that is down."""
    down = node.jobs.store_problem is not None
    return reply(
        {
            "status": "degraded" if down else "ok",
            "mode": "scoring" if node.engine.models.running.scorers else "learning",
            "store": "down" if down else "up",
        }
    )


@router.get("/metrics", response_class=Response)
async def metrics(request: Request) -> Response:
    """Prometheus metrics."""
    return Response(generate_latest(request.app.state.registry), media_type=CONTENT_TYPE_LATEST)

"""Routes for the flow log."""

import io
import math
from typing import Annotated

from fastapi import APIRouter, Query, Response
from pydantic import AwareDatetime

from flowsieve.pipeline.logged import current_log, logged_sample
from flowsieve.server.replies import TheService, reply

router = APIRouter(prefix="/flows", tags=["flow log"])


@router.get("")
def search_flows(
    service: TheService,
    address: Annotated[str | None, Query(max_length=64, description="Either end.")] = None,
    since: AwareDatetime | None = None,
    until: AwareDatetime | None = None,
    limit: Annotated[int, Query(ge=1, le=5_000)] = 200,
) -> Response:
    """Logged flows, flagged or not, newest first."""
    start = -math.inf if since is None else since.timestamp()
    end = math.inf if until is None else until.timestamp()
    return reply({"flows": current_log(service).search(address, start, end, limit)})


@router.get("/sample", response_class=Response)
def download_sample(service: TheService) -> Response:
    """The sample that is kept for training, as Parquet."""
    buffer = io.BytesIO()
    logged_sample(service).write_parquet(buffer, row_group_size=20_000)
    return Response(buffer.getvalue(), media_type="application/vnd.apache.parquet")

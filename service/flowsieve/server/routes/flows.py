"""Routes for the flow log."""

import io
import math
import time
from contextlib import suppress
from typing import Annotated

from fastapi import APIRouter, Query, Response
from pydantic import AwareDatetime

from flowsieve.errors import Conflict, StoreUnavailable
from flowsieve.history.flow_log.log import FlowLog
from flowsieve.server.dependencies import Source, TheNode
from flowsieve.server.node import Node
from flowsieve.server.replies import reply

router = APIRouter(prefix="/flows", tags=["flow log"])


def current_log(node: Node) -> FlowLog:
    """The log, with every flow so far written to it."""
    if node.engine.flow_log is None:
        raise Conflict("The flow log is turned off. Start the service with --flow-log-mb above 0.")
    node.write_log(everything=True)
    return node.engine.flow_log


def partial_notice(node: Node) -> str | None:
    """Says so if other processes hold some of the flows."""
    if node.jobs.store_problem is None:
        with suppress(StoreUnavailable):
            return node.replicas.elsewhere(time.time())
    return None


def logged_source(node: Node, source: str | None) -> str:
    """The source to take from the log's sample: the one named, or else the only one."""
    sources = current_log(node).sources()
    if not sources:
        advice = partial_notice(node) or "Send some: flowsieve watch PATH --to URL"
        raise Conflict(f"No flows have been gathered yet. {advice}")
    if source is None and len(sources) == 1:
        return next(iter(sources))
    if source not in sources:
        problem = "No flows of that source have been gathered." if source else "Name a source."
        raise Conflict(f"{problem} The flow log has these: {', '.join(sources)}.")
    return source


@router.get("")
def search_flows(
    node: TheNode,
    address: Annotated[str | None, Query(max_length=64, description="Either end.")] = None,
    site: Annotated[str | None, Query(max_length=64)] = None,
    since: AwareDatetime | None = None,
    until: AwareDatetime | None = None,
    limit: Annotated[int, Query(ge=1, le=5_000)] = 200,
) -> Response:
    """Logged flows, flagged or not, newest first."""
    start = -math.inf if since is None else since.timestamp()
    end = math.inf if until is None else until.timestamp()
    flows = current_log(node).search(address, start, end, limit, site)
    return reply({"flows": flows, "notice": partial_notice(node)})


@router.get("/sample", response_class=Response)
def download_sample(node: TheNode, source: Source = None) -> Response:
    """One source's sample for training, as Parquet."""
    source, buffer = logged_source(node, source), io.BytesIO()
    current_log(node).sample(source).write_parquet(buffer, row_group_size=20_000)
    headers = {"X-Flowsieve-Notice": notice} if (notice := partial_notice(node)) else None
    return Response(buffer.getvalue(), headers=headers, media_type="application/vnd.apache.parquet")

"""What routes are given."""

from contextlib import suppress
from typing import Annotated

from fastapi import Depends, Query, Request

from flowsieve.engine import Engine
from flowsieve.errors import StoreUnavailable
from flowsieve.server.node import Node


async def _node(request: Request) -> Node:
    node: Node = request.app.state.node
    return node


TheNode = Annotated[Node, Depends(_node)]


async def _engine(node: TheNode) -> Engine:
    return node.engine


def _settled(node: TheNode) -> Engine:
    node.settle()
    return node.engine


def _caught_up(node: TheNode) -> Engine:
    if node.jobs.store_problem is None:
        with suppress(StoreUnavailable):
            node.engine.verdicts.refresh()
    node.engine.models.refit(node.engine.verdicts)
    return node.engine


async def _body(request: Request) -> bytes:
    return await request.body()


async def _author(request: Request) -> str:
    return str(request.scope["author"])


TheEngine = Annotated[Engine, Depends(_engine)]
#: Its incidents include the flows that this process has taken.
Settled = Annotated[Engine, Depends(_settled)]
#: It has other replicas' verdicts, if the store allows, and the cached ones otherwise.
CaughtUp = Annotated[Engine, Depends(_caught_up)]
Body = Annotated[bytes, Depends(_body)]
#: The Basic user name, or "analyst".
Author = Annotated[str, Depends(_author)]
Source = Annotated[str | None, Query(max_length=64, description="As /status lists them.")]

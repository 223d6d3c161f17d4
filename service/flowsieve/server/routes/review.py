"""The route for the review queue."""

from typing import Annotated

from fastapi import APIRouter, Query, Response

from flowsieve.errors import Conflict
from flowsieve.feedback.questions import questions
from flowsieve.feedback.review import MAX_ITEMS
from flowsieve.server.dependencies import CaughtUp, Source, TheNode
from flowsieve.server.replies import reply
from flowsieve.server.routes.flows import current_log, logged_source, partial_notice

router = APIRouter(tags=["verdicts"])


@router.get("/review")
def review_queue(
    node: TheNode,
    engine: CaughtUp,
    source: Source = None,
    limit: Annotated[int, Query(ge=1, le=MAX_ITEMS)] = 30,
) -> Response:
    """Logged flows that are worth a verdict, best first. `flows` can be posted to /verdicts."""
    scorers = engine.models.running.scorers
    if source is None and scorers:
        logged = current_log(node).sources()
        source = max(reversed(list(scorers)), key=lambda one: one in logged)
    if source is None or source not in scorers:
        raise Conflict(
            "The review queue needs a model, and one trained with no labels will do: "
            "flowsieve train --from URL --out MODEL, then flowsieve install MODEL --to URL"
        )
    items = questions(scorers[source], current_log(node), logged_source(node, source), limit)
    return reply({"items": items, "source": source, "notice": partial_notice(node)})

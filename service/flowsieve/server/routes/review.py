"""The route for the review queue."""

from typing import Annotated

from fastapi import APIRouter, Query, Response

from flowsieve.feedback.questions import questions
from flowsieve.feedback.review import MAX_ITEMS
from flowsieve.server.replies import TheService, reply

router = APIRouter(tags=["verdicts"])


@router.get("/review")
def review_queue(
    service: TheService, limit: Annotated[int, Query(ge=1, le=MAX_ITEMS)] = 30
) -> Response:
    """Logged flows that are worth a verdict, best first. `flows` can be posted to /verdicts."""
    return reply({"items": questions(service, limit)})

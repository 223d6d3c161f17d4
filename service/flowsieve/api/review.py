"""The route for the review queue."""

from typing import Annotated

from fastapi import APIRouter, Query, Response

from flowsieve.api.replies import TheService, reply
from flowsieve.pipeline.reviewing import questions
from flowsieve.scoring.review import MAX_ITEMS

router = APIRouter(tags=["verdicts"])


@router.get("/review")
def review_queue(
    service: TheService, limit: Annotated[int, Query(ge=1, le=MAX_ITEMS)] = 30
) -> Response:
    """Logged flows that are worth a verdict, best first. `flows` can be posted to /verdicts."""
    return reply({"items": questions(service, limit)})

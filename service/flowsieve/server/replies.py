"""JSON replies, and the status that each error gets."""

from typing import Any

import msgspec
from fastapi import Response

from flowsieve import errors


class Refusal(errors.FlowsieveError):
    """A request that is refused for a reason that only HTTP has."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


_STATUSES: dict[type[errors.FlowsieveError], int] = {
    errors.UnreadableFlows: 400,
    errors.NotFound: 404,
    errors.Conflict: 409,
    errors.TooLarge: 413,
    errors.StoreUnavailable: 503,
}
_HEADERS = {
    401: {"WWW-Authenticate": 'Basic realm="Flowsieve", charset="UTF-8"'},
    405: {"Allow": "POST"},
    503: {"Retry-After": "1"},
}


def reply(content: Any, status: int = 200) -> Response:
    return Response(msgspec.json.encode(content), status, _HEADERS.get(status), "application/json")


def status_of(error: errors.FlowsieveError) -> int:
    return error.status if isinstance(error, Refusal) else _STATUSES.get(type(error), 422)


def error_reply(error: errors.FlowsieveError) -> Response:
    # The message may quote a request, and JSON can spell text that UTF-8 cannot.
    return reply({"detail": str(error).encode(errors="replace").decode()}, status_of(error))

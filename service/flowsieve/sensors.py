"""What a sender may be called, and how its clock compares with the service's."""

import math
import re
import socket

from flowsieve.errors import UnreadableFlows

DEFAULT_SENSOR = "default"
_NAME = re.compile(r"[A-Za-z0-9][\w.-]{0,62}", re.ASCII)
# Less than this may be the time that a batch took to travel.
_CLOCK_SLACK_SECONDS = 2


def check_sensor_name(name: str, of: str = "sensor") -> None:
    if not _NAME.fullmatch(name):
        raise UnreadableFlows(
            f"A {of}'s name is up to 63 letters, digits, dots, dashes and underscores."
        )


def host_sensor() -> str:
    name = re.sub(r"[^\w.-]+", "-", socket.gethostname(), flags=re.ASCII).lstrip("._-")
    return name[:63] or DEFAULT_SENSOR


def clock_error(said: bytes | None, now: float) -> float | None:
    """How far ahead is a sender that says it is this many seconds since 1970."""
    if said is None:
        return None
    try:
        error = float(said) - now
    except ValueError:
        return None
    return error if math.isfinite(error) else None


def delay_and_clock_error(
    now: float, ends: tuple[float, float] | None, senders_error: float | None
) -> tuple[float | None, float | None]:
    """`ends` are the median and the latest end of flows that have just arrived.

    The meter may be on another machine than the sender, or write another zone's time. A flow that
    ends in the future shows that, but one that ends in the past may only be late.
    """
    if ends is None:
        return None, senders_error
    middle, last = ends
    error = senders_error
    if last - now > (error or 0) + _CLOCK_SLACK_SECONDS:
        error = last - now
    return max(now + (error or 0) - middle, 0), error

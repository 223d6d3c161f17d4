"""Which hours the slow detections have yet to judge, and when each is due."""

from collections.abc import Iterable

import msgspec

from flowsieve.history.rollups import HOURS
from flowsieve.history.totals import SLOTS_IN_DAY

#: An hour is judged once flows have ended this many windows after it, or once it has had no new
#: flows for this long. A flow that comes later still has its hour judged again.
LATE_SLOTS, IDLE_SECONDS = 1, 8


class Backlog(msgspec.Struct, frozen=True):
    """What a new leader needs in order to carry on."""

    #: Every hour that grew up to this position has been judged, or is listed.
    through: int
    hours: frozenset[int] = frozenset()
    #: Names the watchlists that the history has been checked against.
    watchlists: str = ""


class Schedule:
    def __init__(self) -> None:
        #: When each waiting hour last grew.
        self._waiting: dict[int, float] = {}
        self._passed: set[int] = set()

    @property
    def waiting(self) -> frozenset[int]:
        return frozenset(self._waiting)

    def note(self, slots: Iterable[int], now: float) -> None:
        """These windows have grown."""
        for slot in sorted(slots):
            self._waiting[slot // HOURS.slots] = now
            # No further back than a day, so that a wrong clock hurries no other sensor's hours.
            ended = range((slot - SLOTS_IN_DAY) // HOURS.slots, (slot - LATE_SLOTS) // HOURS.slots)
            self._passed.update(self._waiting.keys() & ended)

    def hurry(self, slot: int) -> None:
        self._passed.add(slot // HOURS.slots)

    def take(self, now: float) -> set[int]:
        """The hours that are due, which then no longer wait."""
        idle = {hour for hour, grew in self._waiting.items() if now - grew >= IDLE_SECONDS}
        due, self._passed = idle | self._passed, set()
        for hour in due:
            del self._waiting[hour]
        return due

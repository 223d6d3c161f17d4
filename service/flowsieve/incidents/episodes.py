"""Which incident each attack went to, so that one which pauses for hours is still one incident."""

from collections.abc import Iterable

import msgspec

from flowsieve.detections.rule import Kind
from flowsieve.history.past import HOURS_IN_DAY, MEMORY_DAYS
from flowsieve.store import Transaction

#: An attack that comes back within this many hours is the same one. A nightly one drifts a little.
PAUSE_HOURS = HOURS_IN_DAY + 2

_EPISODES = "episodes"
_MAX_ATTACKS, _MAX_EPISODES = 200_000, 40


class Episode(msgspec.Struct, frozen=True, array_like=True):
    incident: str
    first_hour: int
    last_hour: int


def attack(kind: Kind, site: str, source: str | None, *apart_by: object) -> str:
    """What the alerts of one attack share, whether they are fast or slow."""
    return "\x1f".join(map(str, (kind, site, source or "", *apart_by)))


class Episodes:
    def __init__(self, transaction: Transaction, now: float) -> None:
        self._transaction, self._now = transaction, now

    def prefetch(self, attacks: Iterable[str]) -> None:
        self._transaction.prefetch(_EPISODES, attacks)

    def _all(self, key: str) -> list[Episode]:
        return self._transaction.load(_EPISODES, key, list[Episode]) or []

    def near(self, key: str, first: int, last: int) -> list[Episode]:
        # A new entry on a watchlist is checked against all the history, and pages once for it.
        pause = MEMORY_DAYS * HOURS_IN_DAY if key.startswith("watchlist") else PAUSE_HOURS
        episodes = self._all(key)
        return [
            e for e in episodes if first - pause <= e.last_hour and e.first_hour <= last + pause
        ]

    def extend(self, key: str, incident: str, first: int, last: int) -> None:
        """The incident takes over from the episodes near those hours."""
        near = self.near(key, first, last)
        first = min([first, *(one.first_hour for one in near)])
        whole = Episode(incident, first, max([last, *(one.last_hour for one in near)]))
        if near != [whole]:
            kept = [*(one for one in self._all(key) if one not in near), whole][-_MAX_EPISODES:]
            self._transaction.put(_EPISODES, key, msgspec.json.encode(kept), self._now)

    def trim(self) -> None:
        if self._transaction.changes.get(_EPISODES):
            self._transaction.trim(_EPISODES, _MAX_ATTACKS)

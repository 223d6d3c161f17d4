"""How busy each host and server usually gets, and how long each site has been watched.

Both are in the flows' own time and look back only `MEMORY_SLOTS`, so flows from a sensor whose
clock is far off have a past of their own, and change nobody else's.
"""

from collections.abc import Iterable
from itertools import pairwise, permutations
from typing import NamedTuple

import msgspec

from flowsieve.history.totals import SLOTS_IN_DAY
from flowsieve.store import Transaction

MAX_BASELINES = 200_000
MEMORY_SLOTS = 30 * SLOTS_IN_DAY

_BASELINES, _WATCHED, _RUNS = "peaks", "watched", "runs"
# A job is routine once it has run on this many earlier days, or in two earlier weeks.
ROUTINE_DAYS, _WEEK_DAYS = 3, 6
# A peak counts for half as much after a week.
_HALF_LIFE = 7 * SLOTS_IN_DAY
_MAX_PEAKS, _NEWEST_PEAKS = 16, 4
_MAX_DAYS, _MAX_SITES = 100, 1_000


class Peak(NamedTuple):
    flows: float
    #: The limit that the window reached, if it did.
    reached: float | None = None


#: By slot, in the order that they were written. Only records and alerts are kept.
Peaks = dict[int, Peak]
_decode = msgspec.msgpack.Decoder(Peaks).decode


class Baselines:
    def __init__(self, transaction: Transaction, subjects: Iterable[str], now: float) -> None:
        self._transaction, self._now = transaction, now
        transaction.prefetch(_BASELINES, subjects)

    def _peaks(self, subject: str) -> Peaks:
        stored = self._transaction.get(_BASELINES, subject)
        return {} if stored is None else _decode(stored)

    def usual(self, subject: str, slot: int) -> float:
        """The subject's busiest earlier window, faded by its age."""
        # The window before is left out, because it may hold the start of the same attack.
        ages = ((slot - at, peak.flows) for at, peak in self._peaks(subject).items())
        faded = (n * 0.5 ** (age / _HALF_LIFE) for age, n in ages if 1 < age <= MEMORY_SLOTS)
        return max(faded, default=0.0)

    def under_way(self, subject: str, slot: int) -> float | None:
        """The limit that the window before reached. An attack keeps it for as long as it lasts."""
        return self._peaks(subject).get(slot - 1, Peak(0)).reached

    def learn(self, subject: str, slot: int, peak: Peak, usual: float) -> None:
        stored = self._peaks(subject)
        peaks = {at: one for at, one in stored.items() if not 1 < (slot - at) / MEMORY_SLOTS <= 2}
        if peak.reached or peak.flows > usual or slot in peaks:
            peaks[slot] = peak
        # The windows on each side of an alert may hold its start and its end, and teach no more.
        near = {at: peaks[at] for at in (slot - 1, slot, slot + 1) if at in peaks}
        for alert, beside in permutations(near, 2):
            if abs(alert - beside) == 1 and near[alert].reached and not near[beside].reached:
                peaks[beside] = Peak(min(peaks[beside].flows, near[alert].flows))
        if peaks == stored:
            return
        if len(peaks) > _MAX_PEAKS:
            # The one that is soonest followed by another, so that the rest stay spread over time.
            gaps = {at: following - at for at, following in pairwise(sorted(peaks))}
            older = [at for at in list(peaks)[:-_NEWEST_PEAKS] if at in gaps]
            del peaks[min(older, key=lambda at: (gaps[at], peaks[at].flows))]
        self._transaction.put(_BASELINES, subject, msgspec.msgpack.encode(peaks), self._now)

    def note_run(self, subject: str, slot: int, count: int) -> int:
        """Note a count that is far above the baseline, and give the highest that is routine."""
        runs, today = (
            self._transaction.load(_RUNS, subject, dict[int, int]) or {},
            slot // SLOTS_IN_DAY,
        )
        if count > runs.get(today, 0):
            kept = dict(list((runs | {today: count}).items())[-_MAX_DAYS:])
            self._transaction.put(_RUNS, subject, msgspec.json.encode(kept), self._now)
        ages = {
            today - day: n
            for day, n in runs.items()
            if 0 < today - day <= MEMORY_SLOTS // SLOTS_IN_DAY
        }
        daily = sorted(ages.values(), reverse=True)[ROUTINE_DAYS - 1 : ROUTINE_DAYS]
        # A day's slack, for a job that runs around midnight.
        weekly = (min(ages[a], ages[b]) for a in ages for b in ages if min(a, b - a) >= _WEEK_DAYS)
        return max((*daily, *weekly), default=0)

    def watch(self, site: str, slot: int) -> bool:
        """Note that a site has flows in a slot, and say whether it had some a day before."""
        firsts = self._transaction.load(_WATCHED, site, dict[int, int]) or {}
        if slot < firsts.get(day := slot // SLOTS_IN_DAY, slot + 1):
            kept = dict(list((firsts | {day: slot}).items())[-_MAX_DAYS:])
            self._transaction.put(_WATCHED, site, msgspec.json.encode(kept), self._now)
        return any(SLOTS_IN_DAY <= slot - first <= MEMORY_SLOTS for first in firsts.values())

    def trim(self) -> None:
        for table, bound in (
            (_BASELINES, MAX_BASELINES),
            (_RUNS, MAX_BASELINES),
            (_WATCHED, _MAX_SITES),
        ):
            if self._transaction.changes.get(table):
                self._transaction.trim(table, bound)

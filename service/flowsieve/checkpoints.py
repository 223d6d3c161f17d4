"""The slow half of the engine: when an hour is over, judge it against the days before.

`take` belongs with the merging of totals. `run` shares nothing with that, and can take minutes on
a large site, so a service gives it a thread of its own.
"""

from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass

import msgspec
import polars as pl

from flowsieve.detections import slow_detector
from flowsieve.feedback.rulings import Rulings
from flowsieve.flows.watchlists import Watchlist, Watchlists, listed
from flowsieve.history.history import History
from flowsieve.history.past import HOURS_IN_DAY, Past
from flowsieve.history.recent import Segment
from flowsieve.history.rollups import HOURS
from flowsieve.history.schedule import Backlog, Schedule
from flowsieve.incidents.grouping import Change
from flowsieve.incidents.repository import IncidentRepository
from flowsieve.site_settings import SiteSettings
from flowsieve.store import Store, Transaction
from flowsieve.store.protocol import META

_BACKLOG = "checkpoint-backlog"
_PAIRS_REMEMBERED = 100_000


@dataclass(frozen=True)
class Due:
    hours: set[int]
    segments: Sequence[Segment]
    tail: pl.DataFrame | None
    watchlists: Sequence[Watchlist]
    #: Whether the whole history is to be checked against them.
    lists_changed: bool
    #: What is left once it has run.
    backlog: Backlog


class Checkpoints:
    def __init__(
        self,
        store: Store,
        history: History,
        incidents: IncidentRepository,
        settings: SiteSettings,
        watchlists: Watchlists,
    ) -> None:
        self._store, self._history, self._incidents = store, history, incidents
        self._settings, self._watchlists = settings, watchlists
        self._schedule = Schedule()
        self._checked_lists = ""
        self._hurried: set[tuple[str, str]] = set()

    def resume(self, judged: int, now: float) -> None:
        """Take on the hours that the last leader left. With no last leader, start at `judged`."""
        if (backlog := Transaction(self._store).load(META, _BACKLOG, Backlog)) is None:
            self._save(backlog := Backlog(judged))
        self._checked_lists = backlog.watchlists
        self._schedule.note(self._history.recent.slots_after(backlog.through), now)
        self._schedule.note((hour * HOURS.slots for hour in backlog.hours), now)

    def note(self, totals: pl.DataFrame, now: float) -> None:
        self._schedule.note(totals["slot"].unique(), now)
        if lists := self._watchlists.current:
            # A listed address needs no hour's evidence, so its first flow brings the hour forward.
            hits = listed(pl.concat([totals["src_ip"], totals["dst_ip"]]), lists)["address"]
            is_listed = pl.any_horizontal(pl.col("src_ip", "dst_ip").is_in(hits.implode()))
            rows = totals.filter(is_listed, "inside", "counted").select("src_ip", "dst_ip", "slot")
            if len(self._hurried) > _PAIRS_REMEMBERED:
                self._hurried.clear()
            for source, target, slot in rows.unique().iter_rows():
                if (source, target) not in self._hurried:
                    self._hurried.add((source, target))
                    self._schedule.hurry(slot)

    def take(self, now: float) -> Due | None:
        """What is due, with the history as it stands."""
        lists, hours, recent = (
            self._watchlists.current,
            self._schedule.take(now),
            self._history.recent,
        )
        versions = " ".join(one.version for one in lists)
        changed = bool(lists) and versions != self._checked_lists
        if not hours and not changed:
            return None
        backlog = Backlog(recent.through, self._schedule.waiting, versions)
        return Due(hours, list(recent.segments), recent.tail, lists, changed, backlog)

    def put_back(self, due: Due, now: float) -> None:
        self._schedule.note((hour * HOURS.slots for hour in due.hours), now)

    def run(self, due: Due, rulings: Rulings, now: float) -> Iterator[list[Change]]:
        """Each day's changes. They are stored before they are given out, for the caller to tell."""
        slow, measures = self._settings.slow.values(), self._settings.measures
        with closing(self._history.database()) as database:
            past = Past(database, self._history.rollups, due.segments, due.tail)
            # Late flows are part of the last day of the hours that followed them.
            following = {hour + later for hour in due.hours for later in range(HOURS_IN_DAY)}
            passes = [(following - due.backlog.hours, list(slow))]
            if due.lists_changed:
                passes.append(
                    (past.hours - passes[0][0], [d for d in slow if d.kind == "watchlist"])
                )
            for hours, detections in passes:
                for found in slow_detector.judge(
                    past, hours, detections, measures, due.watchlists, rulings.confirmed
                ):
                    yield self._incidents.join_slow(found, rulings.cleared, now) if found else []
        self._save(due.backlog)
        self._checked_lists = due.backlog.watchlists

    def _save(self, backlog: Backlog) -> None:
        self._store.transact(
            _BACKLOG, lambda one: one.put(META, _BACKLOG, msgspec.json.encode(backlog))
        )

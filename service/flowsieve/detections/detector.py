"""From a window's totals and the baselines of earlier windows to its alerts.

The alerts depend on which flows a window holds, and not on how or when they arrived.
"""

import heapq
import math
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from operator import attrgetter

import numpy as np
import polars as pl
from numpy.typing import NDArray

from flowsieve.detections import counting
from flowsieve.detections.rule import FACTOR, PAIR, Alert, Rule
from flowsieve.detections.screen import Screen
from flowsieve.history.baselines import Baselines, Peak
from flowsieve.history.history import History
from flowsieve.history.windows import ByWindow
from flowsieve.store import Store, Transaction

ALERTS = ByWindow("window-alerts", list[Alert])
#: Of one rule in one window. Those with the highest counts are kept.
MAX_ALERTS = 1_000

# An attack raises the limit only this much, however long it lasts, so it cannot hide the next,
# while a host that is often that busy stops paging.
_GROWTH = 1.15
# In a larger window, counts that cannot yet alert are put off until it has been quiet for a while.
_ALWAYS_EXACT_ROWS, _QUIET_SECONDS = 20_000, 10
# Counting sources that repeat themselves is slow, so it waits for a server's flows to grow by this.
_ALIKE_GROWTH = 0.05
_FEWEST_CELLS, _MOST_CELLS, _ROWS_A_CELL = 2**8, 2**19, 8
_RARE_SHARE = 0.1
_WINDOWS_KEPT = 8
_MOST_FLOWS = 2**30


@dataclass
class _Window:
    cells: int
    #: The position up to which the screens have seen its rows.
    screened: int
    screens: dict[str, Screen]
    sites: set[str] = field(default_factory=set)
    touched: float = 0.0

    def inexact(self) -> list[str]:
        return [key for key, screen in self.screens.items() if not screen.is_exact]


class Detector:
    def __init__(self, store: Store, history: History, rules: Mapping[str, Rule]) -> None:
        self._store, self._history, self._windows = store, history, history.windows
        self._rules = rules
        #: The kind, site and host of each attack that an analyst has confirmed.
        self.confirmed: Collection[tuple[str, str, str]] = ()
        self._open: dict[int, _Window] = {}

    def forget(self, slots: Iterable[int]) -> None:
        for slot in slots:
            self._open.pop(slot, None)

    def judge(self, slots: Collection[int], now: float) -> set[int]:
        """Bring these windows' stored alerts up to date, and return all the slots that it judged.

        Other windows may be due too: those that a new one needs for its baselines, and quiet ones.
        """
        newest = max((slot for slot in slots if slot not in self._open), default=-math.inf)
        exact: dict[int, Collection[str]] = {}
        for slot, window in self._open.items():
            if slot < newest - 1:
                exact[slot] = window.inexact()
            elif slot not in slots and now - window.touched >= _QUIET_SECONDS:
                # A rule at a time, so that no new alert waits long behind this.
                exact[slot] = window.inexact()[:1]
        exact |= {
            slot: self._rules for slot in slots if self._windows.rows(slot) < _ALWAYS_EXACT_ROWS
        }
        judged = {*slots, *(slot for slot, rules in exact.items() if rules)}
        if judged:
            self._screen(slots, now)
            self._count(judged, exact, now)
        by_age = sorted(self._open, key=lambda slot: (self._open[slot].touched, slot))
        self.forget(by_age[:-_WINDOWS_KEPT])
        return judged

    def _screen(self, slots: Collection[int], now: float) -> None:
        for slot in slots:
            rows, window = self._windows.rows(slot), self._open.get(slot)
            if window is None or _ROWS_A_CELL * window.cells < min(
                rows, _ROWS_A_CELL * _MOST_CELLS
            ):
                cells = min(max(2 ** rows.bit_length(), _FEWEST_CELLS), _MOST_CELLS)
                screens = {key: Screen(cells, _fewest(rule)) for key, rule in self._rules.items()}
                window = self._open[slot] = _Window(cells, self._windows.start(slot), screens)
            window.touched = now
        positions = {slot: self._open[slot].screened for slot in slots}
        for slot, some in counting.to_screen(self._windows, positions) if slots else ():
            self._open[slot].sites.update(some["site"].unique())
            for key, screen in self._open[slot].screens.items():
                screen.add(*counting.subjects_of(some, key))
        for slot in slots:
            self._open[slot].screened = self._windows.through

    def _count(self, slots: Collection[int], exact: dict[int, Collection[str]], now: float) -> None:
        due: dict[str, dict[int, NDArray[np.intp]]] = {}
        for slot in slots:
            for key, screen in self._open[slot].screens.items():
                if len(cells := screen.due(key in exact.get(slot, ()))):
                    due.setdefault(key, {})[slot] = cells
        if due:
            masks = {slot: self._open[slot].cells - 1 for some in due.values() for slot in some}
            few = _RARE_SHARE * sum(map(self._windows.rows, masks))
            rare = [k for k in due if sum(self._open[s].screens[k].rows for s in masks) < few]
            counting.gather(self._windows, due, masks, rare, self._history.prevalence.around(masks))
        counts = {key: self._with_shortfalls(key) for key in due}

        def plan(transaction: Transaction) -> dict[str, NDArray[np.int64]]:
            self._windows.claim(transaction, slots, now)
            subjects = (
                one
                for key, some in counts.items()
                for one in _busy(self._rules[key], some)["subject"]
            )
            baselines = Baselines(transaction, subjects, now)
            watched = ((site, slot) for slot in sorted(slots) for site in self._open[slot].sites)
            warm = {one for one in watched if baselines.watch(*one)}
            # A subject that is alerting is always due, so these are all of each window's alerts.
            alerts: dict[int, list[Alert]] = {slot: [] for slot in slots}
            rooms = {}
            for key, some in counts.items():
                found: dict[int, list[Alert]] = {}
                rooms[key] = _room(self._rules[key], some)
                for place, slot, room, alert in _weigh(
                    key, self._rules[key], some, baselines, warm, self.confirmed
                ):
                    rooms[key][place] = room
                    if room <= 0:
                        found.setdefault(slot, []).append(alert)
                for slot, raised in found.items():
                    alerts[slot] += heapq.nlargest(MAX_ALERTS, raised, attrgetter("count"))
            ALERTS.write(transaction, alerts, now)
            baselines.trim()
            return rooms

        for key, room in self._store.transact("detections", plan).items():
            found_in, hashes = counts[key]["slot"].to_numpy(), counts[key]["hash"].to_numpy()
            for slot, cells in due[key].items():
                own = slice(*np.searchsorted(found_in, [slot, slot + 1]))
                self._open[slot].screens[key].counted(cells, hashes[own], room[own])

    def _with_shortfalls(self, key: str) -> pl.DataFrame:
        rule, database = self._rules[key], self._windows.database
        counts = counting.count(database, key, Screen.busy_from(_fewest(rule)))
        short = np.zeros(counts.height)
        high = (counts["count"] >= min(rule.floors)).to_numpy()
        if rule.shortfall is not None and high.any():
            subjects = counts.filter(high).with_columns(floor=min(rule.floors))
            short[high] = rule.shortfall(self._history, subjects).to_numpy()
        return counts.with_columns(short=short).with_row_index("place")


def _fewest(rule: Rule) -> int:
    """The fewest flows that can give a count that is worth remembering."""
    return min(rule.remembered_from * rule.alike, _MOST_FLOWS)


def _busy(rule: Rule, counts: pl.DataFrame) -> pl.DataFrame:
    return counts.filter(counts["count"] >= rule.remembered_from)


def _room(rule: Rule, counts: pl.DataFrame) -> NDArray[np.int64]:
    """How many flows each subject can have before it is counted again, whatever its baseline."""
    room = min(rule.floors) - counts["count"].to_numpy()
    return np.asarray(np.maximum(room, _patience(rule) * counts["flows"].to_numpy()), np.int64)


def _patience(rule: Rule) -> float:
    return _ALIKE_GROWTH if rule.alike > 1 else 0


def _weigh(
    key: str,
    rule: Rule,
    counts: pl.DataFrame,
    baselines: Baselines,
    warm: set[tuple[str, int]],
    confirmed: Collection[tuple[str, str, str]],
) -> Iterator[tuple[int, int, int, Alert]]:
    """Each busy subject's place, slot, flows to go until it alerts, and its would-be alert."""
    for row in _busy(rule, counts).iter_rows(named=True):
        slot, count = row["slot"], row["count"]
        usual = baselines.usual(row["subject"], slot) if rule.has_baseline else 0
        limit = max(FACTOR * usual, rule.floors[(row["site"], slot) in warm])
        limit = min(limit, baselines.under_way(row["subject"], slot) or limit)
        short = 0 if rule.until_known and usual else row["short"]
        room = math.ceil(max(limit - count, short))
        if rule.has_baseline:
            learnt = Peak(count) if room > 0 else Peak(_GROWTH * limit / FACTOR, limit)
            baselines.learn(row["subject"], slot, learnt, usual)
        host = row.get("src_ip") or row.get("dst_ip")
        # Flagged flows are no job, however often they come.
        if room <= 0 and rule.scope is not None:
            routine = baselines.note_run(row["subject"], slot, count)
            if (rule.kind, row["site"], host) not in confirmed:
                room = max(room, FACTOR * routine - count)
        if room > 0:
            room = max(room, int(_patience(rule) * row["flows"]))
        src_ip, dst_ip, port = map(row.get, PAIR)
        alert = Alert(
            key,
            row["site"],
            row["suppressed"],
            src_ip,
            dst_ip,
            port,
            count,
            round(usual),
            rule.remembered_from,
        )
        yield row["place"], slot, room, alert

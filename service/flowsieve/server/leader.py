"""While this process holds the lease: merge every process's totals, detect, and tell."""

import logging
import threading
import time
from collections import Counter

from flowsieve.checkpoints import Checkpoints, Due
from flowsieve.engine import Engine
from flowsieve.errors import StoreUnavailable
from flowsieve.history.database import HistoryUnavailable
from flowsieve.history.history import History
from flowsieve.history.stream import Mark, Progress, TotalsStream
from flowsieve.history.totals import WINDOW_SECONDS
from flowsieve.history.windows import Superseded
from flowsieve.incidents.grouping import Change
from flowsieve.incidents.incident import SEVERITIES
from flowsieve.server.eve import EveWriter
from flowsieve.store.lease import Lease

# Even for a reader it rests this many times as long as a round took, up to a limit.
_REST, _LONGEST_REST_SECONDS = 2, 0.5
# Each round has a fixed cost, so they come only this often unless a reader is waiting.
_ROUND_SECONDS = 3
# Short, since after a replay of many days several checkpoints follow one another.
_LONGEST_CHECK_REST_SECONDS = 2
_SAVE_SECONDS = 300
_ROWS_IN_ROUND = 2_000_000

log = logging.getLogger(__name__)


class Leader:
    def __init__(
        self, engine: Engine, stream: TotalsStream, lease: Lease, eve: EveWriter | None
    ) -> None:
        self._engine, self._stream, self.lease, self._eve = engine, stream, lease, eve
        self._term = 0
        self._history: History | None = None
        self._merged = self._judged = Mark()
        self._again = 0
        self._doubted = self._is_leaving = False
        self._rested_at = self._due_at = self._saved_at = 0.0
        self._told: Progress | None = None
        #: Handed from `step` to `look_back`, and handed back if it could not be run.
        self._checkpoint: tuple[Checkpoints, Due] | None = None
        self._failed: Due | None = None
        self._checked_at = 0.0
        self._telling = threading.Lock()
        self._problems: dict[str, str | None] = {}
        #: Incidents that this process opened or raised to each severity.
        self.raised: Counter[str] = Counter(dict.fromkeys(SEVERITIES, 0))
        self.dropped_events = self.failed_rounds = 0

    def step(self, now: float, hurry: bool = False) -> None:
        """Do a round, if one is due."""
        if self._term != self.lease.term or not self.lease.is_held:
            self._step_down()
        if not self.lease.is_held or (time.monotonic() < self._rested_at and not hurry):
            return
        began = time.monotonic()
        if not (hurry or began >= self._due_at or self._stream.awaited() > self._judged.position):
            return
        history = self._history or self._take_over(now)
        try:
            caught_up = self._merge(history, now)
            self._detect(history, now)
        except Superseded:
            self._step_down()
            return
        ended = time.monotonic()
        self._rested_at = ended + min(_REST * (ended - began), _LONGEST_REST_SECONDS) * caught_up
        self._due_at = began + _ROUND_SECONDS * caught_up
        self._report(history, now)
        self._engine.watchlists.refresh()
        if caught_up and self._checkpoint is None and ended >= self._checked_at:
            checkpoints, failed, self._failed = self._engine.checkpoints, self._failed, None
            if failed is not None:
                checkpoints.put_back(failed, now)
            if (due := checkpoints.take(now)) is not None:
                self._checkpoint = checkpoints, due
        if now - self._saved_at >= _SAVE_SECONDS:
            self._saved_at = now
            history.save(now)
        if self._doubted:
            self._doubted = False
            history.recent.check()
        history.expire()

    def _take_over(self, now: float) -> History:
        history, term = self._engine.history, self.lease.term
        self._stream.begin_after(history.recent.through)
        if (progress := self._stream.progress()) is None:
            # A new store: what the folder already holds has been judged, in the one before.
            self._stream.advance(progress := Progress(Mark(history.recent.through)), now)
        self._judged = self._merged = progress.mark
        self._engine.checkpoints.resume(progress.mark.position, now)
        # The last leader may have put off some counts in the windows that it had open.
        self._again = WINDOW_SECONDS * 1000
        self._history, self._term, self._saved_at = history, term, now
        log.info("This process, %s, now runs the detections.", self.lease.holder)
        return history

    def _step_down(self) -> None:
        # The stream would give the next leader what is only in memory here, unless it was emptied.
        if self._history is not None and self._stream.progress() is None:
            self._history.recent.write()
        self._history, self._told = None, None
        self._engine.close()

    def _merge(self, history: History, now: float) -> bool:
        """Whether it reached the end of the stream."""
        if (head := self._stream.head()).position < self._judged.position:
            raise Superseded  # The store has been emptied, so begin again from what it holds.
        if head.position <= history.recent.through:
            self._merged = head
            return True
        rows = 0
        for entry in self._stream.read(history.recent.through):
            self._engine.merge(totals := entry.rows(), entry.mark.position, entry.previous, now)
            if entry.mark.position > self._judged.position:
                self._merged = entry.mark
                # A new leader must first hold all that the last one may have judged.
                if (rows := rows + totals.height) >= _ROWS_IN_ROUND and not self._again:
                    return False
        return True

    def _detect(self, history: History, now: float) -> None:
        for last_try in (False, True):
            try:
                for change in self._engine.detect(self._judged.position, now, self._again):
                    self._tell(change)
            except (StoreUnavailable, Superseded):
                raise
            except Exception as error:  # One window's fault must not stop all later rounds.
                history.recent.check()
                if last_try:  # These windows are tried again when they next grow.
                    unforeseen = not isinstance(error, HistoryUnavailable)
                    log.error("A round of the detections failed: %s", error, exc_info=unforeseen)
                    self._problems["detect"] = str(error)[:200]
                    self.failed_rounds += 1
            else:
                if self._merged != self._judged:
                    self._problems["detect"] = None
                break
        self._judged, self._again = self._merged, 0

    def _tell(self, change: Change) -> None:
        if change.is_news:
            with self._telling:
                self._announce(change)

    def _announce(self, change: Change) -> None:
        incident = change.incident
        self.raised[incident.severity] += 1
        if incident.severity == "high":
            log.warning("Severe incident %s: %s", incident.id, incident.title)
        try:
            if self._eve is not None:
                self._eve.write([change])
        except OSError as error:
            if not self.dropped_events:
                log.error("EVE events cannot be written: %s", error)
            self.dropped_events += 1

    def _report(self, history: History, now: float) -> None:
        problems = *self._problems.values(), *self._engine.watchlists.problems.values()
        problem = next(filter(None, (history.recent.problem, *problems)), None)
        missing, days = history.recent.missing_before, history.rollups.days
        progress = Progress(self._judged, missing, days, history.size, problem)
        if progress != self._told:
            self._stream.advance(progress, now)
            self._told = progress

    def look_back(self, now: float) -> None:
        """It can take minutes, and touches nothing that `step` does but finished segments."""
        if (checkpoint := self._checkpoint) is not None:
            began = time.monotonic()
            try:
                self._check(*checkpoint, now)
            finally:
                ended = time.monotonic()
                self._checked_at = ended + min(_REST * (ended - began), _LONGEST_CHECK_REST_SECONDS)
                self._checkpoint = None
        self.roll_up(now)

    def _check(self, checkpoints: Checkpoints, due: Due, now: float) -> None:
        self._failed = due
        try:
            for changes in checkpoints.run(due, self._engine.rulings, now):
                for change in changes:
                    self._tell(change)
                if not self.lease.is_held:  # The next leader finds these hours in the backlog.
                    return
        except OSError as error:
            if not self._problems.get("check"):
                log.error("The slow detections could not read the history: %s", error)
            self._problems["check"] = str(error)
            self.failed_rounds += 1
        else:
            self._failed = self._problems["check"] = None

    def roll_up(self, now: float) -> None:
        if (history := self._history) is None:
            return
        segments = list(history.recent.segments)
        if self.lease.is_held and history.rollups.is_due(segments, now):
            try:
                history.rollups.roll(segments)
            except OSError as error:
                if self._is_leaving:
                    return
                if not self._problems.get("roll"):
                    self._doubted = True
                    log.error("The history cannot be rolled up: %s", error)
                self._problems["roll"] = str(error)
            else:
                self._problems["roll"] = None

    def interrupt(self) -> None:
        """Cut a roll-up short, since a process that is told to stop has only seconds."""
        self._is_leaving = True
        if self._history is not None:
            self._history.rollups.interrupt()

    def leave(self, now: float) -> None:
        """Finish what is in the stream, and hand over at once."""
        try:
            if self.lease.is_held:
                self.step(now, hurry=True)
        finally:
            if self._history is not None:
                self._history.save(now)
        self.lease.release()
        self._step_down()

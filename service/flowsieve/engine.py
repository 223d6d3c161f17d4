"""The whole way from a meter's records to incidents.

    decode → score → record → detect → group → tell

It has no threads, sockets or clock: every step is called, and is told the time. Any number of
processes may score and record. One of them at a time merges their totals and detects.
"""

from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import Path

import polars as pl

from flowsieve.checkpoints import Checkpoints
from flowsieve.detections.detector import Detector
from flowsieve.feedback.rulings import Rulings
from flowsieve.feedback.verdicts import Verdict
from flowsieve.flows.watchlists import Watchlists
from flowsieve.history.flow_log.frames import log_frame
from flowsieve.history.flow_log.log import FlowLog
from flowsieve.history.history import History
from flowsieve.history.totals import Totals, ends, lacking, total, with_keys, with_samples
from flowsieve.ids import new_id
from flowsieve.incidents.grouper import Grouper
from flowsieve.incidents.grouping import Change
from flowsieve.incidents.repository import IncidentRepository
from flowsieve.incidents.suppressions import Suppression, covering
from flowsieve.lifecycle.models import Models
from flowsieve.scored import Origin, Scored, joined
from flowsieve.site_settings import SiteSettings
from flowsieve.sources.formats.bodies import Format
from flowsieve.sources.source import Decoded
from flowsieve.store import Store
from flowsieve.store.collection import Collection

HISTORY_BYTES = 8 * 2**30


class Engine:
    def __init__(
        self,
        store: Store,
        history_folder: Path,
        models: Models,
        flow_log: FlowLog | None = None,
        settings: SiteSettings | None = None,
        history_bytes: int = HISTORY_BYTES,
    ) -> None:
        self.store, self.models, self.flow_log = store, models, flow_log
        self.settings = settings or SiteSettings()
        self.home, self.watchlists = self.settings.home, Watchlists(self.settings.watchlists)
        self.verdicts = Collection(store, "verdicts", Verdict)
        self.suppressions = Collection(store, "suppressions", Suppression)
        self.incidents = IncidentRepository(store, names=self.settings.names)
        self._rulings: tuple[Sequence[Verdict], Rulings] = ((), Rulings())
        self._history_folder, self._history_bytes = history_folder, history_bytes

    def refresh(self) -> None:
        """Catch up with the verdicts, models and suppressions that other processes have stored."""
        try:
            self.verdicts.refresh()
            self.models.installs.follow()
        finally:
            self.models.refit(self.verdicts)
        self.suppressions.refresh()
        self.models.follow()

    def receive(self, body: bytes, kind: Format, origin: Origin, need_times: bool = True) -> Scored:
        """Decode and score a batch. It touches neither the store nor the disk."""
        running = self.models.running
        decoded = running.decoder.decode(
            body, kind, origin.sensor, origin.options, need_times=need_times
        )
        return running.score(decoded, origin)

    def score(self, decoded: Decoded, origin: Origin) -> Scored:
        return self.models.running.score(decoded, origin)

    def record(self, batches: Sequence[Scored], resent: bool = False) -> Totals:
        """Log and total batches of one `Scored.group`. Resent ones are only totalled."""
        decoded, flows = joined(batches)
        if not resent and flows.height:
            self.models.observe(batches[0], decoded.flows.values, flows)
            if self.flow_log is not None:
                self.flow_log.append(log_frame(decoded, flows))
        schema = decoded.schema.of_meter(decoded.meter)
        rows = self.total(flows, batches[-1].origin.received)
        ids = [new_id(), *(one.origin.key for one in batches if one.origin.batch_id)]
        rows = with_samples(rows, schema, decoded.flows.values)
        return Totals(rows, ids, schema, lacking(flows), ends(flows))

    def total(self, flows: pl.DataFrame, now: float) -> pl.DataFrame:
        """From a scored flow table to its conversations' totals."""
        suppressed = covering(flows, self.suppressions.entries, now)
        return total(with_keys(flows, self.home).with_columns(suppressed=suppressed))

    @cached_property
    def history(self) -> History:
        return History(self._history_folder, self.store, self._history_bytes)

    @cached_property
    def _stages(self) -> tuple[Detector, Grouper]:
        detector = Detector(self.store, self.history, self.settings.rules)
        return detector, Grouper(self.store, self.history, self.incidents)

    @cached_property
    def checkpoints(self) -> Checkpoints:
        """The slow detections. `detect` runs the fast ones."""
        return Checkpoints(self.store, self.history, self.incidents, self.settings, self.watchlists)

    @property
    def rulings(self) -> Rulings:
        if (verdicts := self.verdicts.entries) is not self._rulings[0]:
            self._rulings = verdicts, Rulings.of(verdicts, self.incidents)
        return self._rulings[1]

    def merge(self, rows: pl.DataFrame, position: int, previous: int, now: float) -> None:
        """Add totals, from this process or another, to the history."""
        self.history.recent.add(position, previous, rows)
        self.checkpoints.note(rows, now)
        self.history.prevalence.add(rows)
        if self.history.prevalence.is_full:
            self.history.prevalence.save(now)

    def detect(self, judged: int, now: float, again: int = 0) -> Iterator[Change]:
        """Judge the windows that have grown since position `judged`, or `again` positions before.

        Each change is stored before it is given out, for the caller to tell.
        """
        history, (detector, grouper) = self.history, self._stages
        lost, history.recent.lost = history.recent.lost, set()
        history.windows.forget(lost)
        detector.forget(lost)
        detector.confirmed = self.rulings.confirmed
        grown = history.recent.slots_after(judged - again)
        # What a window holds may explain the flagged flows of the next.
        for group in history.in_groups(grown | {slot + 1 for slot in grown}):
            slots = history.windows.open(group, judged)
            yield from grouper.group(detector.judge(slots, now), judged, now)

    def close(self) -> None:
        """Let go of the history. The next step that needs it reads it from its folder again."""
        self.__dict__.pop("_stages", None)
        self.__dict__.pop("checkpoints", None)
        if history := self.__dict__.pop("history", None):
            history.windows.database.close()

"""A running Flowsieve: scoring in the caller's thread, and everything else behind it."""

import logging
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

import numpy as np

from flowsieve.errors import StoreUnavailable
from flowsieve.feedback.verdicts import Verdict
from flowsieve.flows import Flows, Schema
from flowsieve.history.flow_log.log import FlowLog
from flowsieve.incidents.baselines import merge_saved
from flowsieve.incidents.repository import IncidentRepository
from flowsieve.incidents.suppressions import Suppression
from flowsieve.lifecycle.installs import Installs
from flowsieve.limits import check_explained
from flowsieve.model.model import Model
from flowsieve.model.scorer import Scorer
from flowsieve.model.session import Device
from flowsieve.pipeline.digest import Digester
from flowsieve.pipeline.outcome import Decision, Outcome
from flowsieve.pipeline.recorder import Recorder
from flowsieve.sensors import DEFAULT_SENSOR
from flowsieve.server.activity import Activity
from flowsieve.server.eve import EveWriter
from flowsieve.sources.decoder import Decoder
from flowsieve.sources.formats.bodies import Format
from flowsieve.store import Store, Transaction
from flowsieve.store.collection import Collection
from flowsieve.store.protocol import check_format

# A caller that finds this many flows waiting digests them itself, so none is ever dropped.
_MAX_BACKLOG_FLOWS = 16_000
_BASELINES = "baselines"

log = logging.getLogger(__name__)


class Service:
    def __init__(
        self,
        store: Store,
        model: Model | None = None,
        flow_log: FlowLog | None = None,
        eve: EveWriter | None = None,
        device: Device = "cpu",
        clock: Callable[[], float] = time.time,
    ) -> None:
        self.store, self.flow_log, self.clock = store, flow_log, clock
        self.verdicts = Collection(store, "verdicts", Verdict)
        self.suppressions = Collection(store, "suppressions", Suppression)
        self.incidents = IncidentRepository(store)
        self.installs = Installs(store, model, device)
        self.activity = Activity()
        self.recorder = Recorder(self.incidents, eve)
        #: None in learning mode. It is replaced whole, so a batch never sees half of a swap.
        self.detector = None if model is None else Scorer(model)
        #: Flows since the start: "scored", "unscored" (learning mode), "rejected" and "flagged".
        self.totals: Counter[str] = Counter()
        #: Each lost its batches. That is only logged, so workers look here.
        self.failed_digests = 0
        self._digester = Digester(self.activity, flow_log)
        self._open_reader = Decoder()
        self._backlog: list[Outcome] = []
        self._backlog_flows = 0
        self._counting, self._digesting = threading.Lock(), threading.Lock()
        self._following = threading.Lock()
        self._epoch: bytes | None = None
        self._emptied = 0
        self._problems: dict[str, str] = {}
        self._stopping = threading.Event()
        self._threads: list[threading.Thread] = []

    def read(self, body: bytes, kind: Format) -> tuple[Scorer | None, Schema, Flows]:
        detector = self.detector
        if detector is None:
            return None, *self._open_reader.decode(body, kind, DEFAULT_SENSOR)[2:]
        return detector, detector.reader.schema, detector.reader.read(body, kind)

    def score(
        self,
        body: bytes,
        kind: Format,
        sensor: str = DEFAULT_SENSOR,
        batch_id: str | None = None,
        to_explain: bool = False,
    ) -> Outcome:
        """Read and score a batch. It never waits for the store or the disk."""
        detector, schema, given = self.read(body, kind)
        if to_explain:
            check_explained(len(given))
        sensor = self.activity.admit(sensor)
        flows, decision, flagged = given.accepted(), None, 0
        if detector is not None:
            bank, threshold = detector.bank, detector.threshold
            scored = bank.score(flows.values)
            decision = Decision(detector, bank, threshold, scored, scored.scores >= threshold)
            flagged = int(np.count_nonzero(decision.flagged))
        outcome = Outcome(schema, flows, given.errors, decision, sensor, batch_id, self.clock())
        with self._counting:
            self.totals["unscored" if decision is None else "scored"] += len(flows)
            self.totals["rejected"] += len(given.errors)
            self.totals["flagged"] += flagged
            self._backlog.append(outcome)
            self._backlog_flows += len(given) + 1
        # A small batch may be on the event loop, which must not wait unless it has to.
        if self._backlog_flows > _MAX_BACKLOG_FLOWS * (1 if len(given) > 100 else 3):
            self.digest()
        return outcome

    def digest(self) -> None:
        with self._digesting:
            with self._counting:
                outcomes, self._backlog, self._backlog_flows = self._backlog, [], 0
            for group in self._digester.groups(outcomes):
                try:
                    reports = self._digester.digest(group, self.suppressions.entries, self.clock())
                except Exception:  # Neither other sensors nor the caller should pay for it.
                    log.exception("Flows from %s could not be digested.", group.sensor)
                    self.failed_digests += 1
                else:
                    self.recorder.add(reports)

    def settle(self) -> None:
        """Return once every flow scored so far is in the stored incidents, or raise."""
        self.digest()
        self.recorder.write(self.clock())

    def settle_if_possible(self) -> None:
        """For readers, whom a store that is full or slow to answer should not turn away."""
        if self.store_problem is None:
            self._attempt("record", self.settle)

    def follow(self) -> None:
        """Catch up with what other replicas have stored."""
        with self._following:
            epoch = check_format(self.store)
            if self._epoch not in (None, epoch):
                log.error("The store has been emptied. Its incidents are lost.")
                self._emptied += 1
            joining, self._epoch = self._epoch is None, epoch
            if joining and (saved := self.store.read(_BASELINES, [_BASELINES])[0]):
                with self._digesting:
                    self._digester.evidence.baselines.restore(saved)
            try:
                self.verdicts.refresh()
                self.installs.follow()
            finally:
                self._refit()
            self.suppressions.refresh()
            if self.detector is not None:
                self.detector.follow(self.store)

    def _refit(self) -> None:
        model, detector = self.installs.model, self.detector
        if model is not None and (detector is None or detector.model is not model):
            detector = Scorer(model)
            detector.teach(self.verdicts)
            with suppress(StoreUnavailable):
                detector.follow(self.store)
            self.detector = detector
            log.info("Now scoring with model %s.", model.id)
        elif detector is not None:
            detector.teach(self.verdicts)

    def publish(self) -> None:
        """Share this process's view of the traffic, and read back everyone's."""
        if (detector := self.detector) is not None:
            detector.publish(self.store, self.clock())
        self.activity.publish(self.store)
        self.installs.announce(None if detector is None else detector.model.id, self.clock())
        self.recorder.summarise()

    def _save_baselines(self) -> None:
        if self._epoch is None:
            return
        with self._digesting:
            own = self._digester.evidence.baselines.save()

        def plan(transaction: Transaction) -> None:
            transaction.put(
                _BASELINES, _BASELINES, merge_saved(transaction.get(_BASELINES, _BASELINES), own)
            )

        self.store.transact(_BASELINES, plan)

    def write_log(self, everything: bool = False) -> None:
        if self.flow_log is not None:
            self.flow_log.write(self.clock(), everything)

    @property
    def store_problem(self) -> str | None:
        return next(iter(list(self._problems.values())), None)

    @property
    def store_losses(self) -> int:
        """How often the store was found emptied, or put back to an earlier state."""
        return max(self._emptied, self.verdicts.losses)

    def note_store_failure(self, error: StoreUnavailable) -> None:
        """Say so at once. Publishing always writes, so its next success clears this."""
        self._problems["publish"] = str(error)

    @contextmanager
    def running(self) -> Iterator["Service"]:
        """Do the background work, and on leaving finish all of it."""
        self._attempt("follow", self.follow)
        # Separate threads, so that a frozen store or disk holds up nothing that does not need it.
        jobs: dict[str, tuple[float, Callable[[], None]]] = {
            "digest": (1.0, self.digest),
            "follow": (0.2, self.follow),
            "record": (0.25, lambda: self.recorder.write(self.clock())),
            "publish": (1.0, self.publish),
            "log": (0.1, self.write_log),
            "baselines": (300.0, self._save_baselines),
        }
        for name, (seconds, job) in jobs.items():
            thread = threading.Thread(target=self._repeat, args=(name, seconds, job), name=name)
            thread.start()
            self._threads.append(thread)
        try:
            yield self
        finally:
            self._stopping.set()
            for thread in self._threads:
                thread.join()
            self.digest()
            self.write_log(everything=True)
            try:
                for last in (self.settle, self.publish, self._save_baselines, self.installs.leave):
                    last()
            except StoreUnavailable as error:
                log.error("Stopping with the latest incidents unsaved. %s", error)

    def _repeat(self, name: str, seconds: float, job: Callable[[], None]) -> None:
        while not self._stopping.wait(seconds if name not in self._problems else min(seconds, 1)):
            try:
                self._attempt(name, job)
            except Exception:  # One bad batch must not end the thread for all that follow.
                log.exception("Background work failed: %s.", name)
                self._stopping.wait(1)

    def _attempt(self, name: str, job: Callable[[], None]) -> None:
        try:
            job()
        except StoreUnavailable as error:
            if not self._problems:
                log.error("%s Scoring goes on from the cached bank.", error)
            self._problems[name] = str(error)
        else:
            if self._problems.pop(name, None) and not self._problems:
                log.info("The store is back.")

"""One `serve` or `worker` process: the engine, and the jobs that drive it by the wall clock."""

import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from flowsieve.engine import Engine
from flowsieve.errors import StoreUnavailable
from flowsieve.history.flow_log.log import FlowLog
from flowsieve.history.stream import Backlogged, Progress, TotalsStream
from flowsieve.incidents.samples import Sampler
from flowsieve.lifecycle.installs import Installs
from flowsieve.lifecycle.models import Models
from flowsieve.lifecycle.upgrade import open_store
from flowsieve.model.bundle import Bundle
from flowsieve.model.model import Model
from flowsieve.server.activity import Activity
from flowsieve.server.eve import EveWriter
from flowsieve.server.intake import Intake
from flowsieve.server.jobs import Jobs
from flowsieve.server.leader import Leader
from flowsieve.server.overview import Overview
from flowsieve.server.replicas import Replicas
from flowsieve.settings import Settings
from flowsieve.site_settings import SiteSettings
from flowsieve.store import Store
from flowsieve.store.lease import LEASE_SECONDS, Lease
from flowsieve.store.sqlite import SqliteStore

# Long enough for another process to take over the detections.
_SETTLE_SECONDS = LEASE_SECONDS + 3

log = logging.getLogger(__name__)


class Node:
    def __init__(self, settings: Settings) -> None:
        given = [Model(Bundle.load(folder), settings.device) for folder in settings.model]
        site = SiteSettings.load(settings.settings_file, settings.home_net)
        flow_log, kept = None, settings.flow_log_days * 86_400
        if settings.flow_log_mb:
            flow_log = FlowLog(settings.data / "flows", int(settings.flow_log_mb * 2**20), kept)
        eve = None if settings.eve is None else EveWriter(settings.eve)
        store = _store(settings)
        self.activity, self.jobs, self.stream = Activity(), Jobs(), TotalsStream(store)
        self.engine = Engine(
            store,
            settings.data / "history",
            Models(Installs(store, given, settings.device), self.activity.last_meter),
            flow_log,
            site,
            int(settings.history_mb * 2**20),
        )
        self.replicas = Replicas(store, settings.data, kept)
        self.intake = Intake(self.engine, self.stream, self.activity)
        lease = Lease(store, "detections-lease", self.replicas.name)
        self.leader = Leader(self.engine, self.stream, lease, eve)
        self.sampler = Sampler(self.engine.incidents, flow_log, self.engine.home)
        self.overview = Overview()
        self._epoch: bytes | None = None
        self._emptied = 0

    @property
    def mode(self) -> str:
        """What it runs with, to end a sentence in the log."""
        ids = [scorer.model.id for scorer in self.engine.models.running.scorers.values()]
        return f"with model {' and '.join(ids)}" if ids else "in learning mode, with no model"

    @property
    def store_losses(self) -> int:
        """How often the store was found emptied, or put back to an earlier state."""
        return max(self._emptied, self.engine.verdicts.losses)

    def follow(self) -> None:
        """Catch up with what other processes have stored."""
        epoch = open_store(self.engine.store)
        before, self._epoch = self._epoch, epoch
        if before not in (None, epoch):
            log.error("The store has been emptied. Its incidents are lost.")
            self._emptied += 1
        self.engine.refresh()

    def publish(self) -> None:
        """Share this process's view of the traffic, and read back everyone's."""
        now, models = time.time(), self.engine.models
        models.publish(now)
        self.activity.publish(self.engine.store)
        running = {source: one.model.id for source, one in models.running.scorers.items()}
        given = tuple(models.installs.given.values())
        self.replicas.announce(running, given, self.intake.took_flows_at, now)
        self.overview = Overview.read(self.engine.incidents, self.stream, self.replicas, now)

    def flush(self) -> None:
        """Return once the totals of every flow taken so far are in the store, or raise."""
        self.intake.record()
        self.intake.send(time.time())

    def settle(self) -> None:
        """Wait a while for the incidents to include the flows that have been taken.

        It is for readers, whom a store that is full or slow to answer should not turn away.
        """
        deadline = time.monotonic() + _SETTLE_SECONDS
        self.intake.record()
        if self.jobs.store_problem is None:
            self.jobs.attempt("send", self._send)
        with suppress(StoreUnavailable):
            # Every process's flows that are in the stream by now, and no later ones.
            if self.jobs.store_problem is None and self._is_ahead(
                wanted := self.stream.head().position
            ):
                self.stream.hurry(wanted)
                while self._is_ahead(wanted) and time.monotonic() < deadline:
                    time.sleep(0.02)

    def _is_ahead(self, position: int) -> bool:
        """Whether the detections have yet to reach a position."""
        return (self.stream.progress() or Progress()).mark.position < position

    def write_log(self, everything: bool = False) -> None:
        if everything:
            self.intake.record()
        if self.engine.flow_log is not None:
            self.engine.flow_log.write(time.time(), everything)

    def _send(self) -> None:
        # The store is well, and the detections' delay has an alert of its own.
        with suppress(Backlogged):
            self.intake.send(time.time())

    def _renew(self) -> None:
        # Not before the store's format is known to be this release's.
        if self._epoch is not None:
            self.leader.lease.renew(time.monotonic())

    @contextmanager
    def running(self) -> Iterator["Node"]:
        """Do the background work, and on leaving finish all of it."""
        self.jobs.attempt("follow", self.follow)
        self.jobs.attempt("lease", self._renew)
        jobs = {
            "record": (1.0, self.intake.record),
            "send": (0.25, self._send),
            "follow": (0.2, self.follow),
            "publish": (1.0, self.publish),
            "log": (0.1, self.write_log),
            "lease": (0.5, self._renew),
            "detect": (0.1, lambda: self.leader.step(time.time())),
            "checkpoint": (1.0, lambda: self.leader.look_back(time.time())),
            "samples": (3.0, lambda: self.sampler.fill_severe(time.time())),
        }
        try:
            with self.jobs.running(jobs):
                try:
                    yield self
                finally:
                    self.leader.interrupt()
        finally:
            self.write_log(everything=True)
            try:
                self.flush()
                self.leader.leave(time.time())
                self.publish()
                self.replicas.leave()
            except StoreUnavailable as error:
                log.error("Stopping with the latest incidents unsaved. %s", error)


def _store(settings: Settings) -> Store:
    if settings.redis is not None:
        from flowsieve.store.redis import RedisStore

        return RedisStore(settings.redis.get_secret_value())
    # Flows and incidents say who talks to whom, so they are for the owner alone.
    settings.data.mkdir(mode=0o700, parents=True, exist_ok=True)
    return SqliteStore(settings.data / "store.sqlite")

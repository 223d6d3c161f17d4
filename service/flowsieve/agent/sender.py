"""Deliver batches one at a time, trying again until each is taken, and keep the tally."""

import logging
import math
import time

from msgspec.structs import replace

from flowsieve.agent.batches import Batch
from flowsieve.agent.destinations import Destination, Receipt, StreamFull
from flowsieve.client import Unreachable
from flowsieve.errors import FlowsieveError
from flowsieve.flows.options import DEFAULT_OPTIONS, ReadOptions
from flowsieve.sensors import check_sensor_name
from flowsieve.stop import Stop, back_off

_REPORT_SECONDS = 60
_REJECTIONS_SHOWN = 10

log = logging.getLogger(__name__)


class Stopped(FlowsieveError):
    """A stop was asked for while a batch was still undelivered."""


class Sender:
    """`rate` is in flows a second. It gives up after `patience` seconds with no answer."""

    def __init__(
        self,
        destination: Destination,
        sensor: str,
        stop: Stop,
        rate: float = math.inf,
        patience: float = math.inf,
        options: ReadOptions = DEFAULT_OPTIONS,
    ) -> None:
        check_sensor_name(sensor)
        self.destination, self.stop, self.options = destination, stop, options
        self._sensor, self._rate, self._patience = sensor, rate, patience
        self.sent = self.rejected = self.skipped = 0
        self.flagged: int | None = None
        self._due = self._reported_at = -math.inf
        self._shown, self._notices = 0, set[str]()

    def send(self, batch: Batch, source: str) -> None:
        if (early := self._due - time.monotonic()) > 0 and self.stop.wait(early):
            raise Stopped(f"Stopped before the end of {source}.")
        self._due = max(self._due, time.monotonic() - 0.1) + len(batch.places) / self._rate
        batch = replace(batch, options=batch.options or self.options.query())
        self._count(batch, self._deliver(batch, source) if batch.places else Receipt(), source)

    def _deliver(self, batch: Batch, source: str) -> Receipt:
        pauses, answered, warned = back_off(), time.monotonic(), None
        while True:
            try:
                receipt = self.destination.take(batch, self._sensor)
            except Unreachable as error:
                now = time.monotonic()
                answered = now if isinstance(error, StreamFull) else answered
                if now - answered > self._patience:
                    raise
                if warned is None or now - warned > _REPORT_SECONDS:
                    log.warning("%s Trying again.", error)
                    warned = now
                if self.stop.wait(next(pauses)):
                    raise Stopped(f"Stopped with flows from {source} unsent. {error}") from error
            else:
                if warned is not None:
                    log.info("%s is taking flows again.", self.destination.url)
                return receipt

    def _count(self, batch: Batch, receipt: Receipt, source: str) -> None:
        self.sent += len(batch.places) + len(batch.left_out) - receipt.skipped
        self.rejected += len(receipt.rejected) + len(batch.left_out)
        self.skipped += receipt.skipped
        if receipt.notice and receipt.notice not in self._notices:
            self._notices.add(receipt.notice)
            log.warning("%s", receipt.notice)
        if receipt.flagged is not None:
            self.flagged = (self.flagged or 0) + receipt.flagged
        if (now := time.monotonic()) - self._reported_at > _REPORT_SECONDS:
            log.info("%s", self.summary())
            self._reported_at, self._shown = now, 0
        unit = "line" if batch.kind in ("csv", "ndjson") else "row"
        places = dict(enumerate(batch.places)) if receipt.rejected else {}
        for row, reason in list(receipt.rejected.items())[: _REJECTIONS_SHOWN - self._shown]:
            log.warning("Rejected %s %s of %s: %s", unit, places.get(row, "?"), source, reason)
            self._shown += 1
        for reason in batch.left_out[: _REJECTIONS_SHOWN - self._shown]:
            log.warning("Rejected a row of %s: %s", source, reason)
            self._shown += 1

    def summary(self) -> str:
        flagged = "" if self.flagged is None else f": {self.flagged:,} flagged"
        rejected = f" Rejected rows among them: {self.rejected:,}." if self.rejected else ""
        skipped = f" Skipped {self.skipped:,} records that are not flows." if self.skipped else ""
        return f"Sent {self.sent:,} flows to {self.destination.url}{flagged}.{rejected}{skipped}"

"""Score the stream's entries through the same engine as HTTP, each at least once."""

import logging
import time
from collections.abc import Callable
from functools import partial
from typing import get_args

from flowsieve.errors import FlowsieveError, StoreUnavailable, TooLarge, UnreadableFlows
from flowsieve.flows.options import ReadOptions
from flowsieve.limits import MAX_BODY_BYTES
from flowsieve.scored import Origin
from flowsieve.sensors import DEFAULT_SENSOR, clock_error
from flowsieve.server.node import Node
from flowsieve.server.stream.entries import Entries, Entry
from flowsieve.sources.formats.bodies import Format
from flowsieve.stop import Stop, back_off
from flowsieve.store.streams import DEAD_LETTERS

#: An entry that this many workers took and never finished is taken to be what ended them.
MAX_DELIVERIES = 10

log = logging.getLogger(__name__)


class Worker:
    def __init__(self, node: Node, entries: Entries, stop: Stop, claim_after: float) -> None:
        self._node, self._entries, self._stop = node, entries, stop
        self._claim_after = claim_after
        self._taken: list[Entry] = []
        node.intake.may_drop = False

    def run(self) -> None:
        while not self._stop.requested:
            if self._persist(self._take) and self._taken:
                self._work(self._taken)

    def _take(self) -> None:
        self._taken = self._entries.take(self._claim_after)

    def _work(self, entries: list[Entry]) -> None:
        # A worker that started while Redis was away does not yet have the model or the bank.
        if not self._persist(self._node.follow):
            return
        scored, failures = [], self._node.intake.dropped["groups"]
        for entry in entries:
            try:
                self._score(entry)
            except Exception as error:  # One entry must not end every worker in turn.
                unforeseen = not isinstance(error, FlowsieveError)
                sensor = entry.text(b"sensor", DEFAULT_SENSOR)
                message = f"Entry {entry.id} from {sensor} goes to {DEAD_LETTERS}. {error}"
                log.error("%s", message, exc_info=unforeseen)
                self._persist(partial(self._entries.set_aside, entry, str(error)))
            else:
                scored.append(entry)
        flushed = scored and self._persist(self._node.flush)
        if flushed and self._node.intake.dropped["groups"] == failures:
            self._persist(partial(self._entries.finish, scored))

    def _score(self, entry: Entry) -> None:
        body = entry.fields.get(b"body")
        kinds: dict[str, Format] = {kind: kind for kind in get_args(Format)}
        kind = kinds.get(entry.text(b"format", ""))
        if body is None or kind is None:
            raise UnreadableFlows(f"An entry needs a body, and a format: {', '.join(kinds)}.")
        if len(body) > MAX_BODY_BYTES:
            raise TooLarge(f"The body is over the limit of {MAX_BODY_BYTES:,} bytes.")
        if entry.deliveries > MAX_DELIVERIES:
            raise UnreadableFlows(f"Workers took it {MAX_DELIVERIES} times and never finished it.")
        sensor, batch_id = entry.text(b"sensor", DEFAULT_SENSOR), entry.text(b"batch", entry.id)
        reading = ReadOptions.from_query(
            entry.fields.get(b"options", b"")[:2_000].decode("latin-1")
        )
        # An entry's id begins with Redis's time, in milliseconds, when it was added.
        ahead = clock_error(entry.fields.get(b"clock"), int(entry.id.partition("-")[0]) / 1e3)
        origin = Origin(time.time(), sensor, entry.text(b"site", ""), batch_id, reading, ahead)
        errors = self._node.intake.take(body, kind, origin).errors
        if errors:
            first = next(iter(errors.values()))
            log.warning("Rejected rows from %s: %d. The first: %s", sensor, len(errors), first)

    def _persist(self, step: Callable[[], None]) -> bool:
        """Repeat a step until Redis takes it. False if a stop came first."""
        pauses, warned = back_off(), False
        while True:
            try:
                step()
            except StoreUnavailable as error:
                if not warned:
                    log.warning("%s Entries wait in the stream meanwhile.", error)
                warned = True
                if self._stop.wait(next(pauses)):
                    return False
            else:
                return True

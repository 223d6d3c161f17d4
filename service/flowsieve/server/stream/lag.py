"""The stream's metrics. Redis is asked in the background, so that a scrape never waits for it."""

import threading
import time
from collections.abc import Iterator

from prometheus_client import Metric
from prometheus_client.registry import Collector

from flowsieve.errors import StoreUnavailable
from flowsieve.server.metrics import counter, gauge
from flowsieve.server.stream.entries import Backlog, Entries

_POLL_SECONDS = 1


class LagCollector(Collector):
    """Reports nothing while Redis is away, rather than an old figure or a zero."""

    def __init__(self, url: str) -> None:
        self._entries = Entries(url)
        self._backlog: Backlog | None = None
        threading.Thread(target=self._poll, name="lag", daemon=True).start()

    def _poll(self) -> None:
        while True:
            try:
                self._backlog = self._entries.backlog()
            except StoreUnavailable:
                self._backlog = None
            time.sleep(_POLL_SECONDS)

    def collect(self) -> Iterator[Metric]:
        if (now := self._backlog) is None:
            return
        yield gauge("stream_lag_entries", "Entries that no worker has taken.", now.waiting)
        yield gauge("stream_pending_entries", "Entries taken and not finished.", now.pending)
        yield gauge(
            "stream_oldest_entry_seconds", "The oldest unfinished entry's age.", now.oldest_seconds
        )
        yield counter("stream_dead_letters", "Entries set aside by any worker.", now.dead_letters)

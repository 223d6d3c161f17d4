"""Takes batches in, and holds them until they are recorded and their totals are in the stream.

Recording is done on many requests' flows at once, so that a lone flow pays almost none of its cost.
"""

import logging
import threading
from collections import Counter, OrderedDict, deque
from typing import Any

import numpy as np

from flowsieve.engine import Engine
from flowsieve.history.stream import TotalsStream
from flowsieve.history.totals import Totals
from flowsieve.limits import check_explained
from flowsieve.scored import Origin, Scored
from flowsieve.sensors import check_sensor_name
from flowsieve.server.activity import Activity
from flowsieve.sources.formats.bodies import Format

#: Rows of totals that may wait for the store.
MAX_WAITING_ROWS = 200_000

# A caller that finds this many flows waiting records them itself, so none is ever dropped.
_MAX_BACKLOG_FLOWS = 16_000
_ROWS_IN_ENTRY = 50_000
_BATCHES_REMEMBERED = 10_000

log = logging.getLogger(__name__)


class Intake:
    def __init__(self, engine: Engine, stream: TotalsStream, activity: Activity) -> None:
        self._engine, self._stream, self._activity = engine, stream, activity
        #: Flows since the start: "scored", "unscored", "rejected" and "flagged".
        self.counts: Counter[str] = Counter()
        #: "flows" whose totals found no room, the "flagged" among them, and "groups" that failed.
        self.dropped: Counter[str] = Counter()
        #: A source that waits for each `send` bounds the queue itself, and turns this off.
        self.may_drop = True
        self.took_flows_at = 0.0
        self._backlog: list[Scored] = []
        self._backlog_flows = 0
        self._waiting: deque[Totals] = deque()
        self._keys: OrderedDict[str, None] = OrderedDict()
        self._counting, self._recording, self._sending = (threading.Lock() for _ in range(3))

    def take(self, body: bytes, kind: Format, origin: Origin, to_explain: bool = False) -> Scored:
        """Read and score a batch. It never waits for the store or the disk."""
        check_sensor_name(origin.sensor)
        if origin.site:
            check_sensor_name(origin.site, "site")
        batch = self._engine.receive(body, kind, origin)
        rows, decision = len(batch) + len(batch.errors), batch.decision
        if to_explain:
            check_explained(rows)
        with self._counting:
            self.counts["unscored" if decision is None else "scored"] += len(batch)
            self.counts["rejected"] += len(batch.errors)
            self.counts["flagged"] += int(np.count_nonzero(decision.flagged)) if decision else 0
            self._backlog.append(batch)
            self._backlog_flows += rows + 1
        # A small batch may be on the event loop, which must not wait unless it has to.
        if self._backlog_flows > _MAX_BACKLOG_FLOWS * (1 if rows > 100 else 3):
            self.record()
        return batch

    def record(self) -> None:
        with self._recording:
            with self._counting:
                batches, self._backlog, self._backlog_flows = self._backlog, [], 0
            for (resent, *_), group in self._groups(batches):
                try:
                    self._record(group, resent)
                except Exception:  # Neither other sensors nor the caller should pay for it.
                    log.exception("Flows from %s could not be recorded.", group[0].origin.sensor)
                    self.dropped["groups"] += 1

    def _groups(self, batches: list[Scored]) -> list[tuple[tuple[Any, ...], list[Scored]]]:
        groups: dict[tuple[Any, ...], list[Scored]] = {}
        arrived = set()
        for batch in batches:
            key = batch.origin.batch_id and batch.origin.key
            resent = bool(key) and (key in arrived or key in self._keys)
            arrived.add(key)
            groups.setdefault((resent, *batch.group), []).append(batch)
        return sorted(groups.items(), key=lambda group: group[0][0])

    def _record(self, group: list[Scored], resent: bool) -> None:
        # A resent batch is totalled too, in case its first totals never reached the store.
        totals = self._engine.record(group, resent) if any(map(len, group)) else None
        if not resent:
            lacking, ends = (totals.lacking, totals.ends) if totals else (Counter(), None)
            self._activity.add(group, lacking, ends)
        if totals is None:
            return
        self.took_flows_at = group[-1].origin.received
        self._keys.update(dict.fromkeys(totals.batch_ids[1:]))
        while len(self._keys) > _BATCHES_REMEMBERED:
            self._keys.popitem(last=False)
        if (
            self.may_drop
            and sum(one.rows.height for one in list(self._waiting)) >= MAX_WAITING_ROWS
        ):
            self.dropped["flows"] += int(totals.rows["flows"].sum())
            self.dropped["flagged"] += int(totals.rows.filter("flagged")["flows"].sum())
        else:
            self._waiting.append(totals)

    def send(self, now: float) -> None:
        """Append all that is waiting. On failure it stays, and trying again counts it once."""
        with self._sending:
            remaining = list(self._waiting)
            while remaining:
                sizes = np.cumsum([one.rows.height for one in remaining])
                taken = int(np.searchsorted(sizes, _ROWS_IN_ENTRY)) + 1
                self._stream.append(remaining[:taken], now)
                for _ in remaining[:taken]:
                    self._waiting.popleft()
                del remaining[:taken]

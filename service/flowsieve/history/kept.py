"""The few rows that are read at every round: flagged ones, and those of the hosts in question.

They are kept in the database, so that a large window's files are read only for a new host.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable
from typing import NamedTuple

import polars as pl

from flowsieve.history.totals import KEYS
from flowsieve.history.windows import Windows

_COLUMNS = (
    *KEYS, "entry", "flows", "src_port", "first_seen", "last_seen", "score", "threshold", "schema",
    "measurements",
)  # fmt: skip
_IDLE_WINDOWS = 3


class _Held(NamedTuple):
    sources: frozenset[str]
    #: Any of these hosts on any of these ports.
    targets: frozenset[str]
    ports: frozenset[int]

    def condition(self) -> pl.Expr:
        sources, targets, ports = (
            pl.col(column).is_in(list(some)) if some else pl.lit(False)
            for column, some in zip(("src_ip", "dst_ip", "dst_port"), self, strict=True)
        )
        return pl.col("flagged") | sources | (targets & ports)

    def joined(self, other: "_Held") -> "_Held":
        return _Held(
            self.sources | other.sources, self.targets | other.targets, self.ports | other.ports
        )


class Kept:
    def __init__(self, windows: Windows) -> None:
        self._windows = windows
        #: For each slot, least recently used first: its start, how far it is read, and for whom.
        self._slots: dict[int, tuple[int, int, _Held]] = {}

    def select(
        self,
        slots: Collection[int],
        sources: Iterable[str] = (),
        servers: Collection[tuple[str, int]] = (),
    ) -> None:
        """Make the database's `kept` these windows' flagged rows, and these sources' and servers'.

        It may have other rows of the same windows too.
        """
        targets, ports = frozenset(one[0] for one in servers), frozenset(one[1] for one in servers)
        windows, wanted = self._windows, _Held(frozenset(sources), targets, ports)
        self._evict(slots)
        # Put back only once they are whole, so that a failure cannot leave half a window.
        known, self._slots = self._slots, {}
        alike: dict[tuple[int, _Held] | None, list[int]] = defaultdict(list)
        for slot in slots:
            alike[known.pop(slot)[1:] if slot in known else None].append(slot)
        is_empty = not known and alike.keys() == {None}
        for state, some in alike.items():
            starts, held = windows.starts(some), wanted
            if state is None:
                self._load(starts, held.condition(), replace=is_empty)
            else:
                through, before = state
                held = before.joined(wanted)
                unread = pl.col("entry") > through
                if held != before:
                    unread |= ~before.condition()
                after = starts if held != before else dict.fromkeys(some, through)
                self._load(after, held.condition() & unread, replace=False)
            known |= {slot: (starts[slot], windows.through, held) for slot in some}
        self._slots = known
        windows.database.run(
            f"CREATE OR REPLACE TEMP VIEW kept AS FROM kept_rows WHERE slot IN {list(slots)}"
        )

    def _load(self, after: dict[int, int], condition: pl.Expr, replace: bool) -> None:
        self._windows.load(
            "kept_rows", after, lambda rows: rows.filter(condition).select(_COLUMNS), replace
        )

    def _evict(self, wanted: Collection[int]) -> None:
        sound = [
            slot
            for slot, (start, _, _) in self._slots.items()
            if self._windows.is_open(slot) and self._windows.start(slot) == start
        ]
        idle = [slot for slot in sound if slot not in wanted][-_IDLE_WINDOWS:]
        staying = [slot for slot in sound if slot in wanted or slot in idle]
        known, self._slots = self._slots, {}
        if staying and len(staying) < len(known):
            # A copy, since deleting rows gives no memory back.
            self._windows.database.run(
                f"CREATE OR REPLACE TEMP TABLE kept_rows AS FROM kept_rows WHERE slot IN {staying}"
            )
        self._slots = {slot: known[slot] for slot in staying}

"""The recent totals as SQL, a window at a time, and what was concluded from each window."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import Generic, TypeVar

import msgspec

from flowsieve.history.database import Database
from flowsieve.history.recent import Recent
from flowsieve.store import Store, Transaction

#: Flows for a window that was judged longer ago than this many others are counted by themselves.
MAX_WINDOWS = 1_000

Value = TypeVar("Value")


class ByWindow(Generic[Value]):
    """A table in the store with a record for each of the windows that were judged last."""

    def __init__(self, table: str, kind: type[Value]) -> None:
        self._table, self._decode = table, msgspec.msgpack.Decoder(kind).decode

    def read(self, transaction: Transaction, slots: Iterable[int]) -> dict[int, Value]:
        keys = {slot: str(slot) for slot in slots}
        transaction.prefetch(self._table, keys.values())
        stored = {slot: transaction.get(self._table, key) for slot, key in keys.items()}
        return {slot: self._decode(value) for slot, value in stored.items() if value is not None}

    def write(self, transaction: Transaction, records: Mapping[int, Value], now: float) -> None:
        for slot, record in records.items():
            # Of those written together, the earliest windows go first.
            transaction.put(
                self._table, str(slot), msgspec.msgpack.encode(record), now + slot / 1e6
            )
        transaction.trim(self._table, MAX_WINDOWS)


class Extent(msgspec.Struct, frozen=True, array_like=True):
    """The rows that a window was last judged on: so many, past `start` and up to `through`."""

    start: int
    through: int
    rows: int


_EXTENTS = ByWindow("window-extents", Extent)


class Superseded(Exception):
    """Another process has taken over the detections, and has got further."""


class Windows:
    """A window whose earlier rows are not all here, since they expired or went to another
    process's folder, starts afresh after them. What they gave then stands, and is added to."""

    def __init__(self, store: Store, recent: Recent, database: Database) -> None:
        self._store, self._recent, self.database = store, recent, database
        self._starts: dict[int, tuple[int, int]] = {}
        self._rows = recent.rows_by_slot()

    def open(self, slots: Collection[int], judged: int) -> set[int]:
        """Make ready those that have rows here. `judged` is where the last judging ended."""
        self._rows = self._recent.rows_by_slot()
        if len(self._starts) > MAX_WINDOWS:
            self._starts.clear()
        held = {slot for slot in slots if self._rows[slot]}
        new = held - self._starts.keys()
        extents = _EXTENTS.read(Transaction(self._store), new)
        for slot in new:
            known = extents.get(slot, Extent(judged, judged, 0))
            before, within = 0, 0
            if known.through:
                ((before, within),) = self.database.run(f"""
                    SELECT count(*) FILTER (entry <= {known.start}),
                        count(*) FILTER (entry > {known.start} AND entry <= {known.through})
                    FROM ({self._recent.table(self.database, [slot])}) WHERE slot = {slot}""")
            whole = within == known.rows
            self._starts[slot] = (
                (known.start, before) if whole else (known.through, before + within)
            )
        return held

    def forget(self, slots: Iterable[int]) -> None:
        for slot in slots:
            self._starts.pop(slot, None)

    @property
    def through(self) -> int:
        return self._recent.through

    def start(self, slot: int) -> int:
        return self._starts[slot][0]

    def rows(self, slot: int) -> int:
        return self._rows[slot] - self._starts[slot][1]

    def flagged(self, slot: int) -> int:
        """It changes whenever the window gains a flagged flow, and is 0 while it has none."""
        return self._recent.flagged(slot)

    def select(self, slots: Collection[int], masks: Mapping[int, int] | None = None) -> None:
        """Make these windows' rows the database's `totals`."""
        starts = {slot: self.start(slot) for slot in slots}
        rows = _past(self._recent.table(self.database, slots), starts, masks or {})
        self.database.run(f"CREATE OR REPLACE TEMP VIEW totals AS {rows}")

    def since(self, positions: Mapping[int, int]) -> Iterator[str]:
        """Queries of bounded size for each slot's rows past a position."""
        for piece in self._recent.pieces(self.database, positions, min(positions.values())):
            yield _past(piece, positions, {})

    def claim(self, transaction: Transaction, slots: Collection[int], now: float) -> None:
        """Record what these windows are being judged on, unless another has judged on more."""
        if any(one.through > self.through for one in _EXTENTS.read(transaction, slots).values()):
            raise Superseded
        extents = {slot: Extent(self.start(slot), self.through, self.rows(slot)) for slot in slots}
        _EXTENTS.write(transaction, extents, now)


def _past(rows: str, positions: Mapping[int, int], masks: Mapping[int, int]) -> str:
    windows = ", ".join(
        f"({slot}, {position}::BIGINT, {masks.get(slot, 0)}::UBIGINT)"
        for slot, position in positions.items()
    )
    return f"""
        FROM (FROM ({rows}) WHERE slot BETWEEN {min(positions)} AND {max(positions)})
        JOIN (VALUES {windows}) AS windows(slot, start, mask) USING (slot) WHERE entry > start"""

"""The recent totals, a window at a time, and what was concluded from each window."""

import math
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from typing import Generic, TypeVar

import msgspec
import polars as pl

from flowsieve.history.database import Database, HistoryUnavailable
from flowsieve.history.recent import Recent
from flowsieve.store import Store, Transaction

#: Flows for a window that was judged longer ago than this many others are counted by themselves.
MAX_WINDOWS = 1_000

# Those that were judged this lately are kept too, up to a bound.
_YOUNG_SECONDS, _MOST_WINDOWS = 3_600, 100 * MAX_WINDOWS
_ROWS_LOADED_AT_ONCE = 50_000

Query = Callable[[pl.LazyFrame], pl.LazyFrame]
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
        # A replay of old logs must not push out the windows that are still growing.
        young = transaction.store.count(self._table, (now - _YOUNG_SECONDS, math.inf))
        transaction.trim(self._table, min(MAX_WINDOWS + young + len(records), _MOST_WINDOWS))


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
        held = {slot for slot in slots if self._rows[slot]}
        if len(self._starts) > MAX_WINDOWS:
            self._starts = dict(list(self._starts.items())[-MAX_WINDOWS // 2 :])
        new = held - self._starts.keys()
        extents = _EXTENTS.read(Transaction(self._store), new)
        extents = {slot: extents.get(slot, Extent(judged, judged, 0)) for slot in new}
        found = self._rows_in(extents)
        for slot, known in extents.items():
            before, within = found.get(slot, (0, 0))
            whole = within == known.rows
            self._starts[slot] = (
                (known.start, before) if whole else (known.through, before + within)
            )
        return held

    def _rows_in(self, extents: Mapping[int, Extent]) -> dict[int, tuple[int, int]]:
        """How many of each window's rows here are from before its extent, and how many within."""
        if not (slots := [slot for slot, extent in extents.items() if extent.through]):
            return {}
        start, through = (
            pl.col("slot").replace_strict(slots, ends, default=0, return_dtype=pl.Int64)
            for ends in ([extents[s].start for s in slots], [extents[s].through for s in slots])
        )
        entry = pl.col("entry")
        counts = {"before": entry <= start, "within": (entry > start) & (entry <= through)}
        parts = self.scan(
            dict.fromkeys(slots, 0),
            lambda rows: rows.select("slot", **counts).group_by("slot").sum(),
        )
        totals = pl.concat(parts).group_by("slot").sum().rows()
        return {slot: (before, within) for slot, before, within in totals}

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

    def is_open(self, slot: int) -> bool:
        return slot in self._starts

    def scan(self, after: Mapping[int, int], query: Query) -> Iterator[pl.DataFrame]:
        """Put a query to each slot's rows past a position, a bounded number at a time."""
        slot, first = pl.col("slot"), min(after.values())
        wanted = slot.is_between(min(after), max(after)) & slot.is_in(list(after))
        if first != max(after.values()):
            wanted &= pl.col("entry") > slot.replace_strict(after, default=0, return_dtype=pl.Int64)
        elif first:
            wanted &= pl.col("entry") > first
        try:
            for piece in self._recent.pieces(after, first):
                yield query(piece.filter(wanted)).collect()
        except (OSError, pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
            raise HistoryUnavailable(str(error).partition("\n")[0]) from error

    def load(
        self,
        table: str,
        after: Mapping[int, int],
        query: Query,
        replace: bool = True,
    ) -> None:
        """Copy what a query gives to a table, which spills to disk if it is large."""
        found: list[pl.DataFrame] = []

        def flush() -> None:
            nonlocal replace
            rows = pl.concat(found)
            if replace or rows.height:
                self.database.register("loaded", rows)
                verb = (
                    f"CREATE OR REPLACE TEMP TABLE {table} AS"
                    if replace
                    else f"INSERT INTO {table}"
                )
                self.database.run(f"{verb} FROM loaded")
            replace, found[:] = False, []

        for rows in self.scan(after, query):
            found.append(rows)
            if sum(one.height for one in found) >= _ROWS_LOADED_AT_ONCE:
                flush()
        if found:
            flush()

    def starts(self, slots: Iterable[int]) -> dict[int, int]:
        return {slot: self.start(slot) for slot in slots}

    def claim(self, transaction: Transaction, slots: Collection[int], now: float) -> None:
        """Record what these windows are being judged on, unless another has judged on more."""
        if any(one.through > self.through for one in _EXTENTS.read(transaction, slots).values()):
            raise Superseded
        extents = {slot: Extent(self.start(slot), self.through, self.rows(slot)) for slot in slots}
        _EXTENTS.write(transaction, extents, now)

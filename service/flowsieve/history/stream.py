"""The totals of every process, in one order, on their way to the one that runs the detections.

It is a table in the store, so SQLite and Redis behave alike, and a batch's id is remembered in
the same transaction that appends its totals.
"""

import io
import math
from collections.abc import Iterator, Sequence

import msgspec
import polars as pl

from flowsieve.errors import StoreUnavailable
from flowsieve.flows import Schema
from flowsieve.history.totals import LOCAL, Totals
from flowsieve.store import Store, Transaction
from flowsieve.store.protocol import META

#: How many batch ids are remembered, so that a resent batch counts once.
MAX_BATCH_IDS = 100_000
#: The bound on what waits to be read, and again on what is kept for the next leader.
MAX_BYTES = 64 * 2**20
SCHEMAS = "schemas"

_KEPT_SECONDS = 3_600
_MAX_SCHEMAS = 1_000
_ENTRIES_AT_ONCE = 16
_TOTALS, _INDEX, _BATCHES = "totals", "totals-index", "batches"
_HEAD, _PROGRESS, _AWAITED = "totals-head", "totals-progress", "totals-awaited"


class Mark(msgspec.Struct, frozen=True):
    #: An entry's time in milliseconds, made to rise. So it still rises when the store is emptied.
    position: int = 0
    #: Bytes appended up to and including that entry.
    offset: int = 0


class Entry(msgspec.Struct, frozen=True):
    mark: Mark
    #: The position of the entry before.
    previous: int
    parquet: bytes

    def rows(self) -> pl.DataFrame:
        return pl.read_parquet(self.parquet)


class Progress(msgspec.Struct, frozen=True):
    """How far the detections have got, and what their process says of its history."""

    mark: Mark = Mark()
    #: The position before which its folder lacks totals that another process took. 0 for none.
    missing_before: int = 0
    days: int = 0
    size: int = 0
    problem: str | None = None


class Backlogged(StoreUnavailable):
    """The detections are too far behind to be given more."""


class TotalsStream:
    def __init__(self, store: Store) -> None:
        self._store = store

    def append(self, totals: Sequence[Totals], now: float) -> None:
        """Add the batches that it has not had before."""

        def plan(transaction: Transaction) -> None:
            transaction.prefetch(META, [_HEAD, _PROGRESS])
            head, progress = _head(transaction), _progress(transaction) or Progress()
            if head.offset - progress.mark.offset > MAX_BYTES:
                raise Backlogged("The detections are behind, and the totals' stream is full.")
            transaction.prefetch(_BATCHES, (key for one in totals for key in one.batch_ids))
            rows = pl.concat([_unseen(transaction, one, now) for one in totals])
            transaction.trim(_BATCHES, MAX_BATCH_IDS)
            if rows.is_empty():
                return
            rows.write_parquet(buffer := io.BytesIO(), compression="lz4", statistics=False)
            mark = Mark(max(head.position + 1, int(now * 1000)), head.offset + buffer.tell())
            entry = msgspec.msgpack.encode(Entry(mark, head.position, buffer.getvalue()))
            transaction.put(_TOTALS, str(mark.position), entry, mark.position)
            transaction.put(_INDEX, str(mark.position), b"%d" % mark.offset, mark.position)
            transaction.put(META, _HEAD, msgspec.json.encode(mark))

        self._store.transact(_TOTALS, plan)

    def read(self, after: int) -> Iterator[Entry]:
        while records := self._store.page(_TOTALS, (after + 1, math.inf), limit=_ENTRIES_AT_ONCE):
            for record in records:
                yield msgspec.msgpack.decode(record.value, type=Entry)
            after = int(records[-1].key)

    def head(self) -> Mark:
        return _head(Transaction(self._store))

    def progress(self) -> Progress | None:
        return _progress(Transaction(self._store))

    def hurry(self, position: int) -> None:
        """Tell the leader that someone is waiting for the entries up to there."""
        self._store.transact(_AWAITED, lambda one: one.put(META, _AWAITED, b"%d" % position))

    def awaited(self) -> int:
        return Transaction(self._store).load(META, _AWAITED, int) or 0

    def oldest_unread(self) -> float | None:
        """When the first entry that the detections have not finished was appended."""
        after = (self.progress() or Progress()).mark.position
        first = self._store.page(_INDEX, (after + 1, math.inf), limit=1)
        return first[0].rank / 1000 if first else None

    def begin_after(self, position: int) -> None:
        """Have later entries follow a history that is ahead of this store, whatever the clock."""

        def plan(transaction: Transaction) -> None:
            if (head := _head(transaction)).position < position:
                transaction.put(META, _HEAD, msgspec.json.encode(Mark(position, head.offset)))

        self._store.transact(_TOTALS, plan)

    def advance(self, progress: Progress, now: float) -> None:
        """Save the leader's progress, and drop the entries that no next leader would need."""
        done = progress.mark

        def plan(transaction: Transaction) -> None:
            if (_progress(transaction) or progress).mark.position > done.position:
                return
            transaction.put(META, _PROGRESS, msgspec.json.encode(progress))
            start = 0
            while oldest := self._store.page(_INDEX, (0, done.position), start, _ENTRIES_AT_ONCE):
                for key, offset, position in oldest:
                    is_near = done.offset - int(offset) <= MAX_BYTES
                    if is_near and now - position / 1000 <= _KEPT_SECONDS:
                        return
                    transaction.delete(_TOTALS, key)
                    transaction.delete(_INDEX, key)
                start += len(oldest)

        self._store.transact(_PROGRESS, plan)


def _head(transaction: Transaction) -> Mark:
    return transaction.load(META, _HEAD, Mark) or Mark()


def _progress(transaction: Transaction) -> Progress | None:
    return transaction.load(META, _PROGRESS, Progress)


def _unseen(transaction: Transaction, totals: Totals, now: float) -> pl.DataFrame:
    seen = []
    for batch, key in enumerate(totals.batch_ids):
        if transaction.get(_BATCHES, key) is None:
            transaction.put(_BATCHES, key, b"", now)
        else:
            seen.append(batch)
    schema = totals.schema
    if totals.rows["schema"].count():
        remember_schema(transaction, schema, now)
    rows = totals.rows.filter(~pl.col("batch").is_in(seen)) if seen else totals.rows
    return rows.drop(LOCAL)


def remember_schema(transaction: Transaction, schema: Schema, now: float) -> None:
    if transaction.get(SCHEMAS, schema.id) is None:
        transaction.put(SCHEMAS, schema.id, msgspec.json.encode(schema), now)
        transaction.trim(SCHEMAS, _MAX_SCHEMAS)

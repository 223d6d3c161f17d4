"""A table that every process keeps a whole copy of, and can restore if the store loses it."""

import logging
import threading
import time
from collections.abc import Callable, Sequence
from datetime import datetime
from typing import Generic, Protocol, TypeVar

import msgspec

from flowsieve.errors import NotFound
from flowsieve.ids import new_id
from flowsieve.store.protocol import META, Store, Transaction

_TOMBSTONES = 100_000

log = logging.getLogger(__name__)


class Entry(Protocol):
    @property
    def id(self) -> str: ...

    @property
    def created_at(self) -> datetime: ...


E = TypeVar("E", bound=Entry)


class Collection(Generic[E]):
    """Entries never change and are never evicted. A removal leaves a tombstone."""

    def __init__(self, store: Store, table: str, kind: type[E]) -> None:
        self._store, self._table = store, table
        self._removed = f"{table}-removed"
        self._decode = msgspec.json.Decoder(kind).decode
        self._lock = threading.RLock()
        # Random rather than counted, so that an emptied store cannot come back to an old version.
        self._version: bytes | None = None
        #: Oldest first. It is replaced, never changed, so readers need no lock.
        self.entries: tuple[E, ...] = ()
        #: How often entries had to be restored.
        self.losses = 0

    def refresh(self) -> None:
        (version,) = self._store.read(META, [self._table])
        if version is not None and version == self._version:
            return
        with self._lock:
            (version,) = self._store.read(META, [self._table])
            known = {entry.id: entry for entry in self.entries}
            keys = self._store.keys(self._table)
            unread = self._store.read(self._table, [key for key in keys if key not in known])
            stored = [known.pop(key) for key in keys if key in known]
            stored += map(self._decode, filter(None, unread))
            tombstones = self._store.read(self._removed, list(known))
            lost = [e for e, gone in zip(known.values(), tombstones, strict=True) if gone is None]
            if lost or version is None:
                self._change(lambda transaction: self._restore(transaction, lost))
                if lost:
                    self.losses += 1
                    log.error("The store lost data. Restored %d %s.", len(lost), self._table)
                version = None
            self.entries = tuple(sorted(stored + lost, key=lambda e: (e.created_at, e.id)))
            self._version = version
            if version is None:
                self.refresh()

    def add(self, entries: Sequence[E], check: Callable[[Sequence[E]], None]) -> None:
        """Store the entries, unless `check` raises on what the collection would then hold."""
        self.refresh()
        check(list({entry.id: entry for entry in (*self.entries, *entries)}.values()))

        def plan(transaction: Transaction) -> None:
            for entry in entries:
                self._put(transaction, entry)
                transaction.delete(self._removed, entry.id)

        self._change(plan)
        self.refresh()

    def remove(self, entry_id: str) -> None:
        def plan(transaction: Transaction) -> None:
            if transaction.get(self._table, entry_id) is None:
                raise NotFound(f"None of the {self._table} has that id.")
            transaction.delete(self._table, entry_id)
            transaction.put(self._removed, entry_id, b"", time.time())
            transaction.trim(self._removed, _TOMBSTONES)

        self.refresh()
        self._change(plan)
        self.refresh()

    def _change(self, plan: Callable[[Transaction], None]) -> None:
        def versioned(transaction: Transaction) -> None:
            plan(transaction)
            transaction.put(META, self._table, new_id().encode())

        self._store.transact(self._table, versioned)

    def _restore(self, transaction: Transaction, lost: Sequence[E]) -> None:
        transaction.prefetch(self._removed, (entry.id for entry in lost))
        for entry in lost:
            if transaction.get(self._removed, entry.id) is None:
                self._put(transaction, entry)

    def _put(self, transaction: Transaction, entry: E) -> None:
        transaction.put(
            self._table, entry.id, msgspec.json.encode(entry), entry.created_at.timestamp()
        )

"""A shelf that every process keeps a whole copy of, and can restore if the store loses it."""

import logging
import threading
import time
from collections.abc import Callable, Sequence
from datetime import datetime
from typing import Generic, Protocol, TypeVar

import msgspec

from flowsieve.errors import NotFound
from flowsieve.ids import new_id
from flowsieve.store.protocol import META, Draft, Store

_TOMBSTONES = 100_000

log = logging.getLogger(__name__)


class Entry(Protocol):
    @property
    def id(self) -> str: ...

    @property
    def created_at(self) -> datetime: ...


E = TypeVar("E", bound=Entry)


class Ledger(Generic[E]):
    """Entries never change and are never evicted. A removal leaves a tombstone."""

    def __init__(self, store: Store, shelf: str, kind: type[E]) -> None:
        self._store, self._shelf = store, shelf
        self._removed = f"{shelf}-removed"
        self._decode = msgspec.json.Decoder(kind).decode
        self._lock = threading.RLock()
        # Random rather than counted, so that an emptied store cannot come back to an old version.
        self._version: bytes | None = None
        #: Oldest first. It is replaced, never changed, so readers need no lock.
        self.entries: tuple[E, ...] = ()
        #: How often entries had to be restored.
        self.losses = 0

    def refresh(self) -> None:
        (version,) = self._store.read(META, [self._shelf])
        if version is not None and version == self._version:
            return
        with self._lock:
            (version,) = self._store.read(META, [self._shelf])
            known = {entry.id: entry for entry in self.entries}
            keys = self._store.keys(self._shelf)
            unread = self._store.read(self._shelf, [key for key in keys if key not in known])
            stored = [known.pop(key) for key in keys if key in known]
            stored += map(self._decode, filter(None, unread))
            tombstones = self._store.read(self._removed, list(known))
            lost = [e for e, gone in zip(known.values(), tombstones, strict=True) if gone is None]
            if lost or version is None:
                self._change(lambda draft: self._restore(draft, lost))
                if lost:
                    self.losses += 1
                    log.error("The store lost data. Restored %d %s.", len(lost), self._shelf)
                version = None
            self.entries = tuple(sorted(stored + lost, key=lambda e: (e.created_at, e.id)))
            self._version = version
            if version is None:
                self.refresh()

    def add(self, entries: Sequence[E], check: Callable[[Sequence[E]], None]) -> None:
        """Store the entries, unless `check` raises on what the ledger would then hold."""
        self.refresh()
        check(list({entry.id: entry for entry in (*self.entries, *entries)}.values()))

        def plan(draft: Draft) -> None:
            for entry in entries:
                self._put(draft, entry)
                draft.delete(self._removed, entry.id)

        self._change(plan)
        self.refresh()

    def remove(self, entry_id: str) -> None:
        def plan(draft: Draft) -> None:
            if draft.get(self._shelf, entry_id) is None:
                raise NotFound(f"None of the {self._shelf} has that id.")
            draft.delete(self._shelf, entry_id)
            draft.put(self._removed, entry_id, b"", time.time())
            draft.trim(self._removed, _TOMBSTONES)

        self.refresh()
        self._change(plan)
        self.refresh()

    def _change(self, plan: Callable[[Draft], None]) -> None:
        def versioned(draft: Draft) -> None:
            plan(draft)
            draft.put(META, self._shelf, new_id().encode())

        self._store.transact(self._shelf, versioned)

    def _restore(self, draft: Draft, lost: Sequence[E]) -> None:
        draft.prefetch(self._removed, (entry.id for entry in lost))
        for entry in lost:
            if draft.get(self._removed, entry.id) is None:
                self._put(draft, entry)

    def _put(self, draft: Draft, entry: E) -> None:
        draft.put(self._shelf, entry.id, msgspec.json.encode(entry), entry.created_at.timestamp())

"""A store is a set of named shelves. A shelf holds records by key, ordered by a number."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple, Protocol, TypeVar

from flowsieve.errors import FlowsieveError
from flowsieve.ids import new_id

FORMAT_VERSION = 1
#: Single values: the format version, each ledger's version, the installed model.
META = "meta"

Result = TypeVar("Result")
Ranks = tuple[float, float]
ALL_RANKS: Ranks = (-math.inf, math.inf)


class Record(NamedTuple):
    key: str
    value: bytes
    rank: float


class Store(Protocol):
    """Every method raises `StoreUnavailable` when the store cannot do as asked."""

    def read(self, shelf: str, keys: Sequence[str]) -> list[bytes | None]: ...

    def page(
        self,
        shelf: str,
        ranks: Ranks = ALL_RANKS,
        offset: int = 0,
        limit: int = -1,
        descending: bool = False,
    ) -> list[Record]:
        """Records ranked from `ranks[0]` up to, but not including, `ranks[1]`."""

    def keys(self, shelf: str) -> list[str]: ...

    def count(self, shelf: str, ranks: Ranks = ALL_RANKS) -> int: ...

    def transact(self, scope: str, plan: Callable[["Draft"], Result]) -> Result:
        """Durably apply all of `plan`'s changes or none, as if alone among those in `scope`.

        `plan` may be run more than once.
        """


class Draft:
    """Changes that are not yet stored. Reads see them."""

    def __init__(self, store: Store) -> None:
        self.store = store
        #: By shelf and key; None deletes.
        self.changes: dict[str, dict[str, Record | None]] = defaultdict(dict)
        self._read: dict[str, dict[str, bytes | None]] = defaultdict(dict)

    def prefetch(self, shelf: str, keys: Iterable[str]) -> None:
        """Read many keys in one round trip."""
        if unread := list(set(keys).difference(self._read[shelf])):
            self._read[shelf].update(zip(unread, self.store.read(shelf, unread), strict=True))

    def get(self, shelf: str, key: str) -> bytes | None:
        if key in self.changes.get(shelf, ()):
            record = self.changes[shelf][key]
            return None if record is None else record.value
        if key not in (read := self._read[shelf]):
            self.prefetch(shelf, [key])
        return read[key]

    def put(self, shelf: str, key: str, value: bytes, rank: float = 0.0) -> None:
        self.changes[shelf][key] = Record(key, value, rank)

    def delete(self, shelf: str, key: str) -> None:
        self.changes[shelf][key] = None

    def trim(self, shelf: str, keep: int) -> list[str]:
        """Delete the lowest-ranked records that would leave more than `keep`; return their keys."""
        changes = self.changes[shelf]
        stored = self.store.count(shelf)
        if stored + len(changes) <= keep:
            return []
        self.prefetch(shelf, changes)
        before = self._read[shelf]
        growth = sum((new is not None) - (before[key] is not None) for key, new in changes.items())
        excess = stored + growth - keep
        if excess <= 0:
            return []
        lowest = self.store.page(shelf, limit=excess + len(changes))
        doomed = [record.key for record in lowest if record.key not in changes][:excess]
        changes.update(dict.fromkeys(doomed))
        return doomed


class WrongStoreFormat(FlowsieveError):
    """The store was written by a newer release, or is not Flowsieve's."""


def check_format(store: Store) -> bytes:
    """Refuse a store that a newer release wrote. Returns its epoch, which emptying it changes."""

    def stamp(draft: Draft) -> bytes:
        fresh = draft.get(META, "epoch") or new_id().encode()
        draft.put(META, "format", current)
        draft.put(META, "epoch", fresh)
        return fresh

    version, epoch = store.read(META, ["format", "epoch"])
    current = str(FORMAT_VERSION).encode()
    if version not in (None, current):
        raise WrongStoreFormat(
            f"The store has format version {(version or b'').decode(errors='replace')}, and this "
            f"Flowsieve reads version {FORMAT_VERSION}. Upgrade Flowsieve."
        )
    return epoch or store.transact(META, stamp)

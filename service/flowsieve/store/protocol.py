"""A store is a set of named tables. A table holds records by key, ordered by a number."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple, Protocol, TypeVar

import msgspec

from flowsieve.errors import FlowsieveError
from flowsieve.ids import new_id

FORMAT_VERSION = 2
#: Single values: the format version, each collection's version, the installed models.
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

    def read(self, table: str, keys: Sequence[str]) -> list[bytes | None]: ...

    def page(
        self,
        table: str,
        ranks: Ranks = ALL_RANKS,
        offset: int = 0,
        limit: int = -1,
        descending: bool = False,
    ) -> list[Record]:
        """Records ranked from `ranks[0]` up to, but not including, `ranks[1]`."""

    def keys(self, table: str) -> list[str]: ...

    def count(self, table: str, ranks: Ranks = ALL_RANKS) -> int: ...

    def transact(self, scope: str, plan: Callable[["Transaction"], Result]) -> Result:
        """Durably apply all of `plan`'s changes or none, as if alone among those in `scope`.

        `plan` may be run more than once.
        """


class Transaction:
    """Changes that are not yet stored. Reads see them."""

    def __init__(self, store: Store) -> None:
        self.store = store
        #: By table and key; None deletes.
        self.changes: dict[str, dict[str, Record | None]] = defaultdict(dict)
        self._read: dict[str, dict[str, bytes | None]] = defaultdict(dict)

    def prefetch(self, table: str, keys: Iterable[str]) -> None:
        """Read many keys in one round trip."""
        if unread := list(set(keys).difference(self._read[table])):
            self._read[table].update(zip(unread, self.store.read(table, unread), strict=True))

    def get(self, table: str, key: str) -> bytes | None:
        if key in self.changes.get(table, ()):
            record = self.changes[table][key]
            return None if record is None else record.value
        if key not in (read := self._read[table]):
            self.prefetch(table, [key])
        return read[key]

    def load(self, table: str, key: str, kind: type[Result]) -> Result | None:
        """A record that holds JSON."""
        stored = self.get(table, key)
        return None if stored is None else msgspec.json.decode(stored, type=kind)

    def put(self, table: str, key: str, value: bytes, rank: float = 0.0) -> None:
        self.changes[table][key] = Record(key, value, rank)

    def delete(self, table: str, key: str) -> None:
        self.changes[table][key] = None

    def trim(self, table: str, keep: int) -> list[str]:
        """Delete the lowest-ranked records that would leave more than `keep`; return their keys."""
        changes = self.changes[table]
        stored = self.store.count(table)
        if stored + len(changes) <= keep:
            return []
        self.prefetch(table, changes)
        before = self._read[table]
        growth = sum((new is not None) - (before[key] is not None) for key, new in changes.items())
        excess = stored + growth - keep
        if excess <= 0:
            return []
        lowest = self.store.page(table, limit=excess + len(changes))
        doomed = [record.key for record in lowest if record.key not in changes][:excess]
        changes.update(dict.fromkeys(doomed))
        return doomed


class WrongStoreFormat(FlowsieveError):
    """The store was written by a newer release, or is not Flowsieve's."""


def check_format(store: Store) -> tuple[int, bytes]:
    """Its format version, unless that is newer, and its epoch, which emptying it changes."""

    def stamp(transaction: Transaction) -> bytes:
        fresh = transaction.get(META, "epoch") or new_id().encode()
        transaction.put(META, "format", transaction.get(META, "format") or b"%d" % FORMAT_VERSION)
        transaction.put(META, "epoch", fresh)
        return fresh

    stored, epoch = store.read(META, ["format", "epoch"])
    version = stored.decode(errors="replace") if stored else str(FORMAT_VERSION)
    if version not in map(str, range(1, FORMAT_VERSION + 1)):
        raise WrongStoreFormat(
            f"The store has format version {version}, and this Flowsieve reads up to version "
            f"{FORMAT_VERSION}. Upgrade Flowsieve."
        )
    return int(version), epoch or store.transact(META, stamp)

"""The right to be the one process that does something, until it stops renewing it."""

import msgspec

from flowsieve.ids import new_id
from flowsieve.store.protocol import META, Store, Transaction

LEASE_SECONDS = 4.0


class _Held(msgspec.Struct, frozen=True):
    holder: str
    #: Differs for every renewal.
    serial: str


class Lease:
    """It lapses by how long each process has seen it unrenewed, so clocks need not agree."""

    def __init__(self, store: Store, key: str, name: str) -> None:
        self._store, self._key, self._name = store, key, name
        self._seen: tuple[_Held | None, float] | None = None
        #: As of the last renewal.
        self.holder: str | None = None
        #: Rises each time that this process takes it over.
        self.term = 0

    @property
    def is_held(self) -> bool:
        return self.holder == self._name

    def renew(self, elapsed: float) -> None:
        """Keep it, or take it if it is free. `elapsed` is a monotonic clock's time."""
        # Time in which the store could not be read says nothing of the holder.
        seen, self._seen = self._seen, None

        def plan(transaction: Transaction) -> tuple[_Held | None, _Held]:
            held = transaction.load(META, self._key, _Held)
            lapsed = seen is not None and seen[0] == held and elapsed - seen[1] >= LEASE_SECONDS
            if held is not None and held.holder != self._name and not lapsed:
                return held, held
            transaction.put(
                META, self._key, msgspec.json.encode(own := _Held(self._name, new_id()))
            )
            return held, own

        before, held = self._store.transact(self._key, plan)
        self._seen = seen if seen is not None and seen[0] == held else (held, elapsed)
        if held.holder == self._name and (before is None or before.holder != self._name):
            self.term += 1
        self.holder = held.holder

    def release(self) -> None:
        def plan(transaction: Transaction) -> None:
            if (held := transaction.load(META, self._key, _Held)) and held.holder == self._name:
                transaction.delete(META, self._key)

        self.holder = None
        self._store.transact(self._key, plan)

"""The processes that share a store: what each runs, and where each keeps its flows."""

import math
import socket
from contextlib import suppress
from pathlib import Path

import msgspec

from flowsieve.ids import new_id
from flowsieve.store import Store, Transaction

_REPLICAS, _FOLDERS = "replicas", "folders"
# A replica that has not announced itself for this long is gone.
_SILENT_SECONDS = 10
_MAX_REPLICAS = 256


class Replica(msgspec.Struct, frozen=True):
    name: str
    #: The one that was installed or given last.
    model: str | None
    seen: float
    #: By source.
    models: dict[str, str] = {}
    #: Its --model options.
    given_models: tuple[str, ...] = ()
    #: The same for processes that share --data.
    folder: str = ""


class Replicas:
    """`kept_seconds` is how long a folder holds the flows that were logged in it."""

    def __init__(self, store: Store, data: Path, kept_seconds: float) -> None:
        self._store, self._kept_seconds = store, kept_seconds
        self.name = f"{socket.gethostname()}-{new_id()[:6]}"
        self._folder = _folder_id(data)

    def announce(
        self, models: dict[str, str], given: tuple[str, ...], took_flows_at: float, now: float
    ) -> None:
        """Say which models this process really runs, so that an install can be seen to finish."""
        latest = next(reversed(models.values()), None)
        replica = Replica(self.name, latest, now, models, given, self._folder)

        def plan(transaction: Transaction) -> None:
            transaction.put(_REPLICAS, self.name, msgspec.json.encode(replica), now)
            transaction.trim(_REPLICAS, _MAX_REPLICAS)
            if now - took_flows_at < _SILENT_SECONDS:
                transaction.put(_FOLDERS, self._folder, b"", now)
                transaction.trim(_FOLDERS, _MAX_REPLICAS)

        self._store.transact(_REPLICAS, plan)

    def leave(self) -> None:
        self._store.transact(_REPLICAS, lambda one: one.delete(_REPLICAS, self.name))

    def live(self, now: float) -> list[Replica]:
        records = self._store.page(_REPLICAS, (now - _SILENT_SECONDS, math.inf))
        return [msgspec.json.decode(record.value, type=Replica) for record in records]

    def given_models(self) -> list[str]:
        """Every --model that a replica was given, also of those that were killed."""
        return [model for replica in self.live(-math.inf) for model in replica.given_models]

    def elsewhere(self, now: float) -> str | None:
        """A notice, if the flow log here lacks flows that other processes took."""
        folders = self._store.page(_FOLDERS, (now - self._kept_seconds, math.inf))
        if not (others := sum(one.key != self._folder for one in folders)):
            return None
        return (
            "This replica's flow log holds only part of the flows: other processes have logged "
            f"theirs in {others} other --data {'folder' if others == 1 else 'folders'}. Flow "
            "search, the review queue and train --from do not see those. Give every process the "
            "same --data."
        )


def _folder_id(data: Path) -> str:
    """Paths say nothing across machines, so each folder holds an id."""
    path, own = data / "id", new_id()
    with suppress(OSError):
        data.mkdir(mode=0o700, parents=True, exist_ok=True)
        with path.open("x") as file:
            file.write(own)
    with suppress(OSError):
        return path.read_text() or own
    return own

"""Installed models. They live in the store, so that every replica runs the same one."""

import logging
import math
import socket
import threading

import msgspec

from flowsieve.errors import BadBundle, Conflict
from flowsieve.ids import new_id
from flowsieve.model.bundle import Bundle
from flowsieve.model.model import Model
from flowsieve.model.session import Device
from flowsieve.store import Store, Transaction
from flowsieve.store.protocol import META

_MODELS, _REPLICAS, _POINTER = "models", "replicas", "model"
# A replica that has not announced itself for this long is gone.
_SILENT_SECONDS = 10
_MAX_REPLICAS = 256

log = logging.getLogger(__name__)


class Pointer(msgspec.Struct, frozen=True):
    #: Differs for every install and rollback.
    serial: str
    current: str
    previous: str | None
    #: Models that this install stands over: the replicas' --model, and earlier installs.
    over: tuple[str, ...]


class Replica(msgspec.Struct, frozen=True):
    name: str
    model: str | None
    #: Its --model.
    given: str | None
    seen: float


class Installs:
    """`model` is the one that this process should run."""

    def __init__(self, store: Store, given: Model | None, device: Device) -> None:
        self._store, self._device = store, device
        self._given = None if given is None else given.id
        self._lock = threading.RLock()
        self._name = f"{socket.gethostname()}-{new_id()[:6]}"
        self._started = False
        self._ignored: str | None = None
        self.model = given
        self.pointer: Pointer | None = None

    def follow(self) -> None:
        with self._lock:
            (stored,) = self._store.read(META, [_POINTER])
            started, self._started = self._started, True
            if stored is None:
                if self.pointer is not None and self.model is not None:
                    log.error("The store lost the installed model. Restoring it.")
                    self._point(self.model.bundle, None)
                return
            pointer = msgspec.json.decode(stored, type=Pointer)
            if pointer == self.pointer or pointer.serial == self._ignored:
                return
            # An install outlives restarts, but not the operator's choice of a new --model.
            if not started and self._given not in (None, *pointer.over):
                log.warning("--model is new since the last install, so it is the one in use here.")
                self._ignored = pointer.serial
                return
            try:
                if self.model is None or self.model.id != pointer.current:
                    self.model = Model(self._stored(pointer.current), self._device)
                self.pointer = pointer
            except BadBundle as error:
                log.error("The installed model cannot be used, so the old one stays: %s", error)
                self._ignored = pointer.serial

    def install(self, bundle: Bundle) -> None:
        model = Model(bundle, self._device)
        model.check()
        with self._lock:
            self.follow()
            if self.model is not None and self.model.id == model.id and self.pointer is not None:
                return
            self._point(bundle, None if self.model is None else self.model.bundle)
            self.model = model

    def roll_back(self) -> None:
        with self._lock:
            self.follow()
            if self.pointer is None or self.pointer.previous is None:
                raise Conflict("There is no earlier model to roll back to.")
            self.install(self._stored(self.pointer.previous))

    def _stored(self, model_id: str) -> Bundle:
        (content,) = self._store.read(_MODELS, [model_id])
        if content is None:
            raise BadBundle(f"The store does not hold model {model_id}. Install it again.")
        return Bundle.from_zip(content)

    def _point(self, current: Bundle, previous: Bundle | None) -> None:
        kept = {bundle.id: bundle.zipped() for bundle in (current, previous) if bundle}

        def plan(transaction: Transaction) -> Pointer:
            over = [*kept, self._given, *(replica.given for replica in self.replicas(-math.inf))]
            old = self.pointer
            if (stored := transaction.get(META, _POINTER)) is not None:
                old = msgspec.json.decode(stored, type=Pointer)
                for model_id in filter(None, (old.current, old.previous)):
                    transaction.delete(_MODELS, model_id)
            for model_id, content in kept.items():
                transaction.put(_MODELS, model_id, content)
            known = tuple(dict.fromkeys(filter(None, [*over, *(old.over if old else ())])))
            earlier = previous.id if previous else None
            pointer = Pointer(new_id(), current.id, earlier, known[:_MAX_REPLICAS])
            transaction.put(META, _POINTER, msgspec.json.encode(pointer))
            return pointer

        self.pointer = self._store.transact(_MODELS, plan)

    def announce(self, running: str | None, now: float) -> None:
        """Say which model this process really runs, so that an install can be seen to finish."""
        replica = Replica(self._name, running, self._given, now)

        def plan(transaction: Transaction) -> None:
            transaction.put(_REPLICAS, self._name, msgspec.json.encode(replica), now)
            transaction.trim(_REPLICAS, _MAX_REPLICAS)

        self._store.transact(_REPLICAS, plan)

    def leave(self) -> None:
        self._store.transact(
            _REPLICAS, lambda transaction: transaction.delete(_REPLICAS, self._name)
        )

    def replicas(self, now: float) -> list[Replica]:
        records = self._store.page(_REPLICAS, (now - _SILENT_SECONDS, math.inf))
        return [msgspec.json.decode(record.value, type=Replica) for record in records]

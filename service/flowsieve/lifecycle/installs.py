"""Each source's installed model. They live in the store, so that every replica runs the same."""

import logging
import threading
from collections.abc import Iterable
from typing import TypeVar

import msgspec

from flowsieve.errors import BadBundle, Conflict, FlowsieveError
from flowsieve.flows import Schema
from flowsieve.flows.meters import source_name
from flowsieve.ids import new_id
from flowsieve.model.bundle import Bundle
from flowsieve.model.model import Model
from flowsieve.model.session import Device
from flowsieve.store import Store, Transaction
from flowsieve.store.protocol import META

MODELS, POINTERS = "models", "installed"
MAX_MODELS = 16
_MAX_OVER = 256

log = logging.getLogger(__name__)


class Pointer(msgspec.Struct, frozen=True):
    #: Differs for every install and rollback.
    serial: str
    #: None for a source that has only a model to roll back to.
    current: str | None
    previous: str | None
    #: Models that this install stands over: the replicas' --model, and earlier installs.
    over: tuple[str, ...]


#: By source, with the latest install last.
Pointers = dict[str, Pointer]
Value = TypeVar("Value")


class Installs:
    def __init__(self, store: Store, given: Iterable[Model] = (), device: Device = "cpu") -> None:
        self.store, self._device = store, device
        #: Those that this process should run, by source. It is replaced, never changed.
        self.models: dict[str, Model] = {}
        for model in given:
            if (source := self.source_of(model.schema)) in self.models:
                raise FlowsieveError(
                    f"Two of the models are for {source_name(source)}. Give one for each source."
                )
            self.models[source] = model
        #: The ids of its --model options, by source.
        self.given = {source: model.id for source, model in self.models.items()}
        self.pointers: Pointers = {}
        self._lock = threading.RLock()
        self._started = False
        self._ignored: set[str] = set()

    def source_of(self, schema: Schema) -> str:
        same = (one for one, model in self.models.items() if schema.has_source_of(model.schema))
        return next(same, schema.source)

    def follow(self) -> None:
        with self._lock:
            stored = Transaction(self.store).load(META, POINTERS, Pointers) or {}
            started, self._started = self._started, True
            for source in [
                one for one in self.pointers if one not in stored and one in self.models
            ]:
                log.error("The store lost the installed model of %s. Restoring it.", source)
                self._point(source, self.models[source].bundle, None, ())
            for source, pointer in stored.items():
                if pointer == self.pointers.get(source) or pointer.serial in self._ignored:
                    continue
                # An install outlives restarts, but not the operator's choice of a new --model.
                if not started and self.given.get(source) not in (None, *pointer.over):
                    log.warning("--model is new since the last install, so it is in use here.")
                    self._ignored.add(pointer.serial)
                    continue
                try:
                    self._adopt(source, pointer)
                except BadBundle as error:
                    log.error("The installed model cannot be used, so the old one stays: %s", error)
                    self._ignored.add(pointer.serial)

    def _adopt(self, source: str, pointer: Pointer, model: Model | None = None) -> None:
        model = model or self.models.get(source)
        if pointer.current is not None:
            if model is None or model.id != pointer.current:
                model = Model(self._stored(pointer.current), self._device)
            self.models = _with_last(self.models, source, model)
        self.pointers = _with_last(self.pointers, source, pointer)

    def install(self, bundle: Bundle, over: Iterable[str] = ()) -> str:
        """Returns its source. `over` are the models that other replicas were given."""
        model = Model(bundle, self._device)
        model.check()
        with self._lock:
            self.follow()
            source = self.source_of(model.schema)
            running = self.models.get(source)
            if running is None and len(self.models) >= MAX_MODELS:
                raise Conflict(f"A service runs models for at most {MAX_MODELS} sources.")
            if running is None or running.id != model.id or source not in self.pointers:
                pointer = self._point(source, bundle, running.bundle if running else None, over)
                self._adopt(source, pointer, model)
            return source

    def roll_back(self, source: str | None = None, over: Iterable[str] = ()) -> str:
        """With no source, that of the latest install."""
        with self._lock:
            self.follow()
            pointer = self.pointers.get(source or next(reversed(self.pointers), ""))
            if source is not None and pointer is None and source not in self.models:
                known = ", ".join(self.models) or "none"
                raise Conflict(f"That source has no model. Those that have one: {known}.")
            if pointer is None or pointer.previous is None:
                raise Conflict("There is no earlier model to roll back to.")
            return self.install(self._stored(pointer.previous), over)

    def _stored(self, model_id: str) -> Bundle:
        (content,) = self.store.read(MODELS, [model_id])
        if content is None:
            raise BadBundle(f"The store does not hold model {model_id}. Install it again.")
        return Bundle.from_zip(content)

    def _point(
        self, source: str, current: Bundle, previous: Bundle | None, over: Iterable[str]
    ) -> Pointer:
        kept = {bundle.id: bundle.zipped() for bundle in (current, previous) if bundle}
        known = [*kept, *self.given.values(), *over]

        def plan(transaction: Transaction) -> Pointer:
            pointers = transaction.load(META, POINTERS, Pointers) or {}
            if old := pointers.get(source, self.pointers.get(source)):
                for model_id in filter(None, (old.current, old.previous)):
                    transaction.delete(MODELS, model_id)
            for model_id, content in kept.items():
                transaction.put(MODELS, model_id, content)
            stands_over = tuple(dict.fromkeys([*known, *(old.over if old else ())]))[:_MAX_OVER]
            pointer = Pointer(new_id(), current.id, previous.id if previous else None, stands_over)
            transaction.put(
                META, POINTERS, msgspec.json.encode(_with_last(pointers, source, pointer))
            )
            return pointer

        return self.store.transact(MODELS, plan)


def _with_last(by_source: dict[str, Value], source: str, value: Value) -> dict[str, Value]:
    return {other: one for other, one in by_source.items() if other != source} | {source: value}

"""Recent traffic and the sensors that sent it, summed over every replica through the store."""

import threading
from collections.abc import Collection, Mapping, Sequence

import msgspec
import numpy as np

from flowsieve.errors import NotFound, StoreUnavailable
from flowsieve.scored import Scored
from flowsieve.sensors import delay_and_clock_error
from flowsieve.store import Store, Transaction

#: Sensors past this many are counted together under `OTHER_SENSORS`.
MAX_SENSORS = 64
OTHER_SENSORS = "other"
STEP_SECONDS = 5
#: The upper edges of the score histogram's bins. A last bin holds the rest.
SCORE_EDGES = tuple(edge / 4 for edge in range(1, 33))

_STEPS_KEPT = 720
# A source that a sensor has not sent for this long, while it sent others, is forgotten.
_CURRENT_SECONDS, _MAX_SOURCES = 600, 16
_ACTIVITY, _SENSORS = "activity", "sensors"


class Step(msgspec.Struct):
    """What arrived in `STEP_SECONDS`."""

    time: int
    flagged: int = 0
    rejected: int = 0
    #: Accepted flows, by sensor.
    flows: dict[str, int] = {}
    histogram: list[int] = []

    def add(self, other: "Step") -> None:
        self.flagged += other.flagged
        self.rejected += other.rejected
        for sensor, flows in other.flows.items():
            self.flows[sensor] = self.flows.get(sensor, 0) + flows
        pairs = zip(self.histogram or [0] * len(other.histogram), other.histogram, strict=True)
        self.histogram = [own + theirs for own, theirs in pairs]


class Sensor(msgspec.Struct):
    name: str
    meter: str
    flows: int
    last_seen: float
    site: str = ""
    #: When it last sent flows of each source, with that source's meter.
    sources: dict[str, tuple[float, str]] = {}
    #: What its latest flows all lacked: keys of `totals.LACKING`.
    lacks: tuple[str, ...] = ()
    #: How long after their end its latest flows arrived, and how far its clock is ahead.
    delay: float | None = None
    clock_error: float | None = None

    def add(self, later: "Sensor") -> None:
        self.flows += later.flows
        self.last_seen = max(self.last_seen, later.last_seen)
        self.site, self.lacks = later.site, later.lacks
        if later.flows:
            self.delay, self.clock_error = later.delay, later.clock_error
        sources = sorted((self.sources | later.sources).items(), key=lambda one: one[1])
        current = [one for one in sources if self.last_seen - one[1][0] < _CURRENT_SECONDS]
        self.sources = dict(current[-_MAX_SOURCES:])
        if later.meter != "unknown":
            self.meter = later.meter
        if "unknown" in self.sources and self.sources["unknown"][0] < self.last_seen:
            del self.sources["unknown"]  # Its first rows did not show their dialect.

    def is_unscored(self, modelled: Collection[str]) -> bool:
        """Whether it has lately sent flows of a source that has no model."""
        return any(source not in modelled for source in self.sources)


class Activity:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._steps: dict[int, Step] = {}
        self._unpublished: dict[str, Sensor] = {}
        #: Every replica's sensors, as last read from the store.
        self.sensors: dict[str, Sensor] = {}
        self._names: set[str] = set()
        #: This process's scores since it started.
        self.histogram = np.zeros(len(SCORE_EDGES) + 1, np.int64)
        self.score_sum = 0.0

    def last_meter(self, name: str) -> str | None:
        return sensor.meter if (sensor := self.sensors.get(name)) else None

    def meters_since(self, time: float) -> set[str]:
        sent = (one for sensor in self.sensors.values() for one in sensor.sources.values())
        return {meter for last_seen, meter in sent if last_seen > time}

    def _admit(self, name: str) -> str:
        """The name to count a sender under."""
        if name not in self._names and len(self._names) >= MAX_SENSORS:
            return OTHER_SENSORS
        self._names.add(name)
        return name

    def add(
        self,
        batches: Sequence[Scored],
        lacking: Mapping[str, int],
        ends: tuple[float, float] | None = None,
    ) -> None:
        """Count batches that have the same `Scored.group`."""
        origin, decoded = batches[-1].origin, batches[-1].decoded
        decisions = [one.decision for one in batches if one.decision]
        scores = np.concatenate([[], *(one.scores for one in decisions)])
        flagged = int(np.concatenate([[], *(one.flagged for one in decisions)]).sum())
        flows, rejected = sum(map(len, batches)), sum(len(one.errors) for one in batches)
        name, now = self._admit(origin.sensor), origin.received
        sources = {decoded.source: (now, decoded.meter)} if flows else {}
        lacks = tuple(what for what, count in lacking.items() if count == flows)
        sensor = Sensor(name, decoded.meter, flows, now, origin.site, sources, lacks)
        sensor.delay, sensor.clock_error = delay_and_clock_error(now, ends, origin.clock_error)
        bins = np.clip(np.ceil(scores / SCORE_EDGES[0]) - 1, 0, len(SCORE_EDGES)).astype(np.intp)
        histogram = np.bincount(bins, minlength=len(self.histogram))
        start = int(now // STEP_SECONDS * STEP_SECONDS)
        with self._lock:
            self.histogram += histogram
            self.score_sum += float(scores.sum())
            step = Step(start, flagged, rejected, {name: flows}, histogram.tolist())
            self._hold([step], [sensor])

    def _hold(self, steps: list[Step], sensors: list[Sensor]) -> None:
        for step in steps:
            self._steps.setdefault(step.time, Step(step.time)).add(step)
        for stale in sorted(self._steps)[:-_STEPS_KEPT]:
            del self._steps[stale]
        for one in sensors:
            self._unpublished.setdefault(one.name, Sensor(one.name, one.meter, 0, 0)).add(one)

    def publish(self, store: Store) -> None:
        with self._lock:
            steps, self._steps = list(self._steps.values()), {}
            sensors, self._unpublished = list(self._unpublished.values()), {}

        def plan(transaction: Transaction) -> None:
            for step in steps:
                stored = transaction.get(_ACTIVITY, str(step.time))
                total = msgspec.json.decode(stored, type=Step) if stored else Step(step.time)
                total.add(step)
                transaction.put(_ACTIVITY, str(step.time), msgspec.json.encode(total), step.time)
            for sensor in sensors:
                stored = transaction.get(_SENSORS, sensor.name)
                known = Sensor(sensor.name, sensor.meter, 0, 0)
                known = msgspec.json.decode(stored, type=Sensor) if stored else known
                known.add(sensor)
                transaction.put(_SENSORS, sensor.name, msgspec.json.encode(known), known.last_seen)
            transaction.trim(_ACTIVITY, _STEPS_KEPT)
            transaction.trim(_SENSORS, MAX_SENSORS + 1)

        if steps:
            try:
                store.transact(_ACTIVITY, plan)
            except StoreUnavailable:
                with self._lock:
                    self._hold(steps, sensors)
                raise
        records = store.page(_SENSORS)
        self.sensors = {one.key: msgspec.json.decode(one.value, type=Sensor) for one in records}
        self._names = {*self.sensors, *list(self._unpublished)} - {OTHER_SENSORS}

    def recent(self, store: Store, since: float) -> list[Step]:
        records = store.page(_ACTIVITY, (since, np.inf))
        return [msgspec.json.decode(record.value, type=Step) for record in records]

    def retire(self, store: Store, name: str) -> None:
        self.publish(store)
        if name not in self.sensors:
            raise NotFound("No sensor has that name.")
        store.transact(_ACTIVITY, lambda transaction: transaction.delete(_SENSORS, name))
        self.publish(store)

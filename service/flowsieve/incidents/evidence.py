"""Evidence that no single flow holds: counts far above a host's or a service's own baseline."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from flowsieve.flows import Matrix
from flowsieve.incidents.baselines import Baselines
from flowsieve.incidents.incident import Finding
from flowsieve.incidents.tallies import Counts, Seen, Tally, mix
from flowsieve.incidents.traits import SLOT_SECONDS, Mask, Traits

#: Until it has watched for this long, what has no baseline may still be routine.
WARM_UP_SECONDS = 86_400

# A count is evidence at this many times the subject's busiest recent slot.
_FACTOR = 4
# A slot that was evidence raises the limit only this much, so one attack cannot hide the next,
# while a host that is always that busy stops paging.
_GROWTH = 1.15
# Flagged flows must also be this many times the share that the operator asked for.
_RATE_FACTOR = 10
# False alerts cluster. Every source in the *crowd* that had flagged flows to the same service, or
# of the same look, raises the floor once more, up to the highest.
_SHARED = ("service", "look")
_HIGHEST_FLOOR = 500
_SMALLEST_CROWD, _LARGE_CROWD = 3, 10
_MAX_SURGE_CROWD = 25
# A source keeps calling a service when it makes this many alike connections in a slot.
_CALLS = 20
_NEVER = 2**31
_SLOTS_IN_DAY = 86_400 // SLOT_SECONDS

Rows = NDArray[np.intp]


@dataclass(frozen=True)
class Signal:
    kind: str
    #: Whose count it is, and which flows count. Both are names in `Traits`.
    subject: str
    flows: str
    #: What is counted once, however many flows share it.
    distinct: str | None
    #: No count below these is evidence, whatever the baseline: while warming up, and after.
    floors: tuple[int, int]
    text: str

    def finding(self, row: Mapping[str, Any]) -> Finding:
        service = row["dst_ip"] + ("" if row["dst_port"] is None else f" port {row['dst_port']}")
        subject = {"source": row["src_ip"], "service": service}.get(
            self.subject, f"{row['src_ip']} to {service}"
        )
        count, usual = int(row["count"]), round(row["usual"])
        text = self.text.format(who=subject, n=f"{count:,}")
        # Counts far below the floor are not remembered.
        least = -(-self.floors[1] // _FACTOR)
        peak = f"{usual:,}" if usual or least == 1 else f"under {least:,}"
        return Finding(subject, count, usual, f"{text} in 15 minutes; its usual peak is {peak}.")


#: A flow that is part of several findings is reported under the first.
SIGNALS = (
    Signal("port_sweep", "source", "brief", "port", (100, 100), "{who} tried {n} ports"),
    Signal("host_sweep", "source", "probe", "target", (150, 150), "{who} tried {n} hosts"),
    Signal("unanswered", "service", "tcp_probe", "source", (100, 100), "{n} sources tried {who}"),
    Signal("converging", "service", "all", "source", (1000, 1000), "{n} sources reached {who}"),
    Signal("matches", "pair", "matched", None, (5, 5), "{who} matched an attack {n} times"),
    Signal("pair_alerts", "pair", "flagged", None, (20, 20), "{who} had {n} flagged flows"),
    Signal("source_alerts", "source", "flagged", None, (100, 100), "{who} sent {n} flagged flows"),
    Signal("surge", "service", "all", None, (1000, 100), "{who} had {n} flows, many flagged,"),
    Signal("chorus", "service", "call", "source", (_NEVER, 3), "{n} sources kept calling {who}"),
    Signal("repeats", "repeat", "connection", None, (500, 500), "{who} made {n} alike connections"),
)


def notable_flows(flows: pl.DataFrame, observed: pl.DataFrame) -> pl.DataFrame:
    """The flows that belong in incidents, with what `Evidence.observe` gave for them."""
    rows = np.flatnonzero(flows["flagged"].to_numpy() | (observed["signal"].to_numpy() >= 0))
    notable = flows.hstack(observed)[rows]
    return notable.with_columns(notable["close"] & ~notable["doubtful"])


def _keying() -> str:
    """A subject's key depends on its signal's place, and on a hash that polars may change."""
    return " ".join([str(pl.Series(["192.0.2.1"]).hash()[0]), *(one.kind for one in SIGNALS)])


class Evidence:
    def __init__(self) -> None:
        self._seen = Seen(20)
        # Signals that count most flows get more room, and cannot crowd out the others.
        self._tallies = {
            signal.kind: Tally(19 if signal.flows in ("all", "connection") else 17)
            for signal in SIGNALS
        }
        self._sent, self._flagged, self._crowds = Tally(17), Tally(17), Tally(17)
        self._seen_flagged = Seen(18)
        self.baselines = Baselines(_keying())

    def observe(
        self, flows: pl.DataFrame, volume: Matrix | None, rate: float, now: float
    ) -> pl.DataFrame:
        """Count `flows`. Gives each one's signal or -1, with the count and the usual count.

        `doubtful` marks where a close match must not page: on a reversed flow, or in a crowd.
        """
        if self.baselines.since is None:
            self.baselines.since = now
        warm = now - self.baselines.since >= WARM_UP_SECONDS
        signals = np.full(flows.height, -1, np.int8)
        counts, usuals = np.zeros((2, flows.height), np.float32)
        batch = _Batch(Traits.of(flows, volume), rate)
        self._note_context(batch)
        # Backwards: the first signal has the last word, and may use the counts of later ones.
        for index, signal in reversed(list(enumerate(SIGNALS))):
            if not len(rows := self._counted(signal, batch)):
                continue
            count = self._count(index, batch, rows)
            # Smaller counts could never raise a limit, so they need no baseline.
            if (busy := count * _FACTOR >= signal.floors[1]).any():
                rows, count = rows[busy], count[busy]
                usual, fired = self._judge(index, batch, rows, count, signal.floors[warm])
                if signal.kind == "surge":  # The service's other clients are bystanders.
                    fired &= batch.traits.kinds["flagged"][rows]
                rows = rows[fired]
                signals[rows], counts[rows], usuals[rows] = index, count[fired], usual[fired]
        doubtful = batch.traits.kinds["reversed"].copy()
        if len(rows := np.flatnonzero(batch.traits.kinds["matched"])):
            doubtful[rows] = self._crowd(batch, rows) >= _LARGE_CROWD
        columns = {"signal": signals, "count": counts, "usual": usuals, "doubtful": doubtful}
        return pl.DataFrame(columns)

    def _note_context(self, batch: "_Batch") -> None:
        """Count what may explain flagged flows: each source's volume, and each service's crowd."""
        traits = batch.traits
        self._sent.add(batch.windows("source"))
        if len(rows := np.flatnonzero(traits.kinds["flagged"])):
            self._flagged.add(batch.windows("service")[rows])
            sources = traits.keys["source"][rows]
            for days in (batch.days(shared, rows) for shared in _SHARED):
                self._crowds.add(days[self._seen_flagged.first(mix(days, sources))])

    def _counted(self, signal: Signal, batch: "_Batch") -> Rows:
        rows = np.flatnonzero(batch.traits.kinds[signal.flows])
        if signal.kind == "source_alerts":
            return rows[self._crowd(batch, rows) < _SMALLEST_CROWD]
        if signal.kind == "chorus":
            return rows[self._tallies["repeats"][batch.windows("repeat")[rows]] >= _CALLS]
        return rows

    def _crowd(self, batch: "_Batch", rows: Rows) -> Counts:
        """How many sources had flagged flows like each row, on its day or the one before."""
        days = [batch.days(shared, rows, back) for shared in _SHARED for back in (0, 1)]
        return np.asarray(self._crowds[np.stack(days)].max(axis=0))

    def _count(self, index: int, batch: "_Batch", rows: Rows) -> Counts:
        signal = SIGNALS[index]
        tally, windows = self._tallies[signal.kind], batch.windows(signal.subject)[rows]
        if signal.distinct is None:
            tally.add(windows)
        else:
            members = mix(windows + np.uint64(index), batch.traits.keys[signal.distinct][rows])
            tally.add(windows[self._seen.first(members)])
        return tally[windows]

    def _judge(
        self, index: int, batch: "_Batch", rows: Rows, count: Counts, floor: int
    ) -> tuple[NDArray[np.float64], Mask]:
        """Compare each subject's count with its baseline, and teach the baseline."""
        signal = SIGNALS[index]
        _, first, owners = np.unique(batch.windows(signal.subject)[rows], True, True)
        rows, count = rows[first], count[first]
        subjects = mix(batch.traits.keys[signal.subject][rows], np.uint64(index)).tolist()
        baselines = list(map(self.baselines.of, subjects))
        slots = batch.traits.slots[rows].tolist()
        least = self._least(signal, batch, rows, count, floor)
        usual = np.zeros(len(rows))
        for place in np.flatnonzero(count >= least):
            usual[place] = baselines[place].usual(slots[place])
        limit = np.maximum(_FACTOR * usual, least)
        fired = count >= limit
        learnt = np.where(fired, _GROWTH * limit / _FACTOR, count)
        for baseline, slot, one in zip(baselines, slots, learnt.tolist(), strict=True):
            baseline.learn(slot, one)
        return usual[owners], fired[owners]

    def _least(
        self, signal: Signal, batch: "_Batch", rows: Rows, count: Counts, floor: int
    ) -> NDArray[np.float64]:
        """The smallest count that the traffic around each subject does not explain."""
        least = np.full(len(rows), float(floor))
        services = batch.windows("service")[rows]
        if signal.kind == "surge":
            # Drift changes scores and not traffic, so it is the traffic that must have grown.
            crowd = self._crowds[batch.days("service", rows, back=1)]
            least = np.maximum(least, signal.floors[1] * crowd.clip(1, _MAX_SURGE_CROWD))
            least[self._crowds[batch.days("service", rows)] < _SMALLEST_CROWD] = np.inf
            least[4 * self._flagged[services] < count] = np.inf
        elif signal.flows in ("flagged", "matched"):
            sent = self._sent[batch.windows("source")[rows]]
            if signal.subject == "pair":
                least = (least * self._crowd(batch, rows)).clip(floor, _HIGHEST_FLOOR)
                sent = np.minimum(sent, self._tallies["surge"][services])
            expected = sent * min(_RATE_FACTOR * batch.rate, 0.5)
            least = np.maximum(least, expected + 4 * np.sqrt(expected))
        return least


class _Batch:
    def __init__(self, traits: Traits, rate: float) -> None:
        self.traits, self.rate = traits, rate
        self._windows: dict[str, NDArray[np.uint64]] = {}

    def windows(self, subject: str) -> NDArray[np.uint64]:
        """A key for each flow's subject in its slot."""
        if subject not in self._windows:
            slots = self.traits.slots.view(np.uint64)
            self._windows[subject] = mix(self.traits.keys[subject], slots)
        return self._windows[subject]

    def days(self, subject: str, rows: Rows, back: int = 0) -> NDArray[np.uint64]:
        """A key for each row's subject on its day, or on one before."""
        days = self.traits.slots[rows] // _SLOTS_IN_DAY - back
        return mix(self.traits.keys[subject][rows], days.view(np.uint64))

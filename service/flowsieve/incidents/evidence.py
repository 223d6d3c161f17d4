"""Evidence that no single flow holds: counts far above a host's or a service's own baseline.

Everything is kept in fixed-size hash tables, so a million sources take no more memory than ten.
A cell remembers whose it is, and a newcomer that hashes there simply takes it over.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import msgspec
import numpy as np
import polars as pl
from numpy.typing import NDArray

from flowsieve.flows import Matrix, Schema
from flowsieve.incidents.incident import Finding

SLOT_SECONDS = 900

# A count is evidence at this many times the subject's busiest recent slot.
_FACTOR = 4.0
# A slot that was evidence raises the baseline only this much, so one attack cannot hide the next,
# while a host that is always that busy stops paging.
_GROWTH = 1.25
_HALF_LIFE_SECONDS = 7 * 86_400
# Flagged flows must also be this many times the share that the operator asked for.
_RATE_FACTOR = 10
_CELLS = 2**17

Keys = NDArray[np.uint64]
Mask = NDArray[np.bool_]


@dataclass(frozen=True)
class Signal:
    kind: str
    #: Whose baseline it is: "source", "service" (a host and port) or "pair" (both).
    subject: str
    #: Which flows count.
    flows: str
    #: What is counted once, however many flows share it.
    distinct: str | None
    #: No count below this is evidence, whatever the baseline.
    floor: int
    text: str

    def finding(self, row: Mapping[str, Any]) -> Finding:
        service = row["dst_ip"] + ("" if row["dst_port"] is None else f" port {row['dst_port']}")
        subject = {"source": row["src_ip"], "service": service}.get(
            self.subject, f"{row['src_ip']} to {service}"
        )
        count, usual = int(row["count"]), int(row["usual"])
        text = self.text.format(subject=subject, count=f"{count:,}")
        return Finding(subject, count, usual, f"{text} in 15 minutes; its usual peak is {usual:,}.")


#: A flow that is part of several findings is reported under the first.
SIGNALS = (
    Signal("port_sweep", "source", "brief", "port", 100, "{subject} tried {count} ports"),
    Signal("host_sweep", "source", "brief", "target", 150, "{subject} tried {count} hosts"),
    Signal("unanswered", "service", "brief", "source", 100, "{count} sources tried {subject}"),
    Signal("converging", "service", "all", "source", 1_000, "{count} sources reached {subject}"),
    Signal("source_alerts", "source", "flagged", None, 10, "{subject} sent {count} flagged flows"),
    Signal("service_alerts", "service", "flagged", None, 30, "{subject} had {count} flagged flows"),
    Signal("repeats", "pair", "not_lookup", None, 200, "{subject} made {count} alike connections"),
)

# Packets and bytes in each direction, in CICFlowMeter, NFStream and UNSW-NB15.
_VOLUMES = (
    ("tot_fwd_pkts", "tot_bwd_pkts", "totlen_fwd_pkts", "totlen_bwd_pkts"),
    ("src2dst_packets", "dst2src_packets", "src2dst_bytes", "dst2src_bytes"),
    ("spkts", "dpkts", "sbytes", "dbytes"),
)


def volumes(schema: Schema, values: Matrix) -> Matrix | None:
    """Packets forward and backward, then bytes, where the meter counts them."""
    for names in _VOLUMES:
        if set(names) <= set(schema.features):
            return values[:, [schema.features.index(name) for name in names]]
    return None


def _mix(first: Keys, second: Keys) -> Keys:
    mixed = (first ^ (first >> np.uint64(29))) * np.uint64(0xBF58476D1CE4E5B9) + second
    return np.asarray((mixed ^ (mixed >> np.uint64(32))) * np.uint64(0x94D049BB133111EB))


class _Table:
    def __init__(self, columns: int, cells: int = _CELLS) -> None:
        self.owners = np.zeros(cells, np.uint64)
        self.values = np.zeros((columns, cells), np.float32)
        self._shift = np.uint64(64 - cells.bit_length() + 1)

    def claim(self, keys: Keys) -> tuple[NDArray[np.intp], Mask, Mask]:
        """Each key's cell, whether the key is new there, and whether it kept the cell."""
        cells = (keys >> self._shift).astype(np.intp)
        new = self.owners[cells] != keys
        self.values[:, cells[new]] = 0
        self.owners[cells[new]] = keys[new]
        return cells, new, self.owners[cells] == keys

    def peek(self, keys: Keys) -> Matrix:
        """Each key's first value, or 0 for a key with no cell."""
        cells = (keys >> self._shift).astype(np.intp)
        return np.asarray(self.values[0][cells] * (self.owners[cells] == keys))


class Evidence:
    def __init__(self) -> None:
        self._seen = _Table(0, 2**20)
        self._totals = _Table(1, 2**18)
        #: For each subject and slot: the count, and the baseline when the slot began.
        self._slots = {signal.kind: _Table(2) for signal in SIGNALS}
        self._baselines = {signal.kind: _Table(1) for signal in SIGNALS}
        self._aged_at: float | None = None

    def observe(
        self, flows: pl.DataFrame, volume: Matrix | None, rate: float, now: float
    ) -> pl.DataFrame:
        """Count `flows`. Gives each one's signal or -1, with the count and the usual count."""
        self._age(now)
        signals = np.full(flows.height, -1, np.int8)
        counts, usuals = np.zeros((2, flows.height), np.float32)
        known = (flows["src_ip"].is_not_null() & flows["dst_ip"].is_not_null()).to_numpy()
        if known.any():
            keys, masks = _traits(flows, volume)
            for index, signal in reversed(list(enumerate(SIGNALS))):
                rows = np.flatnonzero(masks[signal.flows] & known)
                least = self._expected(signal, keys, rows, rate)
                count, usual, fired = self._count(signal, keys, rows, least)
                rows = rows[fired]
                signals[rows], counts[rows], usuals[rows] = index, count[fired], usual[fired]
        return pl.DataFrame({"signal": signals, "count": counts, "usual": usuals})

    def _expected(
        self, signal: Signal, keys: dict[str, Keys], rows: NDArray[np.intp], rate: float
    ) -> Matrix | float:
        """The flagged flows that the subject's volume alone could explain."""
        if signal.flows != "flagged":
            return 0.0
        cells, _, kept = self._totals.claim(_mix(keys[signal.subject], keys["slot"]))
        np.add.at(self._totals.values[0], cells[kept], np.float32(1))
        expected = self._totals.values[0][cells[rows]] * min(_RATE_FACTOR * rate, 0.5)
        return np.asarray(expected + 4 * np.sqrt(expected), np.float32)

    def _count(
        self, signal: Signal, keys: dict[str, Keys], rows: NDArray[np.intp], least: Matrix | float
    ) -> tuple[Matrix, Matrix, Mask]:
        slots, baselines = self._slots[signal.kind], self._baselines[signal.kind]
        subjects = keys[signal.subject][rows]
        windows = _mix(subjects, keys["slot"][rows])
        if signal.subject == "pair":
            windows = _mix(windows, keys["shape"][rows])
        cells, new, kept = slots.claim(windows)
        counted = np.flatnonzero(kept)
        if signal.distinct:
            pairs = _mix(
                windows, keys[signal.distinct][rows] + np.uint64(SIGNALS.index(signal) << 32)
            )
            unseen = np.flatnonzero(self._seen.claim(pairs)[1] & kept)
            counted = unseen[pl.Series(pairs[unseen]).arg_unique().to_numpy()]
        np.add.at(slots.values[0], cells[counted], np.float32(1))

        slots.values[1][cells[new & kept]] = baselines.peek(subjects[new & kept])
        count, usual = slots.values[0][cells] * kept, slots.values[1][cells]
        limit = np.maximum(np.maximum(_FACTOR * usual, signal.floor), least)
        fired = count >= limit
        learnt = np.where(fired, _GROWTH * limit / _FACTOR, count)
        # Small counts cannot raise a limit, so passers-by never evict a busy host's baseline.
        busy = np.flatnonzero(learnt > signal.floor / _FACTOR)
        places, _, own = baselines.claim(subjects[busy])
        np.maximum.at(baselines.values[0], places[own], learnt[busy][own])
        return count, usual, fired

    def _age(self, now: float) -> None:
        if self._aged_at is None or now - self._aged_at >= SLOT_SECONDS:
            for table in self._baselines.values():
                table.values *= 0.5 ** ((now - (self._aged_at or now)) / _HALF_LIFE_SECONDS)
            self._aged_at = now

    def baselines(self) -> bytes:
        """What is worth keeping across a restart."""
        busy = {
            kind: [table.owners[cells].tolist(), table.values[0][cells].tolist()]
            for kind, table in self._baselines.items()
            for cells in [np.flatnonzero(table.values[0])]
        }
        return msgspec.msgpack.encode(busy)

    def restore(self, saved: bytes) -> None:
        for kind, (subjects, usual) in msgspec.msgpack.decode(saved).items():
            if (table := self._baselines.get(kind)) is not None:
                cells = table.claim(np.array(subjects, np.uint64))[0]
                np.maximum.at(table.values[0], cells, np.array(usual, np.float32))


def _traits(flows: pl.DataFrame, volume: Matrix | None) -> tuple[dict[str, Keys], dict[str, Mask]]:
    source, target = (flows[name].hash().to_numpy() for name in ("src_ip", "dst_ip"))
    port, source_port, protocol = (
        flows[name].fill_null(0).to_numpy() for name in ("dst_port", "src_port", "protocol")
    )
    service = _mix(target, port.astype(np.uint64))
    keys = {
        "source": source,
        "target": target,
        "port": port.astype(np.uint64),
        "service": service,
        "pair": _mix(service, source),
        "slot": (flows["time"].to_numpy() // SLOT_SECONDS).astype(np.uint64),
        "shape": np.zeros(flows.height, np.uint64),
    }
    brief = lookup = np.zeros(flows.height, np.bool_)
    if volume is not None:
        sent, answered, bytes_sent, bytes_answered = np.clip(np.nan_to_num(volume.T), 0, 1e15)
        # No answer, or a TCP connection too short to have carried any data.
        brief = (answered == 0) | ((protocol != 17) & (sent + answered <= 4))
        lookup = (protocol == 17) & (answered > 0)
        # Alike means within a factor of two in the bytes of each direction.
        keys["shape"] = (np.frexp(bytes_sent)[1] * 64 + np.frexp(bytes_answered)[1]).astype(
            np.uint64
        )
    # Legacy meters cut a connection's end into a flow of its own, from server to client.
    to_server = (port < 32_768) | (source_port >= 1_024)
    masks = {
        "all": np.ones(flows.height, np.bool_),
        "flagged": flows["flagged"].to_numpy(),
        "brief": brief & to_server,
        "not_lookup": ~lookup & (volume is not None),
    }
    return keys, masks

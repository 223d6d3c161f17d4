"""Counts and baselines by hashed key. A million keys take no more memory than ten thousand."""

from collections import OrderedDict

import msgspec
import numpy as np
import polars as pl
from numpy.typing import NDArray

Keys = NDArray[np.uint64]
Counts = NDArray[np.int32]

MAX_BASELINES = 20_000
#: A peak counts for half as much after this many slots, which make a week.
_HALF_LIFE = 672
#: Slots whose counts may still change, because meters deliver late.
_OPEN_SLOTS = 10


def mix(first: Keys, second: Keys | np.uint64) -> Keys:
    mixed = (first ^ (first >> np.uint64(29))) * np.uint64(0xBF58476D1CE4E5B9) + second
    return np.asarray((mixed ^ (mixed >> np.uint64(32))) * np.uint64(0x94D049BB133111EB))


def _place(keys: Keys, bits: int) -> tuple[NDArray[np.intp], NDArray[np.uint32]]:
    """A key's high bits choose its cell, and its low bits say whose the cell is."""
    return (keys >> np.uint64(64 - bits)).view(np.intp), keys.astype(np.uint32)


class Tally:
    """Counts that are never too high: a key that hashes to another's cell takes it over."""

    def __init__(self, bits: int) -> None:
        self._owners = np.zeros(2**bits, np.uint32)
        self._counts = np.zeros(2**bits, np.int32)
        self._bits = bits

    def add(self, keys: Keys) -> None:
        cells, tags = _place(keys, self._bits)
        new = np.flatnonzero(self._owners[cells] != tags)
        # Of the keys that want one cell, the last gets it: most likely the one with most flows.
        if len(new):
            self._counts[cells[new]] = 0
            self._owners[cells] = tags
        np.add.at(self._counts, cells, (self._owners[cells] == tags).astype(np.int32))

    def __getitem__(self, keys: Keys) -> Counts:
        cells, tags = _place(keys, self._bits)
        return np.asarray(self._counts[cells] * (self._owners[cells] == tags))


class Seen:
    """Recent keys. One that has been pushed out by others is new again."""

    def __init__(self, bits: int) -> None:
        self._tags = np.zeros(2**bits, np.uint32)
        self._bits = bits

    def first(self, keys: Keys) -> NDArray[np.intp]:
        """Where each key that is new first appears."""
        cells, tags = _place(keys, self._bits)
        new = np.flatnonzero(self._tags[cells] != tags)
        self._tags[cells[new]] = tags[new]
        return new[pl.Series(keys[new]).arg_unique().to_numpy()] if len(new) > 1 else new


class Baseline(msgspec.Struct, array_like=True, gc=False):
    """One subject's busiest recent slot."""

    peak: float = 0.0
    peak_slot: int = 0
    #: What each of the latest slots will count for.
    latest: dict[int, float] = {}

    def usual(self, slot: int) -> float:
        # The slot before is left out, because it may hold the start of the same attack.
        earlier = (_faded(count, slot - at) for at, count in self.latest.items() if at < slot - 1)
        return max([_faded(self.peak, slot - self.peak_slot), *earlier])

    def learn(self, slot: int, count: float) -> None:
        self.latest[slot] = count
        if len(self.latest) > _OPEN_SLOTS:
            oldest = next(iter(self.latest))
            if (count := self.latest.pop(oldest)) > _faded(self.peak, oldest - self.peak_slot):
                self.peak, self.peak_slot = count, oldest


def _faded(count: float, slots: int) -> float:
    return float(count * 0.5 ** (abs(slots) / _HALF_LIFE))


class Baselines:
    """The baselines of the subjects that were most recently busy."""

    def __init__(self, known: dict[int, Baseline] | None = None) -> None:
        self._known = OrderedDict(known or {})

    def of(self, subject: int) -> Baseline:
        if subject in self._known:
            self._known.move_to_end(subject)
        else:
            self._known[subject] = Baseline()
            if len(self._known) > MAX_BASELINES:
                self._known.popitem(last=False)
        return self._known[subject]

    def snapshot(self) -> dict[int, Baseline]:
        return dict(self._known.items())

"""Counts by hashed key. A million keys take no more memory than ten thousand."""

import numpy as np
import polars as pl
from numpy.typing import NDArray

Keys = NDArray[np.uint64]
Counts = NDArray[np.int32]


def mix(first: Keys, second: Keys | np.uint64) -> Keys:
    mixed = first >> np.uint64(29)
    mixed ^= first
    mixed *= np.uint64(0xBF58476D1CE4E5B9)
    mixed += second
    mixed ^= mixed >> np.uint64(32)
    mixed *= np.uint64(0x94D049BB133111EB)
    return mixed


def _place(keys: Keys, bits: int) -> tuple[NDArray[np.intp], NDArray[np.uint32]]:
    """A key's high bits choose its cell, and its low bits say whose the cell is."""
    return (keys >> np.uint64(64 - bits)).view(np.intp), keys.astype(np.uint32)


class Tally:
    """Counts that are never too high: a key that hashes to another's cell takes it over."""

    def __init__(self, bits: int) -> None:
        # Side by side, so that a cell's owner and count arrive in one read from memory.
        self._cells = np.zeros(2**bits, [("owner", np.uint32), ("count", np.int32)])
        self._bits = bits

    def add(self, keys: Keys) -> None:
        cells, tags = _place(keys, self._bits)
        owned = self._cells.take(cells)["owner"] == tags
        # Of the keys that want one cell, the last gets it: most likely the one with most flows.
        if not owned.all():
            self._cells["count"][cells[~owned]] = 0
            self._cells["owner"][cells] = tags
            owned = self._cells.take(cells)["owner"] == tags
        np.add.at(self._cells["count"], cells, owned.astype(np.int32))

    def __getitem__(self, keys: Keys) -> Counts:
        cells, tags = _place(keys, self._bits)
        found = self._cells.take(cells)
        return np.asarray(found["count"] * (found["owner"] == tags))


class Seen:
    """Recent keys. One that has been pushed out by others is new again."""

    def __init__(self, bits: int) -> None:
        self._tags = np.zeros(2**bits, np.uint32)
        self._bits = bits

    def first(self, keys: Keys) -> NDArray[np.intp]:
        """Where each key that is new first appears."""
        cells, tags = _place(keys, self._bits)
        new = np.flatnonzero(self._tags.take(cells) != tags)
        self._tags[cells[new]] = tags[new]
        return new[pl.Series(keys[new]).arg_unique().to_numpy()] if len(new) > 1 else new

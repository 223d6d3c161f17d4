"""Which subjects are worth counting again, so that a large window is not recounted each second.

It decides only when to count, and errs toward too often. The counts come from the history.
"""

import numpy as np
from numpy.typing import NDArray

Hashes = NDArray[np.uint64]
Numbers = NDArray[np.int64]


class Screen:
    """For one rule in one window. A subject with under `fewest` flows is of no interest.

    No count can rise by more than the flows that arrive. So a busy subject is due once it has had
    as many as it was short of its limit. The rest share cells, which bound their flows from above.
    """

    def __init__(self, cells: int, fewest: int) -> None:
        self._mask, self._fewest = cells - 1, fewest
        #: How many rows of totals it has been shown.
        self.rows = 0
        self._cells = np.zeros(cells, np.int32)
        self._busy: Hashes = np.empty(0, np.uint64)
        self._room: Numbers = np.empty(0, np.int64)
        self._grown = np.empty(0, np.bool_)

    @staticmethod
    def busy_from(fewest: int) -> int:
        """A subject with this many flows is followed by itself once it has been counted."""
        return (fewest + 1) // 2

    def _cell(self, subjects: Hashes) -> NDArray[np.intp]:
        return (subjects & np.uint64(self._mask)).astype(np.intp)

    def add(self, subjects: Hashes, flows: Numbers) -> None:
        self.rows += len(subjects)
        if len(self._busy):
            places = np.searchsorted(self._busy, subjects).clip(max=len(self._busy) - 1)
            busy = self._busy[places] == subjects
            np.subtract.at(self._room, places[busy], flows[busy])
            self._grown[places[busy]] = True
            subjects, flows = subjects[~busy], flows[~busy]
        np.add.at(self._cells, self._cell(subjects), flows.clip(max=self._fewest).astype(np.int32))

    @property
    def is_exact(self) -> bool:
        """Whether every busy subject has been counted since its last flow."""
        return not self._grown.any()

    def due(self, exact: bool) -> NDArray[np.intp]:
        """The cells that may hold an alert or, with `exact`, a count that has changed."""
        due = self._cells >= self._fewest
        due[self._cell(self._busy[(self._room <= 0) | (self._grown & exact)])] = True
        return np.flatnonzero(due)

    def counted(self, cells: NDArray[np.intp], busy: Hashes, room: Numbers) -> None:
        """Take the busy subjects found in these cells, and how far each is from alerting."""
        self._cells[cells] = self._cells[cells].clip(max=self.busy_from(self._fewest) - 1)
        others = ~np.isin(self._cell(self._busy), cells)
        subjects = np.concatenate([self._busy[others], busy])
        order = np.argsort(subjects)
        self._busy = subjects[order]
        self._room = np.concatenate([self._room[others], room])[order]
        self._grown = np.concatenate([self._grown[others], np.zeros(len(busy), np.bool_)])[order]

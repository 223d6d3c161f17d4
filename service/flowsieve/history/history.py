"""One folder's history, as the process that runs the detections holds it."""

import shutil
from collections.abc import Collection, Iterator
from pathlib import Path

from flowsieve.history.database import Database
from flowsieve.history.kept import Kept
from flowsieve.history.prevalence import Prevalence
from flowsieve.history.recent import Recent
from flowsieve.history.rollups import Rollups
from flowsieve.history.windows import Windows
from flowsieve.ids import new_id
from flowsieve.store import Store

# Windows are judged together up to these bounds, since each query has a fixed cost.
_ROWS_AT_ONCE, _WINDOWS_AT_ONCE = 500_000, 200


class History:
    """A quarter of `max_bytes` is for recent totals, and the rest for the hours and days."""

    def __init__(self, folder: Path, store: Store, max_bytes: int) -> None:
        self._folder, self._max_bytes, self._recent_bytes = folder, max_bytes, max_bytes // 4
        # What a process that was killed in the middle of a query left behind.
        for stale in folder.glob("spill-*"):
            shutil.rmtree(stale, ignore_errors=True)
        self.recent = Recent(folder / "recent")
        self.rollups = Rollups(folder, max_bytes - self._recent_bytes)
        self.prevalence = Prevalence(store)
        self.windows = Windows(store, self.recent, self.database())
        self.kept = Kept(self.windows)

    def database(self) -> Database:
        return Database(self._folder / f"spill-{new_id()}", self._max_bytes)

    def in_groups(self, slots: Collection[int]) -> Iterator[list[int]]:
        """Earliest first, and always at least one group."""
        sizes, group, rows = self.recent.rows_by_slot(), list[int](), 0
        for slot in sorted(slots):
            if group and (rows + sizes[slot] > _ROWS_AT_ONCE or len(group) == _WINDOWS_AT_ONCE):
                yield group
                group, rows = [], 0
            group.append(slot)
            rows += sizes[slot]
        yield group

    def save(self, now: float) -> None:
        self.recent.write()
        self.prevalence.save(now)

    def expire(self) -> None:
        self.recent.expire(self.rollups.through, self._recent_bytes)

    @property
    def size(self) -> int:
        return self.recent.size + self.rollups.size

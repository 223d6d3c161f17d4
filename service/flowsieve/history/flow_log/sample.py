"""A sample for training, in which every hour of the flows' own time has an equal claim to the room.

Each row draws a random number and each hour keeps its lowest draws. When room runs out, the
fullest hours are halved, so a flood cannot push out the quiet days before it. A file holds what
arrived in one hour of the clock, so the number of files does not depend on what the flows say.
"""

import os
import secrets
from dataclasses import dataclass, field

import numpy as np
import polars as pl
from numpy.typing import NDArray

from flowsieve.history.flow_log.folder import Folder, Part, encode, read
from flowsieve.history.flow_log.frames import DRAW, MAX_LAYOUTS, PLACE, row_bytes
from flowsieve.history.flow_log.saved_sample import HOUR, HOURS_APART, contents

#: The most that is handed out for training, which bounds the memory that takes.
MAX_FLOWS = 150_000
_ROWS_SAVED_A_SECOND = 500
_JOINED_ROWS = 1_000
_ROWS_ENCODED_AT_ONCE = 4_000
# A file claims the room of this many hours at most, or scattered times could take all of it.
_MOST_HOURS_CLAIMED = 24
# Halving a file with fewer rows than this frees nothing.
_FEWEST_ROWS = 100


def _hours(frame: pl.DataFrame) -> NDArray[np.intp]:
    return np.asarray(frame["timestamp"].to_numpy() // 3600 % HOURS_APART, np.intp)


@dataclass
class _Open:
    """A file that is still growing."""

    name: str
    frames: list[pl.DataFrame] = field(default_factory=list)
    #: For each hour: only draws below this are kept.
    cuts: NDArray[np.float64] = field(default_factory=lambda: np.ones(HOURS_APART))
    #: Rows added since it was last saved.
    unsaved: int = 0
    saved_at: float = 0.0

    @property
    def rows(self) -> int:
        return sum(frame.height for frame in self.frames)

    @property
    def size(self) -> int:
        return self.rows * row_bytes(self.frames[0]) if self.frames else 0

    def rows_by_hour(self) -> NDArray[np.intp]:
        return np.bincount(np.concatenate([*map(_hours, self.frames)]), minlength=HOURS_APART)

    def halve(self) -> None:
        rows = self.rows_by_hour()
        self.cuts[2 * rows > rows.max()] /= 2
        # One at a time, so that the file is never in memory twice.
        for place, frame in enumerate(self.frames):
            self.frames[place] = frame.filter(frame[DRAW].to_numpy() < self.cuts[_hours(frame)])

    def encoded(self) -> memoryview:
        # In several row groups, or polars would first make a copy of the whole.
        return encode(pl.concat(self.frames), _ROWS_ENCODED_AT_ONCE)


class TrainingSample:
    def __init__(self, folder: Folder) -> None:
        self.folder = folder
        self._random = np.random.default_rng()
        #: By the clock's hour and the layout, the least recently added to first.
        self._open: dict[tuple[int, str], _Open] = {}
        # Before compression, which leaves room for both copies while a file is replaced.
        self._file_bytes = folder.max_bytes * 2 // 3

    def add(self, frame: pl.DataFrame, layout: str, now: float) -> None:
        key = (int(now // 3600), layout)
        file = self._open.pop(key, None) or _Open(
            f"{layout}-{key[0]}-{secrets.token_hex(4)}.parquet"
        )
        self._open[key] = file
        draws = self._random.random(frame.height)
        rows = np.flatnonzero(draws < file.cuts[_hours(frame)])
        if len(rows):
            # In their first order, or training would hold out runs of alike flows, not of time.
            rows = rows[np.argsort(frame[PLACE].to_numpy()[rows])]
            kept = frame[rows].drop(PLACE)
            file.frames.append(kept.hstack([pl.Series(DRAW, draws[rows])]))
            file.unsaved += len(rows)
        # Small frames waste memory, so the latest are joined until they make a sizeable one.
        while len(file.frames) > 1 and file.frames[-2].height < _JOINED_ROWS:
            file.frames[-2:] = [pl.concat(file.frames[-2:], rechunk=True)]
        while file.size > self._file_bytes:
            file.halve()
        while sum(one.size for one in self._open.values()) > 3 * self._file_bytes:
            max(self._open.values(), key=lambda one: one.size).halve()

    def save(self, now: float, everything: bool) -> None:
        for key, file in list(self._open.items()):
            # Hours that are over, and layouts past the limit, leave memory even on a full disk.
            if leaving := key[0] != int(now // 3600) or len(self._open) > MAX_LAYOUTS:
                del self._open[key]
            # The whole file is written each time, so a fuller one is written less often.
            due = now - file.saved_at >= max(file.rows / _ROWS_SAVED_A_SECOND, 5)
            if file.unsaved and (everything or leaving or due):
                file.saved_at = now
                self._save(file)

    def _save(self, file: _Open) -> None:
        content = file.encoded()
        for _ in range(64):
            parts = self.folder.files()
            if sum(part.size for part in parts) + len(content) <= self.folder.max_bytes:
                break
            own = _claim(len(content), file.rows, int(file.rows_by_hour().max()))
            others = (part for part in parts if part.name != file.name)
            fullest = max(others, key=_saved_claim, default=None)
            if fullest is not None and _saved_claim(fullest) >= own:
                self._halve_saved(fullest)
            elif file.rows < _FEWEST_ROWS:
                break  # The oldest files go instead.
            else:
                file.halve()
                content = file.encoded()
        self.folder.write(file.name, content)
        file.unsaved = 0

    def _halve_saved(self, part: Part) -> None:
        frame = read(part)
        part.path.unlink(missing_ok=True)
        if frame is None or frame.height < _FEWEST_ROWS:
            return
        rows, rank = pl.len().over(HOUR), pl.col(DRAW).rank("ordinal").over(HOUR)
        halved = frame.filter((2 * rows <= rows.max()) | (2 * rank <= rows))
        if self.folder.write(part.name, encode(halved)):
            os.utime(part.path, (part.written, part.written))
        # If it is still growing, its next save would bring the other half back.
        for file in self._open.values():
            if file.name == part.name:
                file.halve()


def _claim(size: int, rows: int, in_fullest_hour: int) -> float:
    """The room that a file's fullest hour takes."""
    return size * max(in_fullest_hour / rows if rows else 1, 1 / _MOST_HOURS_CLAIMED)


def _saved_claim(part: Part) -> float:
    held = contents(part)
    return _claim(part.size, held.rows, held.in_fullest_hour)

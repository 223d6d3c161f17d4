"""Recent totals in full detail: the newest in memory, and the rest in Parquet segments."""

import json
import logging
import os
from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import polars as pl

SEGMENT_ROWS = 100_000

# While the disk takes nothing, the newest totals are kept in memory up to this.
_MAX_UNWRITTEN_ROWS = 400_000
_MAX_SEGMENTS = 2_000
_ROWS_AT_ONCE = 200_000
# Marks the position before which some totals went to another process's folder.
_GAP = "missing-before"

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Segment:
    """The totals of the stream's entries past position `after`, up to and including `through`."""

    path: Path
    after: int
    through: int
    size: int
    #: How many rows it has in each slot.
    slots: Counter[int]
    #: How many of those are of flagged flows.
    flagged: Counter[int]


def segments_in(folder: Path) -> list[Segment]:
    """Oldest first, without any that is damaged or that repeats another's entries."""
    found: list[Segment] = []
    for path in sorted(folder.glob("*-*.parquet")):
        with suppress(OSError, ValueError, KeyError, pl.exceptions.PolarsError):
            after, through = map(int, path.stem.split("-"))
            if not found or after >= found[-1].through:
                with path.open("rb") as file:
                    counts = json.loads(pl.read_parquet_metadata(file)["slots"])
                slots, flagged = (Counter(dict(pairs)) for pairs in counts)
                found.append(Segment(path, after, through, path.stat().st_size, slots, flagged))
    return found


def _is_readable(path: Path) -> bool:
    try:
        pl.read_parquet(path, glob=False)
    except (FileNotFoundError, pl.exceptions.PolarsError, pl.exceptions.PanicException):
        return False
    except OSError as error:
        # Polars reports damaged pages so, with no number. The system's own errors may pass.
        return error.errno is not None
    return True


class Recent:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self.segments = segments_in(folder)
        #: The position of the last entry that it holds.
        self.through = self.segments[-1].through if self.segments else 0
        self._written = self.through
        self._tail: list[pl.DataFrame] = []
        self._tail_slots: Counter[int] = Counter()
        self._tail_flagged: Counter[int] = Counter()
        #: For each slot in memory, the last entry that added to it.
        self._touched: dict[int, int] = {}
        self.missing_before = 0
        with suppress(OSError, ValueError):
            self.missing_before = int((folder / _GAP).read_text())
        self.problem: str | None = None
        #: Slots that have lost rows, until the detector has taken note.
        self.lost: set[int] = set()

    def add(self, position: int, previous: int, rows: pl.DataFrame) -> None:
        if previous > self.through:
            self.missing_before = position
        self.through = position
        slots = dict(rows["slot"].value_counts().iter_rows())
        self._tail_slots.update(slots)
        self._tail_flagged.update(dict(rows["slot"].filter(rows["flagged"]).value_counts().rows()))
        self._touched.update(dict.fromkeys(slots, position))
        self._tail.append(rows.with_columns(entry=pl.lit(position, pl.Int64)))
        # Many small frames are slow to query, and joining them all each time is slow too.
        while len(self._tail) > 1 and self._tail[-2].height < 2 * self._tail[-1].height:
            self._tail[-2:] = [pl.concat(self._tail[-2:], rechunk=True)]
        if self._tail_slots.total() >= SEGMENT_ROWS:
            self.write()

    def write(self) -> None:
        """Move what is in memory to a segment."""
        if not self._tail:
            return
        path = self._folder / f"{self._written:015}-{self.through:015}.parquet"
        try:
            size = self._write(path)
        except (OSError, pl.exceptions.PolarsError) as error:
            if self.problem is None:
                log.error("The history cannot be written: %s. The detections go on.", error)
            self.problem = getattr(error, "strerror", None) or str(error)
            if self._tail_slots.total() < _MAX_UNWRITTEN_ROWS:
                return
            self.lost.update(self._tail_slots)
            self.missing_before = self.through
        else:
            counts = self._tail_slots, self._tail_flagged
            self.segments.append(Segment(path, self._written, self.through, size, *counts))
            self.problem = None
        self._written, self._tail, self._touched = self.through, [], {}
        self._tail_slots, self._tail_flagged = Counter(), Counter()

    def _write(self, path: Path) -> int:
        self._folder.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        self._folder.mkdir(exist_ok=True)
        rows, partial = pl.concat(self._tail), path.with_suffix(f".{os.getpid()}.partial")
        counts = [list(one.items()) for one in (self._tail_slots, self._tail_flagged)]
        try:
            with partial.open("wb") as file:
                # In order of time, so that a query on a few windows can skip the rest.
                (rows.sort("slot") if len(self._tail_slots) > 2 else rows).write_parquet(
                    file,
                    compression="lz4",
                    statistics=len(self._tail_slots) > 2,
                    row_group_size=SEGMENT_ROWS // min(len(self._tail_slots), 8) * 2,
                    metadata={"slots": json.dumps(counts)},
                )
                os.fsync(file.fileno())
            if self.missing_before:
                (self._folder / _GAP).write_text(str(self.missing_before))
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)
        return path.stat().st_size

    def expire(self, rolled_through: int, max_bytes: int) -> None:
        """Delete the oldest segments past the bounds: at half of them if they are rolled up."""
        while self.segments:
            oldest = self.segments[0]
            room = 0.5 if oldest.through <= rolled_through else 1
            if self.size <= room * max_bytes and len(self.segments) <= room * _MAX_SEGMENTS:
                return
            oldest.path.unlink(missing_ok=True)
            self.lost.update(self.segments.pop(0).slots)

    def check(self) -> None:
        """Go on without the segments that have been deleted or damaged since they were written."""
        sound = {one.path for one in self.segments if _is_readable(one.path)}
        for path in {one.path for one in self.segments} - sound:
            path.unlink(missing_ok=True)
        self.lost.update(
            slot for one in self.segments if one.path not in sound for slot in one.slots
        )
        self.segments = [one for one in self.segments if one.path in sound]

    @property
    def size(self) -> int:
        return sum(one.size for one in self.segments)

    @property
    def tail(self) -> pl.DataFrame | None:
        """The rows that are in no segment yet."""
        return pl.concat(self._tail) if self._tail else None

    def rows_by_slot(self) -> Counter[int]:
        rows = self._tail_slots.copy()
        for segment in self.segments:
            rows.update(segment.slots)
        return rows

    def flagged(self, slot: int) -> int:
        return self._tail_flagged[slot] + sum(one.flagged[slot] for one in self.segments)

    def slots_after(self, position: int) -> set[int]:
        """The slots that later entries may have added to."""
        written = {slot for one in self.segments if one.through > position for slot in one.slots}
        return written | {slot for slot, last in self._touched.items() if last > position}

    def pieces(self, slots: Collection[int], after: int) -> Iterator[pl.LazyFrame]:
        """At least these slots' rows past a position, in scans of bounded size."""
        files, rows = list[Path](), 0
        for segment in self.segments:
            if segment.through > after and (more := sum(segment.slots[one] for one in slots)):
                files.append(segment.path)
                if (rows := rows + more) >= _ROWS_AT_ONCE:
                    yield pl.scan_parquet(files, glob=False, hive_partitioning=False)
                    files, rows = [], 0
        if files:
            yield pl.scan_parquet(files, glob=False, hive_partitioning=False)
        if tail := [one for one in self._tail if one["entry"][-1] > after]:
            yield pl.concat(tail).lazy()
        elif not files:  # So that even a query that finds nothing gives its columns.
            yield pl.LazyFrame(schema=self._columns())

    def _columns(self) -> pl.Schema:
        if self._tail:
            return self._tail[-1].schema
        return pl.scan_parquet(self.segments[-1].path, glob=False).collect_schema()

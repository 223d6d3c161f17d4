"""Each conversation's totals by the hour and by the day: a Parquet file for each period.

A file's name ends in the last stream position that it includes. It counts once `through`, which
is written last, has reached that position, so a roll-up that is cut short counts nothing twice.
"""

import math
import re
import shutil
from collections import Counter, defaultdict
from collections.abc import Sequence
from contextlib import closing, suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from tempfile import TemporaryDirectory

from filelock import FileLock, Timeout

from flowsieve.history.database import Database, parquet, quoted
from flowsieve.history.recent import Segment
from flowsieve.history.totals import CONVERSATION, SLOTS_IN_DAY, SUMS, WINDOW_SECONDS

DAYS_KEPT = 35
#: Added to a size in bytes before its logarithm is taken, so that an empty flow is no outlier.
LOG_OFFSET = 200

# Segments are rolled up when there are this many rows or slots of them, or they are this old.
_DUE_ROWS, _DUE_SLOTS, _DUE_SECONDS = 8_000_000, 2 * SLOTS_IN_DAY, 3_600
_MAX_DAYS = 400
# DuckDB cannot sum many more than this within its memory, so a larger period is done in shares.
_ROWS_AT_ONCE = 2_000_000
_SCRATCH = "scratch-"
_NAME = re.compile(r"\d{4}-\d\d-\d\d(T\d\d)?-\d{15}")
_COUNTS = ("flows", "flagged", *(name for name in SUMS if name != "duration"))
# From a flow's size, which is the number of bits in each direction's count of bytes.
_BY_SIZE = {
    # Neither end sent 8 kB.
    "small": "size // 256 <= 13 AND size % 256 <= 13",
    # And the client sent under 512 bytes.
    "tiny": "size // 256 <= 9 AND size % 256 <= 13",
    # The client sent more than twice as much as it got.
    "upload": "size // 256 > size % 256 + 1",
}
_KEYS = (*CONVERSATION, "inside", "dst_zone", "counted", "brief", "probe", "held", "suppressed")


@dataclass(frozen=True)
class Level:
    name: str
    slots: int
    #: Bits for when in the period a row of totals was active.
    active: str
    keys: tuple[str, ...]
    label: str

    def period(self, slot: int) -> str:
        return f"{datetime.fromtimestamp(slot * WINDOW_SECONDS, UTC):{self.label}}"

    def rows(self, totals: str, slots: range) -> str:
        """A query for some slots of a table of totals, with this level's columns but not summed.

        `src_log` and `dst_log` give a geometric mean of sizes, which one large flow hardly moves.
        """
        by_size = ", ".join(f"{condition} AS {name}" for name, condition in _BY_SIZE.items())
        logs = ", ".join(
            f"flows * ln({LOG_OFFSET} + {e}_bytes / flows) AS {e}_log" for e in ("src", "dst")
        )
        return f"""
            SELECT {", ".join(self.keys)}, {by_size}, flows, flows * flagged::INT AS flagged,
                {logs}, {", ".join(SUMS)}, longest, first_seen, last_seen,
                ({self.active})::UBIGINT AS active
            FROM {totals} WHERE slot >= {slots.start} AND slot < {slots.stop}"""

    def summed(self, rows: str) -> str:
        # Sums of whole numbers would be 128 bits wide, which Parquet cannot hold.
        counts = (f"least(sum({name}), {2**62})::BIGINT AS {name}" for name in _COUNTS)
        return f"""
            SELECT {", ".join((*self.keys, *_BY_SIZE, *counts))}, sum(duration) AS duration,
                sum(src_log)::FLOAT AS src_log, sum(dst_log)::FLOAT AS dst_log,
                max(longest) AS longest, min(first_seen) AS first_seen,
                max(last_seen) AS last_seen, bit_or(active) AS active
            FROM ({rows}) GROUP BY ALL"""


HOURS = Level("hours", 4, "minutes", (*_KEYS, "size"), "%Y-%m-%dT%H")
DAYS = Level("days", SLOTS_IN_DAY, "1 << ((slot % 96 + 96) % 96 // 4)", _KEYS, "%Y-%m-%d")


class Rollups:
    def __init__(self, folder: Path, max_bytes: int) -> None:
        self._folder, self._max_bytes = folder, max_bytes
        #: Those that hold everything up to `through`.
        self.levels: tuple[Level, ...] = (HOURS, DAYS)
        #: As of the last change, so that reporting them never waits for the disk.
        self.through = self.days = self.size = 0
        self._working: Database | None = None
        self._read_through()
        self._measure()

    def _read_through(self) -> None:
        with suppress(OSError, ValueError):
            self.through = int((self._folder / "through").read_text())

    def _own_files(self, level: Level) -> list[Path]:
        """Users read these folders, and may leave files of their own there."""
        paths = (self._folder / level.name).glob("*.parquet")
        return sorted(path for path in paths if _NAME.fullmatch(path.stem))

    def files(self, level: Level) -> dict[str, Path]:
        """By period, earliest first."""
        named = ((path.stem.rpartition("-"), path) for path in self._own_files(level))
        return {period: path for (period, _, last), path in named if int(last) <= self.through}

    def numbered(self, level: Level) -> dict[int, Path]:
        """By the period's number, counted from 1970."""
        starts = {
            datetime.strptime(period, level.label).replace(tzinfo=UTC): path
            for period, path in self.files(level).items()
        }
        seconds = level.slots * WINDOW_SECONDS
        return {int(start.timestamp()) // seconds: path for start, path in starts.items()}

    def is_due(self, segments: Sequence[Segment], now: float) -> bool:
        waiting = [one for one in segments if one.through > self.through]
        return bool(waiting) and (
            now - waiting[0].through / 1000 >= _DUE_SECONDS
            or sum(one.slots.total() for one in waiting) >= _DUE_ROWS
            or len({slot for one in waiting for slot in one.slots}) >= _DUE_SLOTS
            or sum(one.size for one in waiting) >= self._max_bytes / 8
        )

    def roll(self, segments: Sequence[Segment]) -> None:
        # An earlier leader that shares the folder may still be at it, or may have got further.
        with suppress(Timeout), FileLock(self._folder / "rolling.lock", blocking=False):
            self._read_through()
            self._roll_up(segments)

    def interrupt(self) -> None:
        """From another thread: make a roll-up that is under way fail. The next one redoes it."""
        if (database := self._working) is not None:
            database.interrupt()

    def _roll_up(self, segments: Sequence[Segment]) -> None:
        waiting = [one for one in segments if one.through > self.through]
        if not waiting:
            return
        self._tidy()
        spill = self._folder / "spill-rollups"
        shutil.rmtree(spill, ignore_errors=True)
        with closing(Database(spill, self._max_bytes)) as database:
            self._working = database
            for level in (HOURS, DAYS):
                self._roll(database, level, waiting)
        (partial := self._folder / "through.partial").write_text(str(waiting[-1].through))
        partial.replace(self._folder / "through")
        self.through = waiting[-1].through
        self._tidy()
        self._expire()
        self._measure()

    def roll_days(self, segments: Sequence[Segment]) -> None:
        """For an input that has ended: the hours stay in their segments, and no day expires."""
        with closing(Database(self._folder / "spill-rollups", self._max_bytes)) as database:
            self._roll(database, DAYS, segments)
        self.levels, self.through = (DAYS,), segments[-1].through

    def _roll(self, database: Database, level: Level, segments: Sequence[Segment]) -> None:
        (self._folder / level.name).mkdir(exist_ok=True)
        inputs: dict[int, Counter[Path]] = defaultdict(Counter)
        for segment in segments:
            for slot, count in segment.slots.items():
                inputs[slot - slot % level.slots][segment.path] += count
        earlier = self.files(level)
        for first, paths in inputs.items():
            period, count = level.period(first), paths.total()
            rows = level.rows(parquet(paths), range(first, first + level.slots))
            path = self._folder / level.name / f"{period}-{segments[-1].through:015}.parquet"
            with TemporaryDirectory(dir=path.parent, prefix=_SCRATCH) as scratch:
                if period in earlier:
                    # Through a file, since DuckDB runs out of memory when it sums a union.
                    both = Path(scratch, "both")
                    rows += f" UNION ALL BY NAME FROM {parquet([earlier[period]])}"
                    count, rows = _write(database, rows, both), f"FROM {parquet([both])}"
                _write(database, _in_shares(database, level, rows, count, Path(scratch)), path)

    def _tidy(self) -> None:
        """Delete files that have been replaced, or that an unfinished roll-up left."""
        for level in (HOURS, DAYS):
            for path in {*self._own_files(level)} - {*self.files(level).values()}:
                path.unlink()
            for folder in (self._folder / level.name).glob(f"{_SCRATCH}*"):
                shutil.rmtree(folder)

    def _expire(self) -> None:
        days, hours = self.files(DAYS), self.files(HOURS)
        numbers = {day: datetime.fromisoformat(day).toordinal() for day in days}
        # Only by the days that followed it, so that a wrong clock expires no other sensor's.
        old = {
            day
            for day, number in numbers.items()
            if sum(0 < other - number <= 2 * DAYS_KEPT for other in numbers.values()) >= DAYS_KEPT
        }
        by_age = sorted(days, key=lambda day: (days[day].stat().st_mtime, day))
        old.update(by_age[:-_MAX_DAYS])
        paths = sorted(hours.values(), key=lambda path: path.stat().st_mtime)
        paths += [days[day] for day in by_age]
        size = self._size()
        # Then for room: the hours go first, since the days still hold their totals.
        for path in sorted(paths, key=lambda path: path.name[:10] not in old):
            if path.name[:10] in old or size > self._max_bytes:
                size -= path.stat().st_size
                path.unlink()

    def _size(self) -> int:
        files = (path for level in (HOURS, DAYS) for path in self.files(level).values())
        return sum(path.stat().st_size for path in files)

    def _measure(self) -> None:
        self.days, self.size = len(self.files(DAYS)), self._size()


def _in_shares(database: Database, level: Level, rows: str, count: int, scratch: Path) -> str:
    """A query for the sums of `count` rows, with the heavy part done already if they are many."""
    if count <= _ROWS_AT_ONCE:
        return level.summed(rows)
    files = [scratch / str(share) for share in range(math.ceil(count / _ROWS_AT_ONCE))]
    for share, file in enumerate(files):
        some = f"FROM ({rows}) WHERE hash(src_ip, dst_ip) % {len(files)} = {share}"
        _write(database, level.summed(some), file)
    return f"FROM {parquet(files)}"


def _write(database: Database, query: str, path: Path) -> int:
    """How many rows it wrote."""
    options = "FORMAT parquet, COMPRESSION zstd, ROW_GROUP_SIZE 50000"
    return int(database.run(f"COPY ({query}) TO {quoted(path)} ({options})")[0][0])

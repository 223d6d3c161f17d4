"""The history by the hour and by the day, as the slow detections read it.

Totals are read from the roll-ups as far as those go, and from the recent segments after that. So
a query that sums them gives the same answer whenever the last roll-up was.
"""

from collections.abc import Sequence

import polars as pl

from flowsieve.history.database import Database, parquet
from flowsieve.history.recent import Segment
from flowsieve.history.rollups import DAYS, HOURS, Level, Rollups

HOUR_SECONDS, HOURS_IN_DAY = 3_600, 24
#: How far back a host's own past reaches.
MEMORY_DAYS = 30


class Past:
    """It shares nothing that changes with the recent totals, so another thread may use it."""

    def __init__(
        self,
        database: Database,
        rollups: Rollups,
        segments: Sequence[Segment],
        tail: pl.DataFrame | None,
    ) -> None:
        self.database = database
        self._files = {level: rollups.numbered(level) for level in (HOURS, DAYS)}
        self._segments = {
            level: [
                s for s in segments if s.through > rollups.through or level not in rollups.levels
            ]
            for level in (HOURS, DAYS)
        }
        self._tail_slots = set[int]() if tail is None else set(tail["slot"].unique())
        if tail is not None:
            database.register("tail", tail.filter(pl.col("entry") > rollups.through))
        slots = self._tail_slots.union(*(one.slots for one in self._segments[HOURS]))
        #: The hours that it has totals of, counted from 1970.
        self.hours = {slot // HOURS.slots for slot in slots} | self._files[HOURS].keys()

    def select(self, first: int, last: int) -> None:
        """Make `hours` the totals of those hours, and `days` those of the days before the last's.

        A conversation may have many rows in one period, so conditions must be on its keys alone.
        """
        today = last // HOURS_IN_DAY
        hours = self._rows(HOURS, first, last)
        days = self._rows(DAYS, today - MEMORY_DAYS, today - 1) or f"FROM ({hours}) WHERE false"
        self.database.run(f"""
            CREATE OR REPLACE TEMP VIEW hours AS
            SELECT *, floor(last_seen / {HOUR_SECONDS})::INT AS hour FROM ({hours});
            CREATE OR REPLACE TEMP VIEW days AS
            SELECT *, floor(last_seen / {HOUR_SECONDS * HOURS_IN_DAY})::INT AS day FROM ({days})""")

    def _rows(self, level: Level, first: int, last: int) -> str:
        slots = range(first * level.slots, (last + 1) * level.slots)
        rolled = [path for period, path in self._files[level].items() if first <= period <= last]
        recent = [
            one.path for one in self._segments[level] if any(slot in slots for slot in one.slots)
        ]
        tables = [parquet(recent)] if recent else []
        tables += ["tail"] if any(slot in slots for slot in self._tail_slots) else []
        parts = [level.rows(table, slots) for table in tables]
        parts += [f"FROM {parquet(rolled)}"] if rolled else []
        return " UNION ALL BY NAME ".join(parts)

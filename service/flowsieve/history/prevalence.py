"""Which hosts had flagged flows of each sort, each day. False alerts are shared by many."""

import io
from collections import defaultdict
from collections.abc import Iterable

import polars as pl

from flowsieve.history.totals import SLOTS_IN_DAY
from flowsieve.store import Store, Transaction

#: Flagged flows are of one sort if they go to the same server, or have the same port and size.
SORTS = {"server": "dst_ip || ' ' || dst_port", "size": "dst_port || '/' || size"}

_PREVALENCE = "prevalence"
_COLUMNS = pl.Schema({"site": pl.String, "sort": pl.String, "src_ip": pl.String, "slot": pl.Int32})
# No rule tells more hosts than this apart.
_MAX_HOSTS = 100
_MAX_ROWS_A_DAY, _MAX_UNSAVED_ROWS = 100_000, 100_000
_DAYS_STORED, _DAYS_CACHED = 60, 4


class Prevalence:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._saved: dict[int, pl.DataFrame] = {}
        self._unsaved: dict[int, list[pl.DataFrame]] = defaultdict(list)
        self._unsaved_rows = 0

    def add(self, totals: pl.DataFrame) -> None:
        """Adding the same totals again changes nothing."""
        flagged = totals.filter("flagged", "counted")
        if flagged.is_empty():
            return
        rows = pl.concat(
            flagged.select("site", pl.sql_expr(sort).alias("sort"), "src_ip", "slot")
            for sort in SORTS.values()
        ).unique()
        for (day,), some in rows.group_by(pl.col("slot") // SLOTS_IN_DAY):
            self._unsaved[day].append(some)
        self._unsaved_rows += rows.height

    @property
    def is_full(self) -> bool:
        return self._unsaved_rows >= _MAX_UNSAVED_ROWS

    def around(self, slots: Iterable[int]) -> pl.DataFrame:
        """The rows of these slots' days, and of the days before. A host may be listed twice."""
        days = {slot // SLOTS_IN_DAY - back for slot in slots for back in (0, 1)}
        frames = [one for day in days for one in (self._day(day), *self._unsaved.get(day, ()))]
        return pl.concat(frames, rechunk=True)

    def _day(self, day: int) -> pl.DataFrame:
        if day not in self._saved:
            if len(self._saved) >= _DAYS_CACHED:
                del self._saved[next(iter(self._saved))]
            (stored,) = self._store.read(_PREVALENCE, [str(day)])
            self._saved[day] = pl.read_parquet(stored) if stored else pl.DataFrame(schema=_COLUMNS)
        return self._saved[day]

    def save(self, now: float) -> None:
        sort = ("site", "sort")
        for day in list(self._unsaved):
            rows = (
                pl.concat([self._day(day), *self._unsaved[day]])
                .group_by(*sort, "src_ip")
                .agg(pl.min("slot"))
                .sort("slot", "src_ip")
                .filter(pl.int_range(pl.len()).over(sort) < _MAX_HOSTS)
                .top_k(_MAX_ROWS_A_DAY, by=[pl.len().over(sort), "slot"])
            )
            rows.write_parquet(buffer := io.BytesIO())

            def plan(transaction: Transaction, day: int = day, rows: io.BytesIO = buffer) -> None:
                transaction.put(_PREVALENCE, str(day), rows.getvalue(), now)
                transaction.trim(_PREVALENCE, _DAYS_STORED)

            self._store.transact(_PREVALENCE, plan)
            self._saved[day] = rows
            self._unsaved_rows -= sum(one.height for one in self._unsaved.pop(day))

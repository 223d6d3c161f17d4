"""Every recent flow, in files that each say which period they cover."""

import json
import secrets
from collections.abc import Iterator
from functools import lru_cache
from typing import Any, NamedTuple

import polars as pl

from flowsieve.history.flow_log.folder import Folder, Part, encode, read
from flowsieve.history.flow_log.frames import MAX_LAYOUTS, row_bytes

# A file that is smaller and younger than this is written again with the next flows added.
_FILE_BYTES, _FILE_SECONDS = 3 * 2**20, 900
_MAX_FILE_BYTES = 16 * 2**20
#: In a file's footer: the times of its earliest and latest flows.
_PERIOD = "flowsieve_period"


class _Growing(NamedTuple):
    name: str
    began: float
    flows: pl.DataFrame


class RecentFlows:
    def __init__(self, folder: Folder) -> None:
        self.folder = folder
        #: By layout, the least recently written first.
        self._growing: dict[str, _Growing] = {}
        # A small cap still gets several files, so that it never empties at once.
        self._file_bytes = min(folder.max_bytes // 8, _MAX_FILE_BYTES)

    def pieces(self, flows: pl.DataFrame) -> Iterator[pl.DataFrame]:
        """Each is small enough for one file."""
        return flows.iter_slices(max(self._file_bytes // row_bytes(flows), 1))

    def write(self, flows: pl.DataFrame, layout: str, now: float) -> bool:
        name, began = f"{int(now * 1000)}-{secrets.token_hex(4)}.parquet", now
        earlier = self._growing.get(layout)
        if earlier and now - earlier.began < _FILE_SECONDS:
            name, began, flows = earlier.name, earlier.began, pl.concat([earlier.flows, flows])
        footer = {_PERIOD: json.dumps(_period_of(flows))}
        written = self.folder.write(name, encode(flows, footer=footer))
        self._growing.pop(layout, None)
        # Judged before compression: a flood shrinks to almost nothing on disk, but not in memory.
        if flows.height * row_bytes(flows) < min(_FILE_BYTES, self._file_bytes):
            self._growing[layout] = _Growing(name, began, flows.rechunk())
        if len(self._growing) > MAX_LAYOUTS:
            del self._growing[next(iter(self._growing))]
        return written

    def newest(
        self, condition: pl.Expr, since: float, until: float, limit: int
    ) -> list[dict[str, Any]]:
        found: list[dict[str, Any]] = []
        for latest, part in self._covering(since, until):
            if len(found) == limit and latest <= (since := found[-1]["timestamp"]):
                break
            if (frame := _matching(part, condition, since, until, limit)) is not None:
                found = sorted(found + frame.to_dicts(), key=lambda one: -one["timestamp"])[:limit]
        return found

    def by_file(
        self, condition: pl.Expr, since: float, until: float, limit: int
    ) -> Iterator[pl.DataFrame]:
        for _, part in self._covering(since, until):
            if (frame := _matching(part, condition, since, until, limit)) is not None:
                yield frame

    def _covering(self, since: float, until: float) -> list[tuple[float, Part]]:
        """The files that overlap a period, each with the latest time it can hold, latest first."""
        periods = ((_period(part), part) for part in self.folder.files())
        overlapping = (
            (min(period[1], until), part)
            for period, part in periods
            if period and period[0] <= until and period[1] >= since
        )
        return sorted(overlapping, reverse=True)


def _matching(
    part: Part, condition: pl.Expr, since: float, until: float, limit: int
) -> pl.DataFrame | None:
    """A file's newest flows that meet the condition, newest first."""
    wanted = condition & pl.col("timestamp").is_between(since, until)
    return read(
        part, lambda scan: scan.filter(wanted).sort("timestamp", descending=True).head(limit)
    )


def _period_of(flows: pl.DataFrame) -> tuple[float, float]:
    times = flows["timestamp"].to_numpy()
    return float(times.min()), float(times.max())


@lru_cache(maxsize=32_768)
def _period(part: Part) -> tuple[float, float] | None:
    """None for a file that has been deleted or damaged."""
    try:
        with part.path.open("rb") as file:
            footer = pl.read_parquet_metadata(file)
    except (OSError, pl.exceptions.PolarsError):
        return None
    if _PERIOD in footer:
        earliest, latest = json.loads(footer[_PERIOD])
        return earliest, latest
    # The first release wrote no period.
    times = read(part, lambda scan: scan.select("timestamp"))
    return None if times is None else _period_of(times)

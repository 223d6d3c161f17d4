"""Reading the training sample from its files, one source at a time."""

from collections import Counter
from functools import lru_cache
from typing import NamedTuple

import polars as pl

from flowsieve.flows.columns import canonical
from flowsieve.history.flow_log.folder import Folder, Part, read
from flowsieve.history.flow_log.frames import ADDED, DRAW, METER, SENSOR, SOURCE

#: Within one file, hours that are two weeks apart count as one, which bounds how many there are.
HOURS_APART = 14 * 24
HOUR = pl.col("timestamp") // 3600 % HOURS_APART


class Origin(NamedTuple):
    sensor: str
    source: str
    meter: str


class Contents(NamedTuple):
    rows: int
    in_fullest_hour: int
    #: Since 1970. Only the latest two weeks' worth, since this is kept in memory.
    hours: frozenset[float]
    origins: dict[Origin, int]
    #: The meter's own, by their canonical names.
    columns: dict[str, str]


@lru_cache(maxsize=4_096)
def contents(part: Part) -> Contents:
    """A file that has been deleted or damaged holds nothing."""
    frame = read(part, lambda scan: scan.select("timestamp", SENSOR, SOURCE, METER))
    header = read(part, lambda scan: scan.head(0))
    if frame is None or header is None or frame.is_empty():
        return Contents(0, 0, frozenset(), {}, {})
    origins = frame.group_by(SENSOR, SOURCE, METER).len().rows()
    return Contents(
        frame.height,
        max(frame.group_by(HOUR).len()["len"]),
        frozenset((frame["timestamp"] // 3600).unique().sort().tail(HOURS_APART)),
        {Origin(*origin): rows for *origin, rows in origins},
        _by_canonical_name(tuple(header.columns)),
    )


@lru_cache(maxsize=64)
def _by_canonical_name(columns: tuple[str, ...]) -> dict[str, str]:
    return {canonical(name): name for name in columns if name not in ADDED}


class SavedSample:
    def __init__(self, folder: Folder) -> None:
        self._folder = folder

    def extent(self) -> tuple[int, int]:
        """How many flows there are, and from how many different hours."""
        held = [contents(part) for part in self._folder.files()]
        return sum(one.rows for one in held), len(set().union(*(one.hours for one in held)))

    def sources(self) -> dict[str, int]:
        rows: Counter[str] = Counter()
        for part, sources in self._by_source().items():
            for origin, source in sources.items():
                rows[source] += contents(part).origins[origin]
        return dict(rows.most_common())

    def flows(self, source: str, limit: int) -> pl.DataFrame:
        """One source's flows as they arrived, in the columns that all of its latest ones have.

        Past `limit`, every hour is thinned alike as it is read, so the whole is never in memory.
        """
        wanted = {
            part: origins
            for part, sources in self._by_source().items()
            if (origins := [origin for origin, one in sources.items() if one == source])
        }
        if not wanted:
            return pl.DataFrame()
        newest = max(wanted)
        latest = [contents(one).columns for one in wanted if one.written >= newest.written - 3600]
        names = {key: name for key, name in latest[-1].items() if all(key in one for one in latest)}
        parts = [part for part in wanted if names.keys() <= contents(part).columns.keys()]
        total = sum(contents(part).origins[origin] for part in parts for origin in wanted[part])
        frames = []
        for part in parts:
            if (frame := read(part)) is not None:
                keys = pl.DataFrame(wanted[part], [SENSOR, SOURCE, METER], orient="row")
                own = frame.join(keys, keys.columns, "semi", maintain_order="left")
                own, spelled = _thinned(own, limit / total), contents(part).columns
                frames.append(
                    pl.DataFrame({name: own[spelled[key]] for key, name in names.items()})
                )
        if not frames:
            return pl.DataFrame()
        # A blank was logged as NaN. It is a blank again here, so that a model learns to accept it.
        return pl.concat(frames, how="vertical_relaxed").fill_nan(None)

    def _by_source(self) -> dict[Part, dict[Origin, str]]:
        """Flows that did not show their dialect count as the one that their sensor mostly shows."""
        files = {part: contents(part) for part in self._folder.files()}
        shown: Counter[tuple[str, frozenset[str], str]] = Counter()
        for held in files.values():
            for origin, rows in held.origins.items():
                if origin.meter != "unknown":
                    shown[origin.sensor, frozenset(held.columns), origin.source] += rows
        usual = {key[:2]: key[2] for key, _ in reversed(shown.most_common())}
        return {
            part: {
                origin: usual.get((origin.sensor, frozenset(held.columns)), origin.source)
                if origin.source == origin.meter == "unknown"
                else origin.source
                for origin in held.origins
            }
            for part, held in files.items()
        }


def _thinned(frame: pl.DataFrame, share: float) -> pl.DataFrame:
    if share >= 1:
        return frame
    place_in_hour = ((pl.col(DRAW).rank("ordinal") - 0.5) / pl.len()).over(HOUR)
    return frame.filter(place_in_hour.rank("ordinal") <= int(share * frame.height))

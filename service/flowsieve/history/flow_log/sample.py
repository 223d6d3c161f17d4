"""A sample for training, in which every hour has an equal claim to the room.

Each row draws a random number and each hour keeps its lowest draws. When room runs out, the
fullest hour is halved, so a flood cannot push out the quiet days before it.
"""

import os
import secrets
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import polars as pl

from flowsieve.history.flow_log.folder import Folder, Part, encode, read
from flowsieve.history.flow_log.frames import DRAW, FLAGGED, METER, PLACE, SCORE, SENSOR, row_bytes

#: The most that is handed out for training, which bounds the memory that takes.
MAX_FLOWS = 150_000
_ROWS_SAVED_A_SECOND = 500
_JOINED_ROWS = 1_000
_ROWS_ENCODED_AT_ONCE = 4_000


@dataclass
class _Hour:
    name: str
    frames: list[pl.DataFrame]
    #: Only draws below this are kept.
    cut: float = 1.0
    #: Rows added since it was last saved.
    unsaved: int = 0
    saved_at: float = 0.0

    @property
    def rows(self) -> int:
        return sum(frame.height for frame in self.frames)

    def encoded(self) -> memoryview:
        # In several row groups, or polars would first make a copy of the whole.
        return encode(pl.concat(self.frames), _ROWS_ENCODED_AT_ONCE)


class TrainingSample:
    def __init__(self, folder: Folder) -> None:
        self.folder = folder
        self._random = np.random.default_rng()
        self._hours: dict[tuple[int, str], _Hour] = {}
        # Before compression, which leaves room for both copies while a file is replaced.
        self._hour_bytes = folder.max_bytes * 2 // 3

    def add(self, frame: pl.DataFrame, layout: str, now: float) -> None:
        key = (int(now // 3600), layout)
        if key not in self._hours:
            self._hours[key] = _Hour(f"{layout}-{key[0]}-{secrets.token_hex(4)}.parquet", [])
        hour = self._hours[key]
        draws = self._random.random(frame.height)
        rows = np.flatnonzero(draws < hour.cut)
        if len(rows):
            # In their first order, or training would hold out runs of alike flows, not of time.
            rows = rows[np.argsort(frame[PLACE].to_numpy()[rows])]
            kept = frame[rows].drop(PLACE)
            hour.frames.append(kept.hstack([pl.Series(DRAW, draws[rows])]))
            hour.unsaved += len(rows)
        # Small frames waste memory, so the latest are joined until they make a sizeable one.
        while len(hour.frames) > 1 and hour.frames[-2].height < _JOINED_ROWS:
            hour.frames[-2:] = [pl.concat(hour.frames[-2:], rechunk=True)]
        while hour.rows * row_bytes(frame) > self._hour_bytes:
            self._halve(hour)

    def _halve(self, hour: _Hour) -> None:
        hour.cut /= 2
        # One at a time, so that the hour is never in memory twice.
        for place, frame in enumerate(hour.frames):
            hour.frames[place] = frame.filter(frame[DRAW] < hour.cut)

    def save(self, now: float, everything: bool) -> None:
        for key, hour in list(self._hours.items()):
            # Hours that are over, and layouts past a few, leave memory even if the disk is full.
            if leaving := key[0] != int(now // 3600) or len(self._hours) > 4:
                del self._hours[key]
            # The whole hour is written each time, so a fuller one is written less often.
            due = now - hour.saved_at >= max(hour.rows / _ROWS_SAVED_A_SECOND, 5)
            if hour.unsaved and (everything or leaving or due):
                hour.saved_at = now
                self._save(hour)

    def _save(self, hour: _Hour) -> None:
        content = hour.encoded()
        for _ in range(64):
            parts = self.folder.files()
            if sum(part.size for part in parts) + len(content) <= self.folder.max_bytes:
                break
            others = [part for part in parts if part.name != hour.name]
            fullest = max(others, key=lambda part: part.size, default=None)
            frame = read(fullest) if fullest and fullest.size >= len(content) else None
            if fullest is None or frame is None:
                if hour.rows < 100:
                    break  # Halving gains nothing now, so the oldest hours go instead.
                self._halve(hour)
                content = hour.encoded()
                continue
            fullest.path.unlink(missing_ok=True)
            halved = encode(frame.bottom_k(frame.height // 2, by=DRAW))
            if frame.height >= 100 and self.folder.write(fullest.name, halved):
                os.utime(fullest.path, (fullest.written, fullest.written))
        self.folder.write(hour.name, content)
        hour.unsaved = 0

    def extent(self) -> tuple[int, int]:
        extents = [_extent(part) for part in self.folder.files()]
        return sum(flows for flows, _ in extents), len(set().union(*(one for _, one in extents)))

    def flows(self, limit: int = MAX_FLOWS) -> pl.DataFrame:
        """One meter's flows, hour by hour: the meter that sent most in the sample's last hour.

        Past `limit`, every hour is thinned alike as it is read, so the whole is never in memory.
        """
        parts = self.folder.files()
        if not parts:
            return pl.DataFrame()
        recent = [part for part in parts if part.written >= parts[-1].written - 3600]
        layout = max(recent, key=lambda part: part.size).name.split("-")[0]
        alike = [part for part in parts if part.name.startswith(layout)]
        total = sum(_extent(part)[0] for part in alike)
        share = limit / max(total, limit)
        frames = [_thinned(frame, share) for frame in map(read, alike) if frame is not None]
        if not frames:
            return pl.DataFrame()
        known = pl.concat(frame[METER] for frame in frames[-len(recent) :])
        known = known.filter(known != "unknown")
        meters = pl.col(METER).is_in([*known.mode().sort()[:1], "unknown"])
        return pl.concat(frames).filter(meters).drop(DRAW, SCORE, FLAGGED, SENSOR, METER)


def _thinned(frame: pl.DataFrame, share: float) -> pl.DataFrame:
    return frame if share == 1 else frame.bottom_k(int(share * frame.height), by=DRAW)


@lru_cache(maxsize=2_048)
def _extent(part: Part) -> tuple[int, frozenset[float]]:
    frame = read(part, lambda scan: scan.select(pl.col("timestamp") // 3600))
    return (
        (0, frozenset()) if frame is None else (len(frame), frozenset(frame["timestamp"].unique()))
    )

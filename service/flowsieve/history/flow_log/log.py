"""The flow log. Flows wait in memory for a background write, so a slow disk holds nothing up."""

import logging
import secrets
import threading
from collections import deque
from pathlib import Path
from typing import Any

import polars as pl

from flowsieve.history.flow_log.folder import Folder, encode, read
from flowsieve.history.flow_log.frames import PLACE, layout_of, row_bytes
from flowsieve.history.flow_log.sample import MAX_FLOWS, TrainingSample

_MAX_WAITING_FLOWS = 60_000
# Flows are written once there are this many, or when they have waited this long.
_WRITE_FLOWS, _WRITE_SECONDS = 10_000, 5
_MAX_SAMPLE_BYTES = 24 * 2**20
# A file that is smaller and younger than this is written again with the next flows added.
_FILE_BYTES, _FILE_SECONDS = 3 * 2**20, 900
_MAX_FILE_BYTES = 16 * 2**20

log = logging.getLogger(__name__)


class FlowLog:
    def __init__(self, folder: Path, max_bytes: int, max_seconds: float) -> None:
        sample_bytes = min(max_bytes // 2, _MAX_SAMPLE_BYTES)
        self.max_bytes, self._max_seconds = max_bytes, max_seconds
        self._recent = Folder(folder / "recent", max_bytes - sample_bytes)
        self._sample = TrainingSample(Folder(folder / "sample", sample_bytes))
        self._waiting: deque[pl.DataFrame] = deque()
        self._lock = threading.Lock()
        #: The newest file while it may still grow: its layout, name, start and flows.
        self._open: tuple[str, str, float, pl.DataFrame] | None = None
        self._written_at = 0.0
        self.dropped = 0
        self.problem: str | None = None

    @property
    def _waiting_flows(self) -> int:
        return sum(frame.height for frame in list(self._waiting))

    def append(self, frame: pl.DataFrame) -> None:
        if self._waiting_flows >= _MAX_WAITING_FLOWS:
            self.dropped += frame.height
        else:
            self._waiting.append(frame)

    def write(self, now: float, everything: bool = False) -> None:
        """Write what is due, or `everything` that is still only in memory."""
        due = now - self._written_at >= _WRITE_SECONDS
        if not (everything or due or self._waiting_flows >= _WRITE_FLOWS):
            return
        with self._lock:
            layouts: dict[str, list[pl.DataFrame]] = {}
            for _ in range(len(self._waiting)):
                frame = self._waiting.popleft()
                layouts.setdefault(layout_of(frame), []).append(frame)
            unwritten = sum(frame.height for frames in layouts.values() for frame in frames)
            try:
                for layout, frames in layouts.items():
                    for frame in frames:
                        self._sample.add(frame, layout, now)
                    flows = pl.concat(frames).drop(PLACE)
                    # A small cap still gets several files, so that it never empties at once.
                    step = min(self._recent.max_bytes // 8, _MAX_FILE_BYTES) // row_bytes(flows)
                    for piece in flows.iter_slices(max(step, 1)):
                        unwritten -= piece.height * self._write_recent(piece, layout, now)
                if due:
                    self._written_at = now
                    for folder in (self._recent, self._sample.folder):
                        folder.expire(now - self._max_seconds)
                self._sample.save(now, everything)
            except OSError as error:
                if self.problem is None:
                    log.error("The flow log cannot be written: %s. Scoring goes on.", error)
                self.problem = error.strerror or str(error)
            else:
                self.problem = None if layouts else self.problem
            self.dropped += unwritten

    def _write_recent(self, flows: pl.DataFrame, layout: str, now: float) -> bool:
        name, began = f"{int(now * 1000)}-{secrets.token_hex(4)}.parquet", now
        if self._open and self._open[0] == layout and now - self._open[2] < _FILE_SECONDS:
            _, name, began, earlier = self._open
            flows = pl.concat([earlier, flows])
        content = encode(flows)
        written = self._recent.write(name, content)
        # Judged before compression: a flood shrinks to almost nothing on disk, but not in memory.
        small = flows.height * row_bytes(flows) < min(_FILE_BYTES, self._recent.max_bytes // 8)
        self._open = (layout, name, began, flows.rechunk()) if small else None
        return written

    def size(self) -> int:
        return self._recent.size + self._sample.folder.size

    def sample(self, limit: int = MAX_FLOWS) -> pl.DataFrame:
        with self._lock:
            return self._sample.flows(limit)

    def sample_extent(self) -> dict[str, int]:
        """How many flows the saved sample holds, and from how many different hours."""
        flows, hours = self._sample.extent()
        return {"sample_flows": flows, "sample_hours": hours}

    def search(
        self, address: str | None, since: float, until: float, limit: int
    ) -> list[dict[str, Any]]:
        """Up to `limit` flows to or from an address, from the newest file back."""
        condition = pl.col("timestamp").is_between(since, until)
        if address:
            condition &= (pl.col("src_ip") == address) | (pl.col("dst_ip") == address)

        found: list[dict[str, Any]] = []

        def latest(scan: pl.LazyFrame) -> pl.LazyFrame:
            return scan.filter(condition).top_k(limit - len(found), by="timestamp")

        for part in reversed(self._recent.files()):
            if (frame := read(part, latest)) is not None:
                found += frame.to_dicts()
            if len(found) >= limit:
                break
        return sorted(found, key=lambda flow: -flow["timestamp"])

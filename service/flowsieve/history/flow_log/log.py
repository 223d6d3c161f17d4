"""The flow log. Flows wait in memory for a background write, so a slow disk holds nothing up."""

import logging
import threading
from collections import deque
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import polars as pl

from flowsieve.flows.addresses import canonical_address
from flowsieve.history.flow_log.folder import Folder
from flowsieve.history.flow_log.frames import METER, PLACE, SITE, SOURCE, as_decoded, layout_of
from flowsieve.history.flow_log.recent import RecentFlows
from flowsieve.history.flow_log.sample import MAX_FLOWS, TrainingSample
from flowsieve.history.flow_log.saved_sample import SavedSample
from flowsieve.sources.source import Decoded

_MAX_WAITING_FLOWS = 60_000
# Flows are written once there are this many, or when they have waited this long.
_WRITE_FLOWS, _WRITE_SECONDS = 10_000, 5
_MAX_SAMPLE_BYTES = 24 * 2**20
_FOUND_IN_A_FILE = 4_000

log = logging.getLogger(__name__)


class FlowLog:
    def __init__(self, folder: Path, max_bytes: int, max_seconds: float) -> None:
        sample_bytes = min(max_bytes // 2, _MAX_SAMPLE_BYTES)
        self.max_bytes, self._max_seconds = max_bytes, max_seconds
        self._recent = RecentFlows(Folder(folder / "recent", max_bytes - sample_bytes))
        self._sample = TrainingSample(Folder(folder / "sample", sample_bytes))
        self._saved = SavedSample(self._sample.folder)
        self._waiting: deque[pl.DataFrame] = deque()
        self._lock = threading.Lock()
        self._written_at = 0.0
        self.dropped = 0
        self.problem: str | None = None

    @property
    def _waiting_flows(self) -> int:
        return sum(frame.height for frame in list(self._waiting))

    def append(self, frame: pl.DataFrame) -> None:
        if self._waiting_flows >= _MAX_WAITING_FLOWS:
            self.dropped += frame.height
        elif frame.height:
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
                    for piece in self._recent.pieces(flows):
                        unwritten -= piece.height * self._recent.write(piece, layout, now)
                if due:
                    self._written_at = now
                    for folder in (self._recent.folder, self._sample.folder):
                        folder.expire(now - self._max_seconds)
                self._sample.save(now, everything)
            except OSError as error:
                if self.problem is None:
                    log.error("The flow log cannot be written: %s. Scoring goes on.", error)
                self.problem = error.strerror or str(error)
            else:
                self.problem = None if layouts else self.problem
            self.dropped += unwritten

    def size(self) -> int:
        return self._recent.folder.size + self._sample.folder.size

    def sources(self) -> dict[str, int]:
        """How many flows of each source the saved sample holds. It never waits for a write."""
        return self._saved.sources()

    def sample(self, source: str, limit: int = MAX_FLOWS) -> pl.DataFrame:
        with self._lock:
            return self._saved.flows(source, limit)

    def sample_extent(self) -> dict[str, int]:
        """How many flows the saved sample holds, and from how many different hours."""
        flows, hours = self._saved.extent()
        return {"sample_flows": flows, "sample_hours": hours}

    def search(
        self, address: str | None, since: float, until: float, limit: int, site: str | None = None
    ) -> list[dict[str, Any]]:
        """The `limit` newest flows to or from an address, by their own time."""
        condition = pl.lit(True) if site is None else pl.col(SITE) == site
        if address:
            address = canonical_address(address)
            condition &= (pl.col("src_ip") == address) | (pl.col("dst_ip") == address)
        return self._recent.newest(condition, since, until, limit)

    def find(
        self, condition: pl.Expr, since: float, until: float
    ) -> Iterator[tuple[Decoded, pl.DataFrame]]:
        """Some flows of each file that meet `condition`, newest first, decoded and as logged."""
        for frame in self._recent.by_file(condition, since, until, _FOUND_IN_A_FILE):
            for logged in frame.partition_by(SOURCE, METER):
                yield as_decoded(logged), logged

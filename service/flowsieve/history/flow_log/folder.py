"""A folder of Parquet files that never passes its size or age."""

import io
import os
import sys
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import polars as pl

from flowsieve.history.flow_log.frames import upgraded


class Part(NamedTuple):
    written: float
    name: str
    size: int
    folder: Path

    @property
    def path(self) -> Path:
        return self.folder / self.name


def encode(
    frame: pl.DataFrame, rows_at_once: int | None = None, footer: dict[str, str] | None = None
) -> memoryview:
    buffer = io.BytesIO()
    # LZ4 is the log's largest cost, but the cheapest way to fit twice the flows under its cap.
    frame.write_parquet(
        buffer, compression="lz4", statistics=False, row_group_size=rows_at_once, metadata=footer
    )
    return buffer.getbuffer()


class Folder:
    """Other processes may share it, so a file may vanish at any moment."""

    def __init__(self, path: Path, max_bytes: int) -> None:
        self.path, self.max_bytes = path, max_bytes
        #: As of the last change, so that reporting it never waits for the disk.
        self.size = 0

    def parts(self) -> list[Part]:
        """Oldest first. Half-written files count too, since they take room."""
        parts = []
        with suppress(FileNotFoundError), os.scandir(self.path) as entries:
            for entry in entries:
                if entry.name.endswith((".parquet", ".partial")):
                    with suppress(FileNotFoundError):
                        stat = entry.stat()
                        parts.append(Part(stat.st_mtime, entry.name, stat.st_size, self.path))
        return sorted(parts)

    def files(self) -> list[Part]:
        return [part for part in self.parts() if part.name.endswith(".parquet")]

    def expire(self, before: float) -> None:
        parts = deque(self.parts())
        while parts and parts[0].written < before:
            parts.popleft().path.unlink(missing_ok=True)
        self.size = sum(part.size for part in parts)

    def write(self, name: str, content: memoryview) -> bool:
        """Add or replace a file, first deleting the oldest until it fits. False if it never can."""
        if len(content) > self.max_bytes:
            return False
        parts = deque(self.parts())
        excess = sum(part.size for part in parts) + len(content) - self.max_bytes
        while excess > 0:
            parts[0].path.unlink(missing_ok=True)
            excess -= parts.popleft().size
        self.path.mkdir(mode=0o700, parents=True, exist_ok=True)
        partial = self.path / f"{name}.{os.getpid()}.partial"
        try:
            _write_through(partial, content)
            partial.replace(self.path / name)
        finally:
            partial.unlink(missing_ok=True)
        self.size = len(content) + sum(part.size for part in parts if part.name != name)
        return True


def _write_through(path: Path, content: memoryview) -> None:
    with path.open("wb") as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())
        # Little of the log is ever read, and finding fresh pages to cache it in is most of a write.
        if sys.platform == "linux":
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def read(
    part: Part, query: Callable[[pl.LazyFrame], pl.LazyFrame] = lambda scan: scan
) -> pl.DataFrame | None:
    """None for a file that has been deleted or damaged."""
    try:
        return query(upgraded(pl.scan_parquet(part.path, glob=False))).collect()
    except (OSError, ValueError, pl.exceptions.PolarsError):
        return None

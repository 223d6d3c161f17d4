"""DuckDB under a memory cap, with polars frames going in and coming out."""

import glob
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

import polars as pl

_MEMORY = "100MB"


class HistoryUnavailable(OSError):
    """A query could not read its files, or had no room on the disk to work in."""


class _Stream:
    """Shows DuckDB only the Arrow interface, or it would ask for pyarrow."""

    def __init__(self, frame: pl.DataFrame) -> None:
        self.__arrow_c_stream__ = frame.__arrow_c_stream__


class Database:
    """What does not fit in memory goes to `spill`, up to `max_spill_bytes`."""

    def __init__(self, spill: Path, max_spill_bytes: int) -> None:
        # Here, so that a process that never runs the detections does not pay its 50 MB.
        import duckdb

        self._errors = duckdb.IOException, duckdb.OutOfMemoryException, duckdb.InterruptException
        self._closed, self._interrupted = duckdb.ConnectionException, False
        self._connection = duckdb.connect(
            config={
                "threads": 1,
                "memory_limit": _MEMORY,
                "temp_directory": str(spill),
                "max_temp_directory_size": f"{max_spill_bytes}B",
                # Or what a query has freed stays with the process.
                "allocator_flush_threshold": "8MB",
                "allocator_bulk_deallocation_flush_threshold": "8MB",
                "preserve_insertion_order": False,
                # It would download them.
                "autoinstall_known_extensions": False,
                "autoload_known_extensions": False,
                "python_enable_replacements": False,
            }
        )
        self.run("SET enable_progress_bar = false; SET enable_external_file_cache = false")

    def register(self, name: str, frame: pl.DataFrame) -> None:
        self._connection.register(name, _Stream(frame))

    def run(self, statements: str) -> list[Any]:
        """The rows of the last one."""
        if self._interrupted:
            raise HistoryUnavailable("It was interrupted.")
        try:
            return self._connection.execute(statements).fetchall()
        except self._errors as error:
            raise HistoryUnavailable(str(error).partition("\n")[0]) from error

    def frame(self, query: str) -> pl.DataFrame:
        # Run first, so that an error comes from DuckDB and not from the middle of a stream.
        self.run(f"CREATE OR REPLACE TEMP TABLE result AS {query}")
        return pl.DataFrame(self._connection.table("result"))

    def interrupt(self) -> None:
        """From another thread: make the query that is running, and every later one, fail."""
        self._interrupted = True
        with suppress(self._closed):
            self._connection.interrupt()

    def close(self) -> None:
        self._connection.close()


def quoted(path: Path) -> str:
    return "'" + str(path).replace("'", "''") + "'"


def parquet(paths: Iterable[Path]) -> str:
    """Files as a table. A folder's name must be read neither as a pattern nor as a column."""
    literal = (quoted(Path(glob.escape(str(path)))) for path in paths)
    return f"read_parquet([{', '.join(literal)}], hive_partitioning = false)"

"""The store in one SQLite file."""

import sqlite3
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from flowsieve.errors import StoreUnavailable
from flowsieve.store.protocol import ALL_RANKS, Ranks, Record, Result, Transaction, WrongStoreFormat

_SETUP = """
    PRAGMA journal_mode = WAL;
    PRAGMA journal_size_limit = 16777216;
    CREATE TABLE IF NOT EXISTS records (
        shelf TEXT NOT NULL, key TEXT NOT NULL, rank REAL NOT NULL, value BLOB NOT NULL,
        UNIQUE (shelf, key)
    );
    CREATE INDEX IF NOT EXISTS records_by_rank ON records (shelf, rank, key);
"""
_IN_RANKS = "FROM records WHERE shelf = ? AND rank >= ? AND rank < ?"
_KEYS_AT_ONCE = 500


class SqliteStore:
    def __init__(self, path: Path, durable: bool = True) -> None:
        self._lock = threading.RLock()
        try:
            self._db = sqlite3.connect(path, 5, isolation_level=None, check_same_thread=False)
            self._db.executescript(f"PRAGMA synchronous = {'FULL' if durable else 'OFF'};{_SETUP}")
        except sqlite3.OperationalError as error:
            raise StoreUnavailable(f"{path} cannot be opened: {error}.") from error
        except sqlite3.DatabaseError as error:
            raise WrongStoreFormat(
                f"{path} is damaged: {error}. Restore it from a backup, or move it away to "
                "start with no verdicts or incidents."
            ) from error

    def close(self) -> None:
        self._db.close()

    @contextmanager
    def _connection(self) -> Iterator[sqlite3.Connection]:
        try:
            with self._lock:
                yield self._db
        except sqlite3.Error as error:
            raise StoreUnavailable(f"The store cannot be used: {error}.") from error

    def read(self, table: str, keys: Sequence[str]) -> list[bytes | None]:
        found: dict[str, bytes] = {}
        with self._connection() as db:
            for start in range(0, len(keys), _KEYS_AT_ONCE):
                some = keys[start : start + _KEYS_AT_ONCE]
                marks = ",".join("?" * len(some))
                query = f"SELECT key, value FROM records WHERE shelf = ? AND key IN ({marks})"
                found.update(db.execute(query, (table, *some)))
        return [found.get(key) for key in keys]

    def page(
        self,
        table: str,
        ranks: Ranks = ALL_RANKS,
        offset: int = 0,
        limit: int = -1,
        descending: bool = False,
    ) -> list[Record]:
        order = "rank DESC, key DESC" if descending else "rank, key"
        query = f"SELECT key, value, rank {_IN_RANKS} ORDER BY {order} LIMIT ? OFFSET ?"
        with self._connection() as db:
            return list(map(Record._make, db.execute(query, (table, *ranks, limit, offset))))

    def keys(self, table: str) -> list[str]:
        with self._connection() as db:
            return [
                key for (key,) in db.execute("SELECT key FROM records WHERE shelf = ?", (table,))
            ]

    def count(self, table: str, ranks: Ranks = ALL_RANKS) -> int:
        with self._connection() as db:
            return int(db.execute(f"SELECT count(*) {_IN_RANKS}", (table, *ranks)).fetchone()[0])

    def transact(self, scope: str, plan: Callable[[Transaction], Result]) -> Result:
        with self._connection() as db, db:
            db.execute("BEGIN IMMEDIATE")
            transaction = Transaction(self)
            result = plan(transaction)
            for table, changes in transaction.changes.items():
                db.executemany(
                    "DELETE FROM records WHERE shelf = ? AND key = ?",
                    [(table, key) for key, record in changes.items() if record is None],
                )
                db.executemany(
                    "INSERT OR REPLACE INTO records (shelf, key, value, rank) VALUES (?, ?, ?, ?)",
                    [(table, *record) for record in changes.values() if record is not None],
                )
        return result

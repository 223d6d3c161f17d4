"""What `watch` has sent, kept so that it can go on from there after a stop or a kill."""

import hashlib
import os
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

import msgspec

from flowsieve.agent.batches import Batch
from flowsieve.agent.follower import Position
from flowsieve.errors import FlowsieveError

_FORMAT = 1


class Progress(msgspec.Struct):
    #: The end of what has been read. None before the first look at the file.
    position: Position | None = None
    #: Batches that were read and may or may not have arrived. They are kept whole, because the
    #: file may be gone by the time that they are sent again.
    unsent: list[Batch] = []
    #: Where `unsent` began, for as long as none of it is known to have arrived.
    before: Position | None = None
    #: For a finished file: its size and time, and how many of its batches have been read.
    version: tuple[int, int] | None = None
    batches: int = 0
    #: Whether they all have been, for a file in a watched folder.
    sent: bool = False


class ProgressFile:
    """The progress of each file under one watched path, towards one destination."""

    def __init__(self, database: sqlite3.Connection) -> None:
        self._database = database

    def load(self, name: str) -> Progress:
        query = "SELECT progress FROM files WHERE name = ?"
        row = self._database.execute(query, [os.fsencode(name)]).fetchone()
        return msgspec.msgpack.decode(row[0], type=Progress) if row else Progress()

    def save(self, name: str, progress: Progress) -> None:
        row = [os.fsencode(name), msgspec.msgpack.encode(progress)]
        self._database.execute("REPLACE INTO files VALUES (?, ?)", row)

    def names(self) -> list[str]:
        return [os.fsdecode(name) for (name,) in self._database.execute("SELECT name FROM files")]

    def forget(self, name: str) -> None:
        self._database.execute("DELETE FROM files WHERE name = ?", [os.fsencode(name)])


def default_folder() -> Path:
    return Path(os.environ.get("XDG_STATE_HOME") or "~/.local/state").expanduser() / "flowsieve"


@contextmanager
def progress_file(folder: Path, watched: Path, url: str) -> Iterator[ProgressFile]:
    key = hashlib.sha256(os.fsencode(f"{watched}\n{url}")).hexdigest()[:16]
    path = folder / f"{watched.name[:40]}-{key}.sqlite"
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        os.close(os.open(path, os.O_CREAT | os.O_RDWR, 0o600))  # It holds flows.
    except OSError as error:
        raise FlowsieveError(
            f"Cannot keep resume state in {folder}: {error.strerror}. Give --state FOLDER."
        ) from error
    try:
        with closing(sqlite3.connect(path, timeout=2, isolation_level=None)) as database:
            # The lock is held until the process ends, and keeps a second `watch` out.
            database.executescript(
                "PRAGMA locking_mode = EXCLUSIVE; PRAGMA journal_mode = WAL;"
                "CREATE TABLE IF NOT EXISTS files (name BLOB PRIMARY KEY, progress BLOB);"
            )
            if database.execute("PRAGMA user_version").fetchone()[0] > _FORMAT:
                raise FlowsieveError(f"{path} was written by a newer Flowsieve. Upgrade.")
            database.execute(f"PRAGMA user_version = {_FORMAT}")
            yield ProgressFile(database)
    except (sqlite3.Error, msgspec.DecodeError) as error:
        if getattr(error, "sqlite_errorcode", None) == sqlite3.SQLITE_BUSY:
            raise FlowsieveError(f"Another watch is already sending {watched} to {url}.") from error
        raise FlowsieveError(
            f"The resume state in {path} cannot be used: {error}. "
            "Deleting it starts again from the beginning."
        ) from error

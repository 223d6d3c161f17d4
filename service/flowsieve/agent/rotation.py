"""The files that a log's path has been, as rotation renames, copies and compresses them."""

import gzip
import os
import re
import shutil
import tempfile
import zlib
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO, NamedTuple, cast

from flowsieve.errors import UnreadableFlows


class Generation(NamedTuple):
    path: Path
    inode: int
    modified: int
    size: int

    @staticmethod
    def at(path: Path) -> "Generation | None":
        with suppress(FileNotFoundError):
            stat = path.stat()
            return Generation(path, stat.st_ino, stat.st_mtime_ns, stat.st_size)
        return None

    @property
    def zipped(self) -> bool:
        return self.path.suffix == ".gz"

    def open(self) -> BinaryIO:
        """Its plain content. Raises FileNotFoundError if it has been moved since it was listed."""
        file = self.path.open("rb", buffering=0)
        if os.fstat(file.fileno()).st_ino != self.inode:
            file.close()
            raise FileNotFoundError(self.path)
        if not self.zipped:
            return file
        plain = tempfile.TemporaryFile()  # noqa: SIM115
        try:
            with file:
                shutil.copyfileobj(gzip.GzipFile(fileobj=file), plain)
        except (gzip.BadGzipFile, EOFError, zlib.error) as error:
            plain.close()
            raise UnreadableFlows(f"{self.path.name} is damaged or cut short: {error}") from error
        return cast(BinaryIO, plain)


def files_in(folder: Path) -> list[Generation]:
    """Oldest first."""
    with suppress(FileNotFoundError):
        found = (Generation.at(path) for path in list(folder.iterdir()) if path.is_file())
        return sorted(filter(None, found), key=lambda one: (one.modified, one.path))
    return []


def rotated(path: Path, files: list[Generation]) -> list[Generation]:
    """Those named like flows.csv.1, flows.csv-20260131 or flows.csv.2.gz, oldest first."""
    pattern = re.compile(rf"{re.escape(path.name)}[-._](\d[-\d_.T]*?)(\.gz)?")
    names = {one.path.name for one in files}
    order = {}
    for one in files:
        match = pattern.fullmatch(one.path.name)
        # While both exist, the compressed one is still being written.
        if match and not (one.zipped and one.path.stem in names):
            # Files can share a time. Then a higher count is older, and a higher date is newer.
            count = int(match[1]) if match[1].isdigit() and len(match[1]) < 6 else 0
            order[one] = (one.modified, -count, match[1])
    return sorted(order, key=order.__getitem__)

"""The files that a log's path has been, as rotation renames, copies and compresses them."""

import gzip
import os
import re
import shutil
import tempfile
import time
import zlib
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO, NamedTuple, cast

from flowsieve.errors import UnreadableFlows

_DAY = re.compile(r"\d{4}-\d\d-\d\d")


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
            if _DAY.fullmatch(self.path.parent.name) and time.time() - self.modified / 1e9 < 60:
                time.sleep(0.2)  # zeekctl compresses straight into its archive.
                raise FileNotFoundError(self.path) from error
            raise UnreadableFlows(f"{self.path.name} is damaged or cut short: {error}") from error
        return cast(BinaryIO, plain)


def files_in(folder: Path) -> list[Generation]:
    """Oldest first."""
    with suppress(FileNotFoundError):
        found = (Generation.at(path) for path in list(folder.iterdir()) if path.is_file())
        return sorted(filter(None, found), key=lambda one: (one.modified, one.path))
    return []


def rotated(path: Path, since: int | None = None) -> list[Generation]:
    """Oldest first: logrotate's flows.csv.1, flows.csv-20260131 or flows.csv.2.gz, and Zeek's
    conn.2026-01-31-10-00-00.log or ../2026-01-31/conn.10:00:00-11:00:00.log.gz.

    Of zeekctl's archive, only the days that are dated or were changed from about `since` are
    looked in, or else the last.
    """
    name, files = rf"{re.escape(path.name)}[-._](\d[-\d_.T]*?)", files_in(path.parent)
    if path.suffix == ".log":
        name += rf"|{re.escape(path.stem)}[-._]+(\d[-\d_.:]*)\.log"
        files += [one for day in _archive_days(path.parent, since) for one in files_in(day)]
    pattern = re.compile(rf"(?:{name})(?:\.gz)?")
    names = {one.path.name for one in files}
    order = {}
    for one in files:
        match = pattern.fullmatch(one.path.name)
        # While both exist, the compressed one is still being written.
        if match and not (one.zipped and one.path.stem in names):
            mark = match[match.lastindex or 0]
            # Files can share a time. Then a higher count is older, and a higher date is newer.
            count = int(mark) if mark.isdigit() and len(mark) < 6 else 0
            order[one] = (one.modified, -count, one.path.parent, mark)
    return sorted(order, key=order.__getitem__)


def _archive_days(folder: Path, since: int | None) -> list[Path]:
    if folder.name != "current" or not folder.parent.is_dir():
        return []
    days = sorted(path for path in folder.parent.iterdir() if _DAY.fullmatch(path.name))
    if since is None:
        return days[-1:]
    earliest = max(since / 1e9 - 2 * 86_400, 0)
    first = time.strftime("%Y-%m-%d", time.gmtime(earliest))
    # Zeek names a day by its packets' time, which is long past when it reads a capture.
    return [day for day in days if day.name >= first or day.stat().st_mtime >= earliest]

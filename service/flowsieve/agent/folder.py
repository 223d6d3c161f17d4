"""What `watch` takes from a folder."""

import os
import re
import time
from pathlib import Path

from flowsieve.agent.rotation import Generation, files_in

_GROWING = re.compile(r"(?i)[^.].*\.(csv|tsv|ndjson|jsonl|binetflow)|eve([-._].*)?\.json")
# nfcapd and AWS give a file its name once it is whole. Both may sort them into dated folders.
_FINISHED = re.compile(r"nfcapd\.\d{12,14}|\d+_vpcflowlogs_.*\.(log|log\.gz|parquet)")
_WALK_SECONDS = 2

TAKEN = (
    "conn.log, eve.json, nfcapd's and AWS's files, and those that end in .csv, .tsv, .ndjson, "
    ".jsonl or .binetflow"
)


def growing(folder: Path) -> list[Generation]:
    """Files that are known by name and may be appended to, oldest first."""
    return [one for one in files_in(folder) if _GROWING.fullmatch(one.path.name)]


def conn_log(folder: Path) -> Path | None:
    """Zeek's, in its own folder or in the one where zeekctl keeps `current` and the archive."""
    paths = (folder / "conn.log", folder / "current" / "conn.log")
    return next((path for path in paths if path.is_file()), None)


class Finished:
    """Finds whole files anywhere under a folder, which may hold a year of them."""

    def __init__(self, folder: Path) -> None:
        self._folder, self._due = folder, 0.0
        #: Each one's path within the folder, at the last look.
        self.names: set[str] = set()

    def new(self) -> list[str]:
        """By name, which is by time, whichever exporter's folder each is in."""
        if (started := time.monotonic()) < self._due:
            return []
        known, self.names = self.names, set()
        for parent, _, files in os.walk(self._folder):
            within = Path(parent).relative_to(self._folder)
            self.names.update(str(within / name) for name in files if _FINISHED.fullmatch(name))
        self._due = started + max(_WALK_SECONDS, 50 * (time.monotonic() - started))
        return sorted(self.names - known, key=lambda name: (_time_in(name), name))


def _time_in(name: str) -> str:
    found = re.search(r"(?:nfcapd\.|_)(\d{8}T?\d{4,6})(?:Z_[^/]*)?$", name)
    return found[1] if found else ""

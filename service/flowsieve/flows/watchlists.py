"""Local files of addresses and networks, one to a line, read again whenever they change."""

import hashlib
import ipaddress
import logging
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import polars as pl

from flowsieve.errors import FlowsieveError
from flowsieve.flows.addresses import Network, Ranges, parse_address

MAX_BYTES = 16 * 2**20

# Published lists put comments after # or ; and further columns after a space or a comma.
_ENTRY = re.compile(r"^[ \t]*([^\s#;,]+)", re.MULTILINE)

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Watchlist:
    name: str
    ranges: Ranges
    #: A hash of its text.
    version: str


def read_watchlist(path: Path) -> Watchlist:
    with path.open("rb") as file:
        content = file.read(MAX_BYTES + 1)
    if len(content) > MAX_BYTES:
        raise OSError(f"it is larger than {MAX_BYTES >> 20} MiB")
    if b"\0" in content:
        raise OSError("it is not UTF-8 text. Save it as UTF-8")
    ranges = Ranges(_networks(path, content.decode("utf-8-sig", "replace")))
    return Watchlist(path.name, ranges, hashlib.sha256(content).hexdigest()[:16])


def _networks(path: Path, text: str) -> Iterator[Network]:
    unread, first = 0, ""
    for entry in _ENTRY.finditer(text):
        address, slash, length = entry[1].partition("/")
        try:
            # A bare number would be taken for an address.
            known = None if address.isdecimal() else parse_address(address)
            yield ipaddress.ip_network(f"{known}{slash}{length}", strict=False)
        except ValueError:
            unread, first = unread + 1, first or entry[1]
    if unread:
        log.warning(
            "%s: left out %d lines with no address or network, such as %.60r.", path, unread, first
        )


def listed(addresses: pl.Series, watchlists: Sequence[Watchlist]) -> pl.DataFrame:
    """Each `address` that is on a watchlist, with the first such list's name as `watchlist`."""
    distinct = addresses.unique().rename("address")
    found = (
        distinct.filter(one.ranges.holds(distinct))
        .to_frame()
        .with_columns(watchlist=pl.lit(one.name))
        for one in watchlists
    )
    return pl.concat(found).unique("address", keep="first")


class Watchlists:
    def __init__(self, paths: Sequence[Path] = ()) -> None:
        self._stamps: dict[Path, tuple[int, ...] | None] = {}
        self._lists: dict[Path, Watchlist] = {}
        #: For each file that cannot be read, why. Its last entries stay in force.
        self.problems: dict[Path, str] = {}
        for path in paths:
            self._follow(path)
        if self.problems:
            raise FlowsieveError(f"{next(iter(self.problems.values()))}.")

    @property
    def current(self) -> tuple[Watchlist, ...]:
        return tuple(self._lists.values())

    def refresh(self) -> None:
        for path in self._lists:
            known = self.problems.get(path)
            self._follow(path)
            if self.problems.get(path) not in (known, None):
                log.error("%s. Its last entries stay in force.", self.problems[path])

    def _follow(self, path: Path) -> None:
        try:
            status = path.stat()
            if (stamp := (status.st_ino, status.st_mtime_ns, status.st_size)) != self._stamps.get(
                path
            ):
                self._lists[path], self._stamps[path] = read_watchlist(path), stamp
        except OSError as error:
            self.problems[path] = f"The watchlist {path} cannot be read: {error.strerror or error}"
        else:
            self.problems.pop(path, None)

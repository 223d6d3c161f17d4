"""What a user can say about flows that do not explain themselves."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import UTC, datetime, tzinfo
from functools import lru_cache
from urllib.parse import parse_qs, urlencode
from zoneinfo import ZoneInfo

from flowsieve.errors import FlowsieveError

TIME_FORMATS = ("day-first", "month-first", "epoch", "spreadsheet", "none")
#: What a column can be said to hold.
FIELDS = (
    "timestamp", "src_ip", "dst_ip", "src_port", "dst_port", "protocol", "duration", "duration_ms",
    "duration_us", "src_packets", "dst_packets", "src_bytes", "dst_bytes", "label",
)  # fmt: skip

Pairs = tuple[tuple[str, str], ...]


@dataclass(frozen=True)
class ReadOptions:
    #: One of `TIME_FORMATS`, or a pattern for `strptime`. With None, the column must show it.
    time_format: str | None = None
    #: For times that are written with no zone: an IANA name or an offset. None is UTC.
    time_zone: str | None = None
    #: A field, and the column that holds it.
    columns: Pairs = ()
    #: A label, and what it means: benign, unlabelled, or the name of an attack.
    labels: Pairs = ()

    @staticmethod
    def of(
        time_format: str | None = None,
        time_zone: str | None = None,
        columns: Iterable[str] | None = None,
        labels: Iterable[str] | None = None,
    ) -> "ReadOptions":
        """From the options as a user types them."""
        if time_format and time_format not in TIME_FORMATS and "%" not in time_format:
            raise FlowsieveError(
                f"--time-format is one of {', '.join(TIME_FORMATS)}, or a pattern such as "
                "'%d %b %Y %H:%M:%S'."
            )
        zone(time_zone)
        named = _pairs(columns, "--column takes FIELD=COLUMN, such as src_ip=client.")
        if unknown := [field for field, _ in named if field not in FIELDS]:
            raise FlowsieveError(f"--column has no field {unknown[0]!r}. Try {', '.join(FIELDS)}.")
        meanings = _pairs(labels, "--label takes LABEL=MEANING, such as OK=benign.")
        return ReadOptions(time_format or None, time_zone or None, named, meanings)

    def query(self) -> str:
        """As a request's query, or a stream entry's `options`."""
        given = [("time_format", self.time_format), ("time_zone", self.time_zone)]
        given += [("column", "=".join(pair)) for pair in self.columns]
        return urlencode([(name, value) for name, value in given if value])

    @staticmethod
    @lru_cache(maxsize=256)
    def from_query(query: str) -> "ReadOptions":
        given = parse_qs(query)
        time_format, time_zone = (given.get(name, [""])[0] for name in ("time_format", "time_zone"))
        return ReadOptions.of(time_format, time_zone, given.get("column"))


DEFAULT_OPTIONS = ReadOptions()


@lru_cache(maxsize=64)
def zone(name: str | None) -> tzinfo:
    if not name:
        return UTC
    try:
        if re.fullmatch(r"[-+][\d:]+", name):
            return datetime.fromisoformat(f"2000-01-01T00:00{name}").tzinfo or UTC
        return ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        raise FlowsieveError(
            f"There is no time zone {name[:40]!r}. Give --time-zone as Europe/Paris or +05:30."
        ) from None


def _pairs(given: Iterable[str] | None, usage: str) -> Pairs:
    parts = [text.rpartition("=") for text in given or ()]
    if not all(left.strip() and right.strip() for left, _, right in parts):
        raise FlowsieveError(usage)
    return tuple((left.strip(), right.strip()) for left, _, right in parts)

"""Expected activity, such as a vulnerability scanner, that should open no incident."""

import ipaddress
from collections.abc import Sequence
from datetime import datetime
from functools import lru_cache

import msgspec
import polars as pl

from flowsieve.errors import Conflict

MAX_SUPPRESSIONS = 200


class Suppression(msgspec.Struct, frozen=True):
    """It covers the flows that meet every condition that it sets."""

    id: str
    created_at: datetime
    author: str
    reason: str = ""
    #: Networks in CIDR form.
    source: str | None = None
    destination: str | None = None
    #: The destination port.
    port: int | None = None
    expires_at: datetime | None = None

    def is_active(self, now: float) -> bool:
        return self.expires_at is None or now < self.expires_at.timestamp()


def check_room(suppressions: Sequence[Suppression]) -> None:
    if len(suppressions) > MAX_SUPPRESSIONS:
        raise Conflict(f"There may be at most {MAX_SUPPRESSIONS} suppressions. Delete some.")


def suppress(
    flows: pl.DataFrame, suppressions: Sequence[Suppression], now: float
) -> tuple[pl.DataFrame, dict[str, int]]:
    """The flows that no suppression covers, and how many each suppression took."""
    hits: dict[str, int] = {}
    for rule in suppressions:
        if not rule.is_active(now):
            continue
        covered = flows if rule.port is None else flows.filter(pl.col("dst_port") == rule.port)
        for column, cidr in (("src_ip", rule.source), ("dst_ip", rule.destination)):
            if cidr is not None:
                network = ipaddress.ip_network(cidr)
                addresses = covered[column].drop_nulls().unique()
                inside = [text for text in addresses if (ip := _address(text)) and ip in network]
                covered = covered.filter(pl.col(column).is_in(inside))
        if covered.height:
            hits[rule.id] = covered.height
            flows = flows.join(covered, on="row", how="anti")
    return flows, hits


@lru_cache(maxsize=65_536)
def _address(text: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    try:
        # Some copies of the datasets hold addresses as integers.
        return ipaddress.ip_address(int(text) if text.isdecimal() else text)
    except ValueError:
        return None

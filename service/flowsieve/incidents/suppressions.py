"""Expected activity, such as a vulnerability scanner, that should open no incident."""

import ipaddress
from collections.abc import Sequence
from datetime import datetime
from functools import cache

import msgspec
import numpy as np
import polars as pl

from flowsieve.errors import Conflict
from flowsieve.flows.addresses import Membership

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
    site: str | None = None

    def is_active(self, now: float) -> bool:
        return self.expires_at is None or now < self.expires_at.timestamp()


def check_room(suppressions: Sequence[Suppression]) -> None:
    if len(suppressions) > MAX_SUPPRESSIONS:
        raise Conflict(f"There may be at most {MAX_SUPPRESSIONS} suppressions. Delete some.")


def covering(flows: pl.DataFrame, suppressions: Sequence[Suppression], now: float) -> pl.Series:
    """The id of the first suppression that covers each flow, or "" where none does."""
    active = [rule for rule in suppressions if rule.is_active(now)]
    membership = cache(lambda column: Membership(flows[column]))
    first = np.full(flows.height, len(active))
    for place, rule in reversed(list(enumerate(active))):
        covered = np.ones(flows.height, np.bool_)
        if rule.site is not None:
            covered &= (flows["site"] == rule.site).to_numpy()
        if rule.port is not None:
            covered &= flows["dst_port"].eq_missing(rule.port).to_numpy()
        for column, cidr in (("src_ip", rule.source), ("dst_ip", rule.destination)):
            if cidr is not None:
                covered &= membership(column).within([ipaddress.ip_network(cidr)])
        first[covered] = place
    return pl.Series([*(rule.id for rule in active), ""]).gather(first)

"""Addresses in one written form, and which networks they are in."""

import ipaddress
import re
from collections.abc import Iterable, Sequence
from functools import lru_cache

import numpy as np
import polars as pl
from numpy.typing import NDArray

from flowsieve.errors import FlowsieveError

Address = ipaddress.IPv4Address | ipaddress.IPv6Address
Network = ipaddress.IPv4Network | ipaddress.IPv6Network

#: Every site's own addresses. --home-net adds to them.
PRIVATE_NETWORKS = tuple(
    map(
        ipaddress.ip_network,
        ("10.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16", "fc00::/7", "fe80::/10"),
    )
)
MAX_CHARS = 64

_OCTET = r"(?:25[0-5]|2[0-4][0-9]|1[0-9][0-9]|[1-9]?[0-9])"
_PLAIN_IPV4 = rf"^{_OCTET}\.{_OCTET}\.{_OCTET}\.{_OCTET}$"
_PADDING = re.compile(r"\b0+(?=[0-9])")


@lru_cache(maxsize=65_536)
def parse_address(text: str) -> Address | None:
    try:
        if text.isdecimal():  # Some copies of the datasets hold addresses as integers.
            return ipaddress.IPv4Address(int(text))
        if ":" not in text:
            return ipaddress.IPv4Address(_PADDING.sub("", text))
        address = ipaddress.IPv6Address(text.strip("[]"))
    except ValueError:
        return None
    return address.ipv4_mapped or address


def canonical_address(text: str) -> str:
    """Dotted IPv4, or IPv6 as RFC 5952 writes it. Other text, such as a host's name, is kept."""
    text = text.strip()[:MAX_CHARS]
    return str(parse_address(text) or text)


def canonical_addresses(cells: pl.Series) -> pl.Series:
    """Null where a cell is blank."""
    text = cells.cast(pl.String)
    others = text.filter(~text.str.contains(_PLAIN_IPV4))
    if others.is_empty():
        return text
    return text.replace({one: canonical_address(one) or None for one in others.unique()})


def parse_networks(given: str | Iterable[str]) -> tuple[Network, ...]:
    """Networks in CIDR form. One text may hold several, separated by commas."""
    texts = ",".join([given] if isinstance(given, str) else map(str, given)).split(",")
    try:
        return tuple(ipaddress.ip_network(text.strip()) for text in texts if text.strip())
    except ValueError as error:
        raise FlowsieveError(f"--home-net takes a network such as 192.0.2.0/24: {error}.") from None


class Membership:
    """Tells which of a column's canonical addresses are in a network."""

    def __init__(self, addresses: pl.Series) -> None:
        self._addresses, self._distinct = addresses, addresses.drop_nulls().unique()
        is_ipv4 = self._distinct.str.contains(_PLAIN_IPV4)
        self._ipv4 = self._distinct.filter(is_ipv4)
        octets = self._ipv4.str.split_exact(".", 3).struct.unnest().cast(pl.UInt32).to_numpy()
        self._numbers = octets @ np.array([2**24, 2**16, 2**8, 1], np.uint32)
        self._others = self._distinct.filter(~is_ipv4).to_list()

    def within(self, networks: Sequence[Network]) -> NDArray[np.bool_]:
        inside = np.zeros(len(self._ipv4), np.bool_)
        for one in networks:
            if one.version == 4:
                inside |= self._numbers & int(one.netmask) == int(one.network_address)
        others = [
            text
            for text in self._others
            if (address := parse_address(text)) and any(address in one for one in networks)
        ]
        members = pl.concat([self._ipv4.filter(inside), pl.Series(others, dtype=pl.String)])
        return self._addresses.is_in(members.implode()).fill_null(False).to_numpy()

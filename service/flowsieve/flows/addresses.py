"""Addresses in one written form, and which networks they are in."""

import ipaddress
import re
from bisect import bisect
from collections.abc import Iterable, Mapping, Sequence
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
#: Multicast, broadcast, loopback and self-assigned addresses, which are no host to be reached.
NO_HOST_NETWORKS = tuple(
    map(
        ipaddress.ip_network,
        ("0.0.0.0/8", "127.0.0.0/8", "169.254.0.0/16", "224.0.0.0/3", "::/127", "ff00::/8"),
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


class Ranges:
    """Any number of networks, as sorted ranges of numbers that do not overlap."""

    def __init__(self, networks: Iterable[Network]) -> None:
        spans: dict[int, list[list[int]]] = {4: [], 6: []}
        ends = ((n.version, int(n.network_address), int(n.broadcast_address)) for n in networks)
        for version, first, last in sorted(ends):
            if spans[version] and first <= spans[version][-1][1]:
                spans[version][-1][1] = max(spans[version][-1][1], last)
            else:
                spans[version].append([first, last])
        # Each range's first number, and the one past its last: an address lies after an odd count.
        edges = {
            v: [edge for first, last in some for edge in (first, last + 1)]
            for v, some in spans.items()
        }
        self.ipv4, self.ipv6 = np.array(edges[4], np.int64), edges[6]

    def holds(self, addresses: pl.Series) -> NDArray[np.bool_]:
        return Membership(addresses).within(self)


class Membership:
    """Tells which of a column's canonical addresses are in a network."""

    def __init__(self, addresses: pl.Series) -> None:
        self._addresses, distinct = addresses, addresses.drop_nulls().unique()
        is_ipv4 = distinct.str.contains(_PLAIN_IPV4)
        self._ipv4 = distinct.filter(is_ipv4)
        octets = self._ipv4.str.split_exact(".", 3).struct.unnest().cast(pl.UInt32).to_numpy()
        self._numbers = octets @ np.array([2**24, 2**16, 2**8, 1], np.uint32)
        others = ((text, parse_address(text)) for text in distinct.filter(~is_ipv4))
        self._ipv6 = {text: int(one) for text, one in others if one and one.version == 6}

    def within(self, networks: Sequence[Network] | Ranges) -> NDArray[np.bool_]:
        ranges = networks if isinstance(networks, Ranges) else Ranges(networks)
        inside = np.searchsorted(ranges.ipv4, self._numbers, "right") % 2 == 1
        others = [text for text, number in self._ipv6.items() if bisect(ranges.ipv6, number) % 2]
        members = pl.concat([self._ipv4.filter(inside), pl.Series(others, dtype=pl.String)])
        if members.is_empty():
            return np.zeros(len(self._addresses), np.bool_)
        return self._addresses.is_in(members.implode()).fill_null(False).to_numpy()


class Names:
    """What a site calls its hosts and networks. The narrowest that holds an address names it."""

    def __init__(self, named: Mapping[Network, str] | None = None) -> None:
        self._named = dict(named or {})
        self._lengths = sorted({one.prefixlen for one in self._named}, reverse=True)

    def of(self, addresses: Iterable[str]) -> dict[str, str]:
        """Those that have a name."""
        names = {text: self._name(parse_address(text)) for text in addresses if self._named}
        return {text: name for text, name in names.items() if name is not None}

    def _name(self, address: Address | None) -> str | None:
        if address is None:
            return None
        lengths = (length for length in self._lengths if length <= address.max_prefixlen)
        around = (ipaddress.ip_network(address).supernet(new_prefix=length) for length in lengths)
        return next(filter(None, map(self._named.get, around)), None)

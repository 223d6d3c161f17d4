"""Twelve attacks for the simulated office. Each draws its pace and its size at random."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
import polars as pl

from benchmarks.hunting.office import DOMAIN, RESOLVER, SERVERS, Office
from benchmarks.hunting.traffic import (
    DAY,
    HOUR,
    MONDAY,
    addresses,
    connections,
    lookups,
    probes,
    ticks,
)


@dataclass
class Plot:
    random: np.random.Generator
    host: str
    #: An outside address of its own.
    outside: str
    peers: list[str]
    start: float
    #: The attack's main measure.
    size: float

    def draw(self, low: float, high: float) -> float:
        return float(np.exp(self.random.uniform(np.log(low), np.log(high))))

    def spread(self, count: float, shortest: float = 60, longest: float = 20 * HOUR) -> np.ndarray:
        return self.start + np.sort(
            self.random.uniform(0, self.draw(shortest, longest), int(count))
        )

    def sizes(self, low: float, high: float, count: int) -> np.ndarray:
        return (self.draw(low, high) * self.random.uniform(0.85, 1.15, count)).astype(int)


def _beacon(plot: Plot, every: float | None = None, jitter: float = 0.2) -> pl.DataFrame:
    times = ticks(plot.start, DAY, every or plot.size, jitter, plot.random)
    port = plot.random.choice([443, 443, 80, 8443, 4444])
    volumes = plot.sizes(400, 4_000, len(times)), plot.sizes(300, 8_000, len(times))
    return connections(times, plot.host, plot.outside, port, *volumes)


def _jittered(plot: Plot) -> pl.DataFrame:
    return _beacon(plot, plot.draw(30, 900), plot.size / 100)


def _dead_controller(plot: Plot) -> pl.DataFrame:
    return probes(
        ticks(plot.start, DAY, plot.size, 0.1, plot.random), plot.host, plot.outside, 6667
    )


def _long_connection(plot: Plot) -> pl.DataFrame:
    seconds = plot.size * HOUR
    volumes = (int(seconds * plot.draw(2, 100)) for _ in range(2))
    return connections([plot.start], plot.host, plot.outside, 443, *volumes, duration=seconds)


def _port_scan(plot: Plot) -> pl.DataFrame:
    ports = plot.random.permutation(20_000)[: int(plot.size)] + 1
    source_port = int(plot.random.choice([53, 443, 51_000]))
    return probes(plot.spread(plot.size, 5), plot.host, SERVERS[7], ports, src_port=source_port)


def _host_scan(plot: Plot) -> pl.DataFrame:
    return probes(
        plot.spread(plot.size, 5), plot.host, addresses("10.3", range(int(plot.size))), 445
    )


def _guessing(plot: Plot) -> pl.DataFrame:
    target, port = [(SERVERS[8], 22), (SERVERS[9], 3389), (DOMAIN, 88)][plot.random.integers(3)]
    sent = plot.sizes(1_200, 3_000, int(plot.size))
    return connections(plot.spread(plot.size), plot.host, target, port, sent, 3_000)


def _spray(plot: Plot) -> pl.DataFrame:
    targets = addresses("10.2", range(int(plot.size))) * int(plot.draw(1, 6))
    return connections(plot.spread(len(targets)), plot.host, targets, 22, 2_100, 3_000)


def _lateral(plot: Plot) -> pl.DataFrame:
    peers = plot.random.permutation(plot.peers)[: int(plot.size)]
    ports, sent = (
        plot.random.choice([445, 3389, 5985], len(peers)),
        plot.sizes(2e4, 2e6, len(peers)),
    )
    return connections(plot.spread(len(peers)), plot.host, peers, ports, sent, 30_000)


def _tunnel(plot: Plot) -> pl.DataFrame:
    server, times = plot.random.choice([RESOLVER, plot.outside]), plot.spread(plot.size, 600)
    return lookups(times, plot.host, str(server), plot.sizes(120, 260, len(times)), 300)


def _exfiltration(plot: Plot) -> pl.DataFrame:
    times, each = plot.spread(parts := int(plot.draw(1, 100))), plot.size * 1e6 / parts
    return connections(times, plot.host, plot.outside, 443, each, each / 50, duration=50.0)


@dataclass(frozen=True)
class Attack:
    kind: str
    make: Callable[[Plot], pl.DataFrame]
    unit: str
    #: Its sizes in the office, and where the search for its limit reaches.
    ordinary: tuple[float, float]
    wide: tuple[float, float]


ATTACKS = {
    "Fast beacon": Attack("beacon", _beacon, "s apart", (5, 120), (2, 300)),
    "Slow beacon": Attack("beacon", _beacon, "s apart", (300, 3_600), (1_200, 14_400)),
    "Jittered beacon": Attack("beacon", _jittered, "% jitter", (30, 90), (50, 100)),
    "Dead controller": Attack("beacon", _dead_controller, "s apart", (10, 1_800), (600, 14_400)),
    "Long connection": Attack("long_connection", _long_connection, "hours", (8, 24), (2, 24)),
    "Port scan": Attack("scan", _port_scan, "ports", (100, 5_000), (10, 200)),
    "Host scan": Attack("scan", _host_scan, "hosts", (50, 1_000), (10, 200)),
    "Guessing": Attack("guessing", _guessing, "attempts", (100, 3_000), (15, 600)),
    "Spray": Attack("guessing", _spray, "hosts", (10, 200), (3, 30)),
    "Lateral movement": Attack("lateral", _lateral, "peers", (5, 40), (2, 20)),
    "DNS tunnel": Attack("tunnel", _tunnel, "queries", (8_000, 60_000), (2_000, 40_000)),
    "Exfiltration": Attack("exfiltration", _exfiltration, "MB", (300, 20_000), (40, 1_000)),
}  # fmt: skip


@dataclass
class Planted:
    name: str
    host: str
    size: float
    flows: pl.DataFrame


def plant(office: Office, wide: bool) -> Iterator[Planted]:
    """After the first day, each on a desk of its own. A search for limits uses every desk."""
    random, names = (
        office.random,
        list(ATTACKS) * (len(office.desks) // len(ATTACKS) if wide else 1),
    )
    hosts = random.permutation(office.desks).tolist()
    for name, host, outside in zip(
        names, hosts, addresses("203.0", range(len(names))), strict=False
    ):
        start = MONDAY + DAY * random.uniform(1.1, office.days - 1.1)
        peers = [one for one in (*office.desks, *SERVERS) if one != host]
        plot, attack = Plot(random, host, outside, peers, start, 0), ATTACKS[name]
        plot.size = plot.draw(*(attack.wide if wide else attack.ordinary))
        yield Planted(name, host, plot.size, attack.make(plot))

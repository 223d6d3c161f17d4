"""A simulated office: real computers' days under new addresses, and made-up servers and jobs."""

from collections.abc import Iterator, Sequence

import numpy as np
import polars as pl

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
from flowsieve.flows.addresses import NO_HOST_NETWORKS, Membership

RESOLVER, DOMAIN, FILES, DATABASE, PROXY, SCANNER, PATCHES, BACKUP, ADMIN, *MONITORS = addresses(
    "10.0", range(11)
)
SERVERS = addresses("10.2", range(30))
# Of the outside servers, these shares stay put and move daily. The rest also differ for each desk.
_FIXED, _MOVING = 0.4, 0.3


class Office:
    def __init__(self, real: Sequence[pl.DataFrame], desks: int, days: int, seed: int) -> None:
        self.random, self.days = np.random.default_rng(seed), days
        self.desks = addresses("10.1", range(desks))
        self._real, self._seed = list(map(_host_day, real)), seed

    def flows(self) -> pl.DataFrame:
        parts = []
        for day in range(self.days):
            midnight = MONDAY + day * DAY
            desks = pl.concat(self._desk(number, day) for number in range(len(self.desks)))
            parts += [desks, *self._servers(desks, midnight), *self._jobs(day, midnight)]
        return pl.concat(parts)

    def _desk(self, number: int, day: int) -> pl.DataFrame:
        random = self.random
        # One day in five, a desk runs another computer's software.
        kind = number if random.random() < 0.8 else random.integers(len(self._real))
        real = self._real[kind % len(self._real)]
        real = real.filter(random.random(real.height) > 0.03)
        shift = np.random.default_rng([self._seed, number]).uniform(0, DAY) + random.normal(
            0, 1_800
        )

        def renamed(column: str) -> pl.Expr:
            address = pl.col(column)
            draw = address.hash(self._seed) % 1_000 / 1_000
            moved = (
                pl.when(draw < _FIXED + _MOVING).then(day + 1).otherwise(day + 100 * (number + 1))
            )
            n = address.hash(self._seed + 1) // 2 + pl.when(draw < _FIXED).then(0).otherwise(moved)
            n = n.hash(0)
            return (
                pl.when(address == "self").then(pl.lit(self.desks[number]))
                .when(address == "gateway").then(pl.lit(RESOLVER))
                .when(address == "group").then(pl.lit("239.255.255.250"))
                .otherwise(pl.format("100.{}.{}.{}", 64 + n % 64, n // 64 % 256, n // 2**14 % 256))
            )  # fmt: skip

        noise = pl.Series(random.uniform(0.95, 1.05, real.height))
        return real.with_columns(
            (pl.col("src_bytes", "dst_bytes") * noise).cast(pl.Int64),
            time=MONDAY + day * DAY + (pl.col("time") + shift) % DAY,
            src_ip=renamed("src_ip"),
            dst_ip=renamed("dst_ip"),
        )

    def _servers(self, desks: pl.DataFrame, midnight: float) -> Iterator[pl.DataFrame]:
        random = self.random

        def at_work(count: int) -> np.ndarray:
            return midnight + random.normal(13 * HOUR, 2.5 * HOUR, count)

        def sizes(median: float, count: int) -> np.ndarray:
            return (median * random.lognormal(0, 1, count)).astype(int) + 300

        # Desks look up what they call, and the resolver asks outside for some of that.
        asked = desks.filter(pl.col("dst_port") == 443, pl.col("src_ip").is_in(self.desks))
        yield lookups(asked["time"], asked["src_ip"], RESOLVER)
        upstream = asked["time"].gather_every(3)
        names = addresses("198.18", random.zipf(1.3, len(upstream)) % 5_000)
        yield lookups(upstream, RESOLVER, names)
        for server, port, each, size in ((DOMAIN, 88, 40, 1_500), (FILES, 445, 15, 60_000)):
            count = each * len(self.desks)
            clients = random.choice(self.desks, count)
            yield connections(at_work(count), clients, server, port, sizes(size, count), size)
        times, sites = at_work(8_000), addresses("198.19", random.zipf(1.2, 8_000) % 20_000)
        volumes = sizes(2_000, 8_000), sizes(40_000, 8_000)
        yield connections(times, random.choice(self.desks, 8_000), PROXY, 3128, *volumes)
        yield connections(times, PROXY, sites, 443, *volumes)
        helped = random.choice(self.desks, random.integers(1, 5))
        yield connections(at_work(len(helped)), ADMIN, helped, 3389, 9e5, 2e7, duration=900.0)
        for monitor, port in zip(MONITORS, (22, 9100), strict=True):
            rounds = ticks(midnight, DAY, 300)
            yield connections(rounds.repeat(30), monitor, SERVERS * len(rounds), port, 280, 320)
        yield probes(ticks(midnight, DAY, 300), MONITORS[0], "10.2.9.9", 443)

    def _jobs(self, day: int, midnight: float) -> Iterator[pl.DataFrame]:
        random = self.random

        def around(hour: float, seconds: float, count: float) -> np.ndarray:
            start = midnight + hour * HOUR + random.uniform(0, 900)
            return np.linspace(start, start + seconds, int(count * random.uniform(0.8, 1.2)))

        yield connections(around(1, 600, 2_000), SERVERS[0], DATABASE, 5432)
        (cloud,) = addresses("198.20", [day])
        yield connections(around(2, HOUR, 30), BACKUP, cloud, 443, 1e8, 2e6, duration=100.0)
        patched = np.linspace(0, 1_200, len(self.desks)) + midnight + 3 * HOUR
        yield connections(patched, PATCHES, self.desks, 445, 3e6, 9e4)
        yield connections(around(12, 2_400, 2_400), SERVERS[1], SERVERS[2], 8080, 400, 500)
        if day % 7 == 1:
            yield connections(around(22, 300, 750), SERVERS[3], FILES, 443)
        if day % 7 == 2:
            targets = np.repeat([*self.desks, *SERVERS], 150)
            times = midnight + 20 * HOUR + np.linspace(0, HOUR, len(targets))
            yield probes(times, SCANNER, targets, np.arange(len(targets)) % 150 + 20)


def _host_day(flows: pl.DataFrame) -> pl.DataFrame:
    """The flows of a log's busiest host, which is called `self`, over its last day."""
    host, end = flows["src_ip"].mode()[0], flows["time"].max()
    flows = flows.filter(
        pl.any_horizontal(pl.col("src_ip", "dst_ip") == host), pl.col("time") > end - DAY
    )

    def role(column: str) -> pl.Expr:
        address = pl.col(column)
        return (
            pl.when(address == host).then(pl.lit("self"))
            .when(pl.Series(Membership(flows[column]).within(NO_HOST_NETWORKS))).then(pl.lit("group"))
            .when(address.str.starts_with("192.168.")).then(pl.lit("gateway"))
            .otherwise(address)
        )  # fmt: skip

    return flows.with_columns(src_ip=role("src_ip"), dst_ip=role("dst_ip"))

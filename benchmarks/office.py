"""A simulated office network, whose flows are real benign rows under new sources and times."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from flowsieve.history.totals import WINDOW_SECONDS

#: A Monday, at midnight.
MONDAY = 1_499_040_000
_DRAWS_PER_HOST = 8_192
_BURST_SHARE, _BURST_SECONDS = 0.2, 30
_SMALLEST_BURST, _LARGEST_BURST = 5, 300


def _rhythm(time: float) -> float:
    hour, day = (time - MONDAY) / 3_600 % 24, (time - MONDAY) // 86_400 % 7
    working = 1 / (1 + np.exp(2 * (8 - hour))) / (1 + np.exp(2 * (hour - 18)))
    return float(0.15 + working * (1 if day < 5 else 0.2))


@dataclass
class Slot:
    """Flows in order of time."""

    hosts: np.ndarray
    rows: np.ndarray
    times: np.ndarray


class Office:
    """`rows` has each real row's dst_ip and dst_port. A service is one pair of those."""

    def __init__(self, rows: pl.DataFrame, hosts: int, flows_a_day: int, seed: int) -> None:
        self._random = random = np.random.default_rng(seed)
        ports = rows["dst_port"].rank("dense").to_numpy() - 1
        services = rows.select(pl.struct("dst_ip", "dst_port").rank("dense")).to_numpy()[:, 0] - 1
        # Each host has its own mix of ports, and uses a few services far more than others do.
        tastes = random.gamma(2, size=(hosts, ports.max() + 1))[:, ports]
        tastes *= random.gamma(0.3, size=(hosts, services.max() + 1))[:, services]
        # The very largest services, such as the name server, are everyone's.
        common = np.bincount(services)[services] > 0.05 * len(services)
        tastes[:, common] = 0.6 * random.gamma(4, 1 / 4, (hosts, 1))
        tastes /= tastes.sum(axis=1, keepdims=True)
        self._draws = np.stack([random.choice(len(ports), _DRAWS_PER_HOST, p=p) for p in tastes])
        sizes = random.lognormal(0, 0.8, hosts)
        self._rates = sizes / sizes.sum() * flows_a_day * WINDOW_SECONDS / 86_400
        self._never_sleeps = random.random(hosts) < 0.1
        self._mean_rhythm = np.mean([_rhythm(MONDAY + WINDOW_SECONDS * n) for n in range(672)])
        self._mean_burst = self._burst_sizes(100_000).mean()
        #: The share of all flows that each row makes up.
        self.weights = sizes @ tastes / sizes.sum()

    def _burst_sizes(self, count: int) -> np.ndarray:
        sizes = _SMALLEST_BURST * (1 + self._random.pareto(1.5, count))
        return sizes.clip(max=_LARGEST_BURST).astype(int)

    def slot(self, start: float) -> Slot:
        """Fifteen minutes. A fifth of the flows come in bursts of one row from one host."""
        random = self._random
        pace = np.where(self._never_sleeps, 1, _rhythm(start) / self._mean_rhythm)
        rates = self._rates * pace * random.lognormal(-0.125, 0.5, len(pace))
        lone = random.poisson(rates * (1 - _BURST_SHARE))
        bursts = random.poisson(rates * _BURST_SHARE / self._mean_burst)
        everyone = np.arange(len(rates))
        hosts = np.concatenate([everyone.repeat(lone), everyone.repeat(bursts)])
        sizes = np.concatenate([np.ones(lone.sum(), int), self._burst_sizes(bursts.sum())])
        rows = self._draws[hosts, random.integers(_DRAWS_PER_HOST, size=len(hosts))]
        seconds = random.integers(WINDOW_SECONDS, size=len(hosts), dtype=np.int16).repeat(sizes)
        seconds += random.integers(_BURST_SECONDS, size=len(seconds), dtype=np.int16)
        seconds %= WINDOW_SECONDS
        order = np.argsort(seconds, kind="stable")
        times = start + seconds[order].astype(float)
        return Slot(hosts.repeat(sizes)[order], rows.repeat(sizes)[order], times)

"""RITA's beacon score, from its published formula, with its default weights and no modifiers.

It is the mean of four parts: how regular the gaps are, how regular the sizes are, how flat the
hourly counts are, and how much of the log the pair covers.
"""

from collections import Counter
from collections.abc import Iterator
from itertools import groupby

import numpy as np
import polars as pl

from flowsieve.flows.addresses import NO_HOST_NETWORKS, Membership

_BINS, _FEWEST_CALLS, _FEWEST_BINS, _BIMODAL_BINS, _IDEAL_RUN = 24, 4, 6, 11, 12


def _regularity(values: np.ndarray, if_tiny: float) -> float:
    low, median, high = np.percentile(values, [25, 50, 75])
    is_spread = high - low >= 10 and low < median < high
    skew = (low + high - 2 * median) / (high - low) if is_spread else 0
    deviation = np.median(np.abs(values - median))
    return (1 - abs(skew) + (max(1 - deviation / median, 0) if median >= 1 else if_tiny)) / 2


def _flatness(counts: np.ndarray) -> float:
    busy = counts[counts > 0]
    levels = Counter(busy // np.ceil(0.05 * busy.max()))
    two_levels = sum(n for _, n in levels.most_common(2)) / max(len(busy) - 1, 1)
    bimodal = min(two_levels, 1) if len(busy) >= _BIMODAL_BINS else 0
    return max(1 - counts.std() / counts.mean(), bimodal, 0)


def _persistence(counts: np.ndarray, coverage: float) -> float:
    if np.count_nonzero(counts) < _FEWEST_BINS:
        return 0
    run = max(len(list(same)) for busy, same in groupby(np.tile(counts > 0, 2)) if busy)
    return min(max(coverage, run / _IDEAL_RUN), 1)


def scores(flows: pl.DataFrame, home) -> Iterator[tuple[float, str, str]]:
    """For each pair of an inside source and an outside destination."""
    span = flows["time"].min(), flows["time"].max()
    outside = ~Membership(flows["dst_ip"]).within((*home, *NO_HOST_NETWORKS))
    outbound = flows.filter(Membership(flows["src_ip"]).within(home) & outside)
    for (source, target), own in outbound.group_by("src_ip", "dst_ip"):
        times = np.sort(own["time"].to_numpy().astype(np.int64))
        if len(gaps := np.diff(np.unique(times))) + 1 >= _FEWEST_CALLS:
            counts = np.histogram(times, _BINS, (span[0] - 1, span[1]))[0]
            parts = (
                _regularity(gaps, 1),
                _regularity(own["src_bytes"].to_numpy(), 0),
                _flatness(counts),
                _persistence(counts, np.ptp(times) / (span[1] - span[0])),
            )
            yield float(np.mean(parts)), source, target

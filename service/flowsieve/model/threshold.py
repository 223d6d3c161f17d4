"""The live threshold: anchored on the calibration, following the bulk of the traffic within a cap.

A rolling quantile would rise during an attack until the attack vanished. So the threshold moves
only as far as *both* the middle of the traffic and the alert rate ask for, and not at all during
an alert storm.
"""

from dataclasses import dataclass

import msgspec
import numpy as np
from numpy.typing import NDArray

from flowsieve.model.calibration import BULK_LEVELS, Calibration, Scores

#: The furthest that the threshold may rise above the calibrated one: a tenfold change in rate.
CAP = 1.0
WINDOW_FLOWS = 2_000

_BIN = 0.01
_HALF_LIFE_FLOWS = 20_000
# Where the bulk is read. Higher levels are too easy for a few crafted flows to move.
_LEVELS = (0.5, 0.6, 0.7, 0.8)
# Ordinary traffic's bulk wanders this much, and 5% of crafted flows move it less.
_DEAD_BAND = 0.1
_SOURCE_SHARE = 0.05


@dataclass
class Window:
    """What some consecutive flows say about the threshold."""

    histogram: Scores
    storm: bool


class ThresholdState(msgspec.Struct, frozen=True):
    #: Recent scores, with older windows weighing less.
    histogram: tuple[float, ...] = ()
    shift: float = 0.0
    #: Alerts stay above twice the asked rate, and the threshold may rise no further.
    at_cap: bool = False
    storm: bool = False


def source_weights(sources: NDArray[np.uint64]) -> Scores:
    """Weights that hold each source to a small share of a window. Source 0 is "unknown"."""
    if not sources.any():
        return np.ones(len(sources))
    # Hashes share 4,095 counters, which is cheaper than sorting them and merges few.
    counters = np.where(sources, sources % 4_095 + 1, 0).astype(np.intp)
    counts = np.bincount(counters)
    known = np.sort(counts[1:][counts[1:] > 0])
    # The share is of the weighted total, or a flood would raise its own allowance.
    capped_totals = counts[0] + np.cumsum(known) + known * np.arange(len(known))[::-1]
    allowed = known[known <= np.maximum(_SOURCE_SHARE, 2 / len(known)) * capped_totals]
    limit = allowed[-1] if len(allowed) else known[0]
    weights = np.minimum(1.0, limit / np.maximum(counts, 1))
    weights[0] = 1.0
    return np.asarray(weights[counters])


class ThresholdRule:
    def __init__(self, calibration: Calibration) -> None:
        self.anchor = calibration.threshold
        self.cap = self.anchor + CAP
        self._rate = calibration.false_alert_rate
        self._bulk = np.interp(_LEVELS, BULK_LEVELS, calibration.bulk)
        self._bins = int(self.cap / _BIN) + 2

    def threshold(self, state: ThresholdState) -> float:
        return self.anchor + state.shift

    def window(self, scores: Scores, weights: Scores, state: ThresholdState) -> Window:
        bins = np.clip(scores / _BIN, 0, self._bins - 1).astype(np.intp)
        alerting = float(np.mean(scores >= self.threshold(state)))
        storm = alerting > min(max(0.02, 10 * self._rate), 0.5)
        return Window(np.bincount(bins, weights, self._bins).astype(np.float64), storm)

    def advance(self, state: ThresholdState, window: Window) -> ThresholdState:
        if window.storm:
            return msgspec.structs.replace(state, storm=True)
        weight = window.histogram.sum()
        histogram = window.histogram + 0.5 ** (weight / _HALF_LIFE_FLOWS) * np.array(
            state.histogram or 0.0
        )
        total = histogram.sum()
        # Fewer flows than this cannot tell twice the asked rate from chance.
        if total < min(10 / self._rate, _HALF_LIFE_FLOWS):
            return ThresholdState(tuple(histogram.tolist()), state.shift)
        below = np.cumsum(histogram) / total
        *bulk, needed = _BIN * (np.searchsorted(below, [*_LEVELS, 1 - self._rate]) + 1)
        moved = float(np.median(bulk - self._bulk))
        allowed = min(moved, CAP) if moved > _DEAD_BAND else 0.0
        shift = round(float(np.clip(needed - self.anchor, 0, allowed)), 2)
        alerting = 1 - below[round((self.anchor + shift) / _BIN) - 1]
        at_cap = bool(alerting > 2 * self._rate and alerting * total >= 10)
        return ThresholdState(tuple(histogram.tolist()), shift, at_cap)

"""The score's scale: −log10 of the estimated share of benign flows that score as high."""

import math
from functools import cached_property

import msgspec
import numpy as np
from numpy.typing import NDArray

Scores = NDArray[np.float64]

#: The quantiles that `Calibration.bulk` holds.
BULK_LEVELS = tuple(level / 100 for level in range(1, 100))


class Calibration(msgspec.Struct, frozen=True, dict=True):
    #: The operator's chosen share of benign flows that may alert.
    false_alert_rate: float
    #: Strictly rising values of the graph's `fused` output, and the score at each.
    fused: tuple[float, ...]
    scores: tuple[float, ...]
    #: How fast the score goes on rising past the last knot, per unit of `fused`.
    slope: float
    #: The scores of held-out benign traffic at `BULK_LEVELS`: the live threshold's anchor.
    bulk: tuple[float, ...]
    #: False when hidden attacks in the calibration rows could not be allowed for.
    verified: bool

    @property
    def threshold(self) -> float:
        return -math.log10(self.false_alert_rate)

    @cached_property
    def _knots(self) -> tuple[Scores, Scores]:
        far = 1e6
        fused = np.array([*self.fused, self.fused[-1] + far])
        return fused, np.array([*self.scores, self.scores[-1] + far * self.slope])

    def score(self, fused: NDArray[np.floating]) -> Scores:
        scores: Scores = np.interp(fused, *self._knots)
        return scores

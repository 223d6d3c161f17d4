"""Fit the score's scale to flows that the model did not learn from."""

import msgspec
import numpy as np
from numpy.typing import NDArray

from flowsieve.model.calibration import BULK_LEVELS, Calibration

_KNOTS = 60
#: Knots closer than this would magnify float32 rounding into the score.
_CLOSEST = 2e-3
#: The slope past the last knot is the mean slope over this much of the scale before it.
_TAIL = 1.5


def fit_scale(benign: NDArray[np.floating], false_alert_rate: float, verified: bool) -> Calibration:
    """`benign` holds the fused value of each held-out flow that is taken to be benign."""
    ordered = np.sort(benign.astype(np.float64))
    count = len(ordered)
    above = np.concatenate([np.linspace(count, count / 2, 11), np.geomspace(count / 2, 1, _KNOTS)])
    knots = [ordered[0]]
    for value in ordered[count - np.ceil(above).astype(int).clip(1, count)]:
        if value - knots[-1] >= _CLOSEST:
            knots.append(value)
    scores = np.log10(count / (count - np.searchsorted(ordered, knots)))
    slope = 1.0
    if len(knots) > 1:
        start = min(int(np.searchsorted(scores, scores[-1] - _TAIL)), len(knots) - 2)
        slope = float((scores[-1] - scores[start]) / (knots[-1] - knots[start]))
    scale = Calibration(
        false_alert_rate, tuple(map(float, knots)), tuple(scores.tolist()), slope, (), verified
    )
    bulk = np.quantile(scale.score(ordered), BULK_LEVELS)
    return msgspec.structs.replace(scale, bulk=tuple(bulk.tolist()))

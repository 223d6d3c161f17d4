"""Fit the score's scale to held-out flows, allowing for the attacks that hide among them."""

import msgspec
import numpy as np
from numpy.typing import NDArray

from flowsieve.scoring.calibration import BULK_LEVELS, Calibration

Values = NDArray[np.floating]

#: The last knot has this many held-out flows above it. Past it, the tail is extrapolated.
TAIL_ROWS = 3
_KNOTS = 60


def fit_scale(benign: Values, false_alert_rate: float, verified: bool) -> Calibration:
    """`benign` is the fused value of flows that the model did not learn from."""
    ordered = np.sort(benign.astype(np.float64))
    count = len(ordered)
    shares = np.concatenate(
        [np.linspace(1, 0.5, 11)[:-1], np.geomspace(0.5, TAIL_ROWS / (count + 1), _KNOTS)]
    )
    # On average, k / (n + 1) of new flows pass the kth highest of n.
    values = np.unique(np.quantile(ordered, 1 - shares, method="weibull"))
    passing = count - np.searchsorted(ordered, values)
    # The scale must pass tied flows before it may call their share rare.
    scores, kept = np.unique(-np.log10(passing / count), return_index=True)
    values = values[kept]
    start = min(np.searchsorted(scores, scores[-1] - 1.5), max(len(scores) - 2, 0))
    run = values[-1] - values[start]
    slope = (scores[-1] - scores[start]) / run if run > 1e-3 else 1.0
    scale = Calibration(
        false_alert_rate,
        tuple(values.tolist()),
        tuple((scores + 0.0).tolist()),
        float(slope),
        (),
        verified,
    )
    bulk = np.quantile(scale.score(ordered), BULK_LEVELS)
    return msgspec.structs.replace(scale, bulk=tuple(bulk.tolist()))


def suspect_from(fused: Values, hidden_share: float) -> float:
    """The fused value from which an unlabelled flow is taken for an attack."""
    return float(np.quantile(fused, 1 - 0.8 * hidden_share)) if hidden_share else np.inf

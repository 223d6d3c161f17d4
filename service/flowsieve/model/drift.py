"""Notice when live features leave the distribution that the model was trained on."""

import numpy as np

from flowsieve.flows import Matrix, Schema
from flowsieve.model.calibration import Scores

#: A feature has drifted when this share of its flows would have to move to match training.
DRIFT_LIMIT = 0.3

_ROWS_PER_WINDOW = 128
_MEMORY = 0.9
_WINDOWS_TO_JUDGE = 3


class Drift:
    """Each feature's Kolmogorov–Smirnov distance from the references, read at their deciles."""

    def __init__(self, schema: Schema, references: Matrix) -> None:
        self._features = schema.features
        references = _comparable(references[:4_000])
        self._edges = np.quantile(references, np.linspace(0.1, 0.9, 9), axis=0, method="lower")
        self._expected = self._shares(references)
        self._observed = np.zeros_like(self._expected)
        self._weight = 0.0
        self._windows = 0
        self._random = np.random.default_rng(0)

    def _shares(self, values: Matrix) -> Scores:
        # Both sides of each edge, because many features sit on a single value.
        rows = values[:, None]
        below = np.concatenate([rows < self._edges, rows <= self._edges], axis=1)
        return np.asarray(below.sum(axis=0, dtype=np.uint16) / len(values))

    def observe(self, values: Matrix, weights: Scores, windows: int = 1) -> None:
        """Take in flows that fill so many of the threshold's windows."""
        size = _ROWS_PER_WINDOW * min(windows, _WINDOWS_TO_JUDGE)
        rows = self._random.choice(len(values), size, p=weights / weights.sum())
        kept = _MEMORY**windows
        self._observed = kept * self._observed + (1 - kept) * self._shares(
            _comparable(values[rows])
        )
        self._weight = kept * self._weight + (1 - kept)
        self._windows += windows

    def distances(self) -> dict[str, float]:
        if self._windows < _WINDOWS_TO_JUDGE:
            return dict.fromkeys(self._features, 0.0)
        gaps = np.abs(self._observed / self._weight - self._expected).max(axis=0)
        return dict(zip(self._features, gaps.round(3).tolist(), strict=True))

    def drifted(self) -> list[str]:
        """The features past the limit, furthest first."""
        distances = self.distances()
        past = [name for name, distance in distances.items() if distance > DRIFT_LIMIT]
        return sorted(past, key=lambda name: -distances[name])


def _comparable(values: Matrix) -> Matrix:
    # fmax also turns NaN into 0, and it makes an absent window's -1 and 0 the same.
    return np.fmax(values, 0)

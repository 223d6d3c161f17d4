"""The bundle's normal references in the graph's encoding: what verdicts are measured against."""

from functools import cached_property

import numpy as np

from flowsieve.flows import Matrix
from flowsieve.model.model import Model

_RIDGE = 0.01


class Normal:
    def __init__(self, model: Model) -> None:
        self._numeric = len(model.schema.numeric)
        self.values = model.bundle.references
        self.scores, self.encoded = model.score_and_encode(self.values)
        self.mean: Matrix = self.encoded.mean(axis=0, dtype=np.float64).astype(np.float32)
        #: Directions are fitted on this many references. The rest stay held out.
        self.fitted = (len(self.values) + 1) // 2
        self.squares: Matrix = np.einsum("ij,ij->i", self.encoded, self.encoded)

    def __len__(self) -> int:
        return len(self.values)

    @cached_property
    def typical(self) -> Matrix:
        """Each feature's median, or its commonest category."""
        typical: Matrix = np.sort(self.values, axis=0)[len(self.values) // 2].copy()
        typical[self._numeric :] = 0  # Categories are coded from the commonest down.
        return typical

    @cached_property
    def precision(self) -> Matrix:
        """(Σ + 0.01·I)⁻¹"""
        centred = self.encoded[: self.fitted] - self.mean
        covariance = (centred.T @ centred).astype(np.float64) / len(centred)
        return np.linalg.inv(covariance + _RIDGE * np.eye(len(covariance))).astype(np.float32)


def squared_distances(rows: Matrix, others: Matrix, squares: Matrix | None = None) -> Matrix:
    """[row, other]. `squares` are the others' squared lengths, where they are at hand."""
    if squares is None:
        squares = np.einsum("ij,ij->i", others, others)
    distances: Matrix = rows @ others.T
    distances *= -2
    distances += squares
    distances += np.einsum("ij,ij->i", rows, rows)[:, None]
    return np.maximum(distances, 0, out=distances)

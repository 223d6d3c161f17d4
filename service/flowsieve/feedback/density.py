"""How far each flow of a sample lies from the others."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from flowsieve.flows import Matrix
from flowsieve.model.model import Model
from flowsieve.model.normal import squared_distances

Keys = NDArray[np.uint64]

_LANDMARKS = 2_000
_AXES = 64
_CHUNK = 500
#: A flow's neighbour distance is that within which this share of the sample lies.
_NEIGHBOUR_SHARE = 0.005
#: A clump holds one of these shares of the sample, and is far from the next.
_CLUMP_SHARES = (0.003, 0.015, 0.075, 0.375)
#: Identical flows are no more of a clump than flows this close.
_TIGHT = 0.3
_CLUMPED = 4.0
#: Rounding alone can put a flow this far from itself.
_LEAST_REACH = 0.1
_CORE = 0.55
_FARTHEST_SHARE = 0.15


def _chunks(count: int) -> Iterator[slice]:
    return (slice(start, start + _CHUNK) for start in range(0, count, _CHUNK))


class Density:
    """`pairs` hash each flow's two hosts, and are 0 where it has no addresses."""

    def __init__(self, model: Model, values: Matrix, pairs: Keys) -> None:
        self._model = model
        landmarks = np.random.default_rng(0).permutation(len(values))[:_LANDMARKS]
        encoded = model.score_and_encode(values[landmarks])[1]
        self._mean = encoded.mean(axis=0)
        spreads, axes = np.linalg.eigh(np.atleast_2d(np.cov(encoded.T, bias=True)))
        # Half whitened: dozens of features repeat a flow's size, and would drown out the rest.
        self._axes = (axes / (spreads.clip(0) + 0.01) ** 0.25)[:, -_AXES:].astype(np.float32)
        self._points = self._place(values)

        radii = self._radii(landmarks, pairs)
        self.neighbour_distance: Matrix = radii[0]
        ratios = radii[2:] / (radii[1:-1] + _TIGHT)
        #: How much farther a flow is from the rest than from the many that are just like it.
        self.clumping: Matrix = ratios.max(axis=0)
        scale, rows = ratios.argmax(axis=0), np.arange(len(values))
        clumped = self.clumping > _CLUMPED
        #: How far each flow's own kind of traffic extends, and how far it is surely the same thing.
        self.reach = np.where(clumped, radii[scale + 2, rows], self.neighbour_distance).clip(
            _LEAST_REACH
        )
        self.core = np.where(clumped, radii[scale + 1, rows], _CORE * self.neighbour_distance)
        self.core = self.core.clip(_LEAST_REACH / 2)

    def _place(self, values: Matrix) -> Matrix:
        parts = (self._model.score_and_encode(values[part])[1] for part in _chunks(len(values)))
        return np.concatenate([(encoded - self._mean) @ self._axes for encoded in parts])

    def _radii(self, landmarks: NDArray[np.intp], pairs: Keys) -> Matrix:
        places = [int(share * len(landmarks)) for share in (_NEIGHBOUR_SHARE, *_CLUMP_SHARES)]
        radii = np.empty((len(places), len(pairs)), np.float32)
        for part in _chunks(len(pairs)):
            distances = squared_distances(self._points[part], self._points[landmarks])
            # However large a flood is, its own flows must not make it look ordinary.
            own = (pairs[part, None] == pairs[landmarks]) & (pairs[landmarks] != 0)
            np.copyto(distances, distances.max(axis=1, keepdims=True), where=own)
            distances.sort(axis=1)
            radii[:, part] = np.sqrt(distances[:, places].T)
        return radii

    def isolation(self) -> Matrix:
        """High for a flow that has a few close companions, and is far from everything else."""
        farthest = np.argsort(-self.neighbour_distance)[
            : int(_FARTHEST_SHARE * len(self._points)) + 1
        ]
        companions = min(max(3, len(self._points) // 1_500), len(farthest) - 1)
        isolation = np.full(len(self._points), -np.inf, np.float32)
        for rows in (farthest[part] for part in _chunks(len(farthest))):
            distances = squared_distances(self._points[rows], self._points[farthest])
            close = np.sqrt(np.partition(distances, companions, axis=1)[:, companions])
            isolation[rows] = self.neighbour_distance[rows] - close
        return isolation

    def distances_to(self, values: Matrix) -> Matrix:
        """From each flow to the nearest of `values`."""
        if not len(values):
            return np.full(len(self._points), np.inf, np.float32)
        return self._nearest(self._place(values))

    def distances_from(self, rows: NDArray[np.intp]) -> Matrix:
        """From each flow to the nearest of the sample's own `rows`."""
        return self._nearest(self._points[rows])

    def _nearest(self, others: Matrix) -> Matrix:
        parts = (self._points[part] for part in _chunks(len(self._points)))
        nearest = [squared_distances(points, others).min(axis=1) for points in parts]
        return np.asarray(np.sqrt(np.concatenate(nearest)))

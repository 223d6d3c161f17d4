"""Distance to the nearest kind of normal traffic, for models that have no labelled attack."""

import numpy as np
from sklearn.cluster import KMeans

from flowsieve.flows import Matrix
from flowsieve_training.eanet.detectors import Outputs
from flowsieve_training.graph import Graph

_CENTRES = 1024
#: Closer than this is as normal as can be. It also hides float32's error in a small distance.
_FLOOR = 0.5


class Nearest:
    def __init__(self, normal: Matrix, seed: int) -> None:
        rows = np.unique(normal[:16_000], axis=0).astype(np.float64)
        centres = min(_CENTRES, max(1, len(rows) // 4))
        self._model = KMeans(centres, n_init=1, max_iter=6, random_state=seed).fit(rows)

    def score(self, scaled: Matrix) -> Outputs:
        nearest = self._model.cluster_centers_[self._model.predict(scaled.astype(np.float64))]
        scores: Outputs = np.log(np.square(scaled - nearest).sum(axis=1) + _FLOOR)
        return scores

    def export(self, graph: Graph, scaled: str) -> str:
        op, centres = graph.op, self._model.cluster_centers_
        partial = graph.affine(scaled, -2 * centres.T, (centres**2).sum(axis=1) + _FLOOR)
        squared = op(
            "Add", op("ReduceMin", partial, axes=[1]), op("ReduceSumSquare", scaled, axes=[1])
        )
        return op("Log", op("Max", squared, _FLOOR))

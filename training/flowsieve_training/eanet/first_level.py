"""EA-NET's first level: five detectors, each weighted by 1 − its 10-fold false-positive rate."""

import numpy as np
from numpy.typing import NDArray

from flowsieve.flows import Matrix
from flowsieve_training.eanet.detectors import DETECTORS, Sample
from flowsieve_training.graph import Graph
from flowsieve_training.preprocessing import Views

FOLDS = 10
_MAX_ROWS = 6_000
#: A detector's own verdict: it flags what outscores this share of its training rows.
_ACCEPTED = 0.95


class _Panel:
    """One fit of the five detectors, with their outputs on one scale."""

    def __init__(self, normal: Sample, seed: int) -> None:
        normal = normal[:_MAX_ROWS]
        self.detectors = {name: kind(normal, seed) for name, kind in DETECTORS.items()}
        own = self._raw(normal[:1000])
        self.mean, self.spread = own.mean(axis=0), own.std(axis=0) + 1e-2
        self.cut_offs = (np.quantile(own, _ACCEPTED, axis=0) - self.mean) / self.spread

    def _raw(self, flows: Sample) -> NDArray[np.float64]:
        return np.column_stack([detector.score(flows) for detector in self.detectors.values()])

    def score(self, flows: Sample) -> NDArray[np.float64]:
        scores: NDArray[np.float64] = (self._raw(flows) - self.mean) / self.spread
        return scores


class FirstLevel:
    def __init__(
        self, flows: Sample, normal: NDArray[np.bool_], random: np.random.Generator
    ) -> None:
        seed = int(random.integers(2**31))
        order = random.permutation(np.flatnonzero(normal))
        folds = random.integers(FOLDS, size=len(flows))
        folds[order] = np.arange(len(order)) % FOLDS
        outputs = np.empty((len(flows), len(DETECTORS)))
        flagged = np.empty(outputs.shape, bool)
        for fold in range(FOLDS):
            panel = _Panel(flows[order[folds[order] != fold]], seed)
            held = np.flatnonzero(folds == fold)
            outputs[held] = panel.score(flows[held])
            flagged[held] = outputs[held] > panel.cut_offs
        self._panel = _Panel(flows[order], seed)
        self.detectors = self._panel.detectors
        self.weights = 1 - flagged[normal].mean(axis=0)
        #: Each training row's outputs, from detectors that never saw it.
        self.out_of_fold: Matrix = (outputs * self.weights).astype(np.float32)

    def outputs(self, flows: Sample) -> Matrix:
        return np.asarray(self._panel.score(flows) * self.weights, np.float32)

    def export(self, graph: Graph, views: Views[str]) -> str:
        raw = [detector.export(graph, views) for detector in self.detectors.values()]
        scale = self.weights / self._panel.spread
        return graph.affine(
            graph.op("Concat", *raw, axis=1), np.diag(scale), -self._panel.mean * scale
        )

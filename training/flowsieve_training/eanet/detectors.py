"""The five one-class detectors, each with a compact graph. Higher is stranger.

Distances are given as logarithms, which keeps their heavy tails from swamping the other inputs.
"""

from dataclasses import dataclass
from typing import Protocol

import numpy as np
from numpy.typing import NDArray
from sklearn.cluster import KMeans
from sklearn.covariance import ShrunkCovariance
from sklearn.ensemble import IsolationForest
from sklearn.neighbors import LocalOutlierFactor
from sklearn.svm import OneClassSVM

from flowsieve.flows import Matrix
from flowsieve_training.graph import Graph
from flowsieve_training.preprocessing import Views
from flowsieve_training.trees import Tree, export_trees

Outputs = NDArray[np.float64]


@dataclass(frozen=True)
class Sample:
    """The two views that the detectors read."""

    logs: Matrix
    scaled: Matrix

    def __len__(self) -> int:
        return len(self.logs)

    def __getitem__(self, rows: slice | NDArray[np.intp]) -> "Sample":
        return Sample(self.logs[rows], self.scaled[rows])


class Detector(Protocol):
    def __init__(self, normal: Sample, seed: int) -> None:
        """Fit on shuffled rows. A detector takes as many as it needs from the front."""

    def score(self, flows: Sample) -> Outputs: ...

    def export(self, graph: Graph, views: Views[str]) -> str:
        """The score as an [n, 1] value."""


def _squared_norms(graph: Graph, rows: str) -> str:
    return graph.op("ReduceSumSquare", rows, axes=[1])


class SupportVectors:
    """A one-class SVM with a Gaussian kernel."""

    _ROWS = 800
    _FLOOR = 1e-3

    def __init__(self, normal: Sample, seed: int) -> None:
        rows = normal.scaled[: self._ROWS].astype(np.float64)
        self._gamma = 1 / (rows.var(axis=0).sum() + 1)
        self._model = OneClassSVM(nu=0.1, gamma=self._gamma).fit(rows)

    def score(self, flows: Sample) -> Outputs:
        scores: Outputs = -np.log(self._model.score_samples(flows.scaled) + self._FLOOR)
        return scores

    def export(self, graph: Graph, views: Views[str]) -> str:
        op, gamma, vectors = graph.op, self._gamma, self._model.support_vectors_
        cross = graph.affine(views.scaled, 2 * gamma * vectors.T, -gamma * (vectors**2).sum(axis=1))
        exponents = op("Sub", cross, op("Mul", _squared_norms(graph, views.scaled), gamma))
        # Far below this the kernel is a subnormal number, which is very slow to multiply.
        kernels = op("Exp", op("Clip", exponents, -60.0, 0.0))
        return op("Neg", op("Log", graph.affine(kernels, self._model.dual_coef_.T, [self._FLOOR])))


class Isolation:
    """An isolation forest. The score is minus its mean path length, relative to a typical one."""

    _TREES = 24

    def __init__(self, normal: Sample, seed: int) -> None:
        self._model = IsolationForest(n_estimators=self._TREES, random_state=seed).fit(normal.logs)

    def score(self, flows: Sample) -> Outputs:
        scores: Outputs = np.log2(-self._model.score_samples(flows.logs))
        return scores

    def export(self, graph: Graph, views: Views[str]) -> str:
        total = self._TREES * _path_length(np.array(self._model.max_samples_))
        trees = [
            Tree(
                tree.feature,
                tree.threshold,
                tree.children_left.clip(0),
                tree.children_right.clip(0),
                -(tree.compute_node_depths() - 1 + _path_length(tree.n_node_samples)) / total,
            )
            for tree in (estimator.tree_ for estimator in self._model.estimators_)
        ]
        return export_trees(graph, views.plain, trees)


def _path_length(rows: NDArray[np.integer]) -> Outputs:
    """How many more splits it would take, on average, to isolate one of so many rows."""
    many = 2 * (np.log(np.maximum(rows - 1, 1)) + np.euler_gamma) - 2 * (rows - 1) / rows
    return np.where(rows > 2, many, rows - 1)


class Mahalanobis:
    """Distance from the mean. Flow features are collinear, so the covariance is shrunk."""

    def __init__(self, normal: Sample, seed: int) -> None:
        self._fit(normal.scaled)

    def _fit(self, rows: Matrix) -> None:
        self._model = ShrunkCovariance(shrinkage=0.02).fit(rows.astype(np.float64))
        # The ridge matters only where every row is the same.
        variances, axes = np.linalg.eigh(self._model.covariance_)
        self._whiten = axes / np.sqrt(variances + 1e-6)

    def _squared_distances(self, rows: Matrix) -> Outputs:
        distances: Outputs = np.square((rows - self._model.location_) @ self._whiten).sum(axis=1)
        return distances

    def score(self, flows: Sample) -> Outputs:
        return np.log1p(self._squared_distances(flows.scaled))

    def export(self, graph: Graph, views: Views[str]) -> str:
        white = graph.affine(views.scaled, self._whiten, -self._model.location_ @ self._whiten)
        return graph.op("Log", graph.op("Add", _squared_norms(graph, white), 1.0))


class Envelope(Mahalanobis):
    """An elliptic envelope: the same distance, from the most concentrated share of the rows.

    These are the concentration steps of the minimum covariance determinant method. scikit-learn's
    EllipticEnvelope runs them without shrinkage, and fails on the singular covariances of flows.
    """

    _SUPPORT = 0.9

    def __init__(self, normal: Sample, seed: int) -> None:
        rows = normal.scaled[:3000]
        self._fit(rows)
        for _ in range(3):
            nearest = np.argsort(self._squared_distances(rows), kind="stable")
            self._fit(rows[nearest[: int(self._SUPPORT * len(rows))]])


class LocalOutliers:
    """The local outlier factor, among cluster centres that stand in for the rows."""

    _CENTRES = 192
    _NEIGHBOURS = 3

    def __init__(self, normal: Sample, seed: int) -> None:
        rows = np.unique(normal.scaled[:4000], axis=0)
        if len(rows) > self._CENTRES:
            clusters = KMeans(self._CENTRES, init="random", n_init=1, max_iter=6, random_state=seed)
            rows = clusters.fit(rows).cluster_centers_
        rows = np.resize(rows, (max(len(rows), self._NEIGHBOURS + 1), rows.shape[1]))
        # Centres that nearly coincide would give densities that float32 cannot resolve, and
        # evenly spaced ones would tie as neighbours. A little noise parts them.
        self._centres = rows + np.random.default_rng(seed).normal(0, 0.02, rows.shape)
        self._model = LocalOutlierFactor(self._NEIGHBOURS, algorithm="brute", novelty=True)
        self._model.fit(self._centres)
        # TopK is faster when it meets the winners early.
        winners = self._model.kneighbors(normal.scaled[:1000].astype(np.float64))[1].ravel()
        self._order = np.argsort(-np.bincount(winners, minlength=len(rows)), kind="stable")

    def score(self, flows: Sample) -> Outputs:
        scores: Outputs = np.log(-self._model.score_samples(flows.scaled.astype(np.float64)))
        return scores

    def export(self, graph: Graph, views: Views[str]) -> str:
        op, model, centres = graph.op, self._model, self._centres[self._order]
        # A flow's own norm does not change which centres are nearest, so it is added afterwards.
        partial = graph.affine(views.scaled, -2 * centres.T, (centres**2).sum(axis=1))
        nearest, which = graph.ops("TopK", 2, partial, np.array([model.n_neighbors_]), largest=0)
        squared = op("Add", nearest, _squared_norms(graph, views.scaled))
        radii = op("Gather", model._distances_fit_X_[self._order, -1] ** 2, which)
        reach = op("ReduceMean", op("Sqrt", op("Max", squared, radii)), axes=[1])
        density = op("ReduceMean", op("Gather", model._lrd[self._order], which), axes=[1])
        return op("Log", op("Mul", reach, density))


DETECTORS: dict[str, type[Detector]] = {
    "one-class SVM": SupportVectors,
    "isolation forest": Isolation,
    "Mahalanobis": Mahalanobis,
    "local outlier factor": LocalOutliers,
    "elliptic envelope": Envelope,
}

"""The small boosted-tree model that is served in the teacher's place."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor

from flowsieve.flows import Matrix
from flowsieve_training.graph import Graph
from flowsieve_training.teacher import Lesson, Votes
from flowsieve_training.trees import Tree, export_trees

#: With this many labelled attacks, the labels teach more than the teacher's votes do.
MANY_LABELS = 1_000


class Student:
    def __init__(
        self, logs: Matrix, labelled: NDArray[np.bool_], lesson: Lesson, votes: Votes, seed: int
    ) -> None:
        shared = {"learning_rate": 0.15, "early_stopping": False, "random_state": seed}
        many = labelled.sum() >= MANY_LABELS
        taught = lesson.attack | lesson.normal
        classifier = HistGradientBoostingClassifier(
            max_iter=100 if many else 60,
            max_depth=10 if many else 6,
            max_leaf_nodes=40 if many else 16,
            max_features=0.2,
            l2_regularization=1.0,
            max_bins=255 if many else 127,
            **shared,
        )
        weights = np.where(labelled, 1 if many else 10, 1)
        classifier.fit(logs[taught], lesson.attack[taught], weights[taught])
        self._model: Any = classifier
        self.predict = classifier.decision_function
        if many:
            return
        # The classifier finds the edges of whole clusters, and the votes rank what lies between.
        target = classifier.decision_function(logs) + 10 * votes
        self._model = HistGradientBoostingRegressor(
            max_iter=60,
            max_depth=7,
            max_leaf_nodes=32,
            max_features=0.2,
            min_samples_leaf=5,
            **shared,
        ).fit(logs, target)
        self.predict = self._model.predict

    def export(self, graph: Graph, plain: str) -> str:
        trees = [
            Tree(
                nodes["feature_idx"],
                nodes["num_threshold"],
                nodes["left"],
                nodes["right"],
                nodes["value"],
            )
            for nodes in (predictors[0].nodes for predictors in self._model._predictors)
        ]
        return export_trees(graph, plain, trees, self._model._baseline_prediction.item())

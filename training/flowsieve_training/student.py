"""The small boosted-tree model that is served in the teacher's place."""

from typing import Any

import numpy as np
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor

from flowsieve.flows import Matrix
from flowsieve_training.graph import Graph
from flowsieve_training.hidden import Values
from flowsieve_training.teacher import CLEAR_GRADE, Grades, PseudoLabels
from flowsieve_training.trees import Tree, export_trees

_CLEAR_LOG_ODDS = 3.0
_SHARED = {"learning_rate": 0.15, "max_features": 0.2, "early_stopping": False}


class Student:
    def __init__(self, model: Any, clear_from: float) -> None:
        self._model = model
        #: The output from which a flow is clearly an attack.
        self.clear_from = clear_from

    @staticmethod
    def imitating(grades: Grades, seed: int) -> "Student":
        model = HistGradientBoostingRegressor(
            max_iter=70,
            max_depth=7,
            max_leaf_nodes=32,
            min_samples_leaf=5,
            random_state=seed,
            **_SHARED,
        )
        return Student(model.fit(grades.logs, grades.scores, grades.weights), CLEAR_GRADE)

    @staticmethod
    def classifying(logs: Matrix, pseudo_labels: PseudoLabels, seed: int) -> "Student":
        model = HistGradientBoostingClassifier(
            max_iter=100,
            max_depth=10,
            max_leaf_nodes=40,
            l2_regularization=1.0,
            random_state=seed,
            **_SHARED,
        )
        return Student(
            model.fit(logs[pseudo_labels.assigned], pseudo_labels.attack[pseudo_labels.assigned]),
            _CLEAR_LOG_ODDS,
        )

    def predict(self, logs: Matrix) -> Values:
        predict = getattr(self._model, "decision_function", self._model.predict)
        return np.asarray(predict(logs))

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

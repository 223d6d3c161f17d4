"""Export any set of scikit-learn trees as one TreeEnsembleRegressor node."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from flowsieve.flows import Matrix
from flowsieve_training.graph import Graph
from flowsieve_training.preprocessing import HUGE, signed_log


@dataclass(frozen=True)
class Tree:
    """One entry per node. Rows at or under a threshold go left; a leaf's children are 0."""

    feature: NDArray[np.integer]
    threshold: NDArray[np.float64]
    left: NDArray[np.integer]
    right: NDArray[np.integer]
    value: NDArray[np.float64]


def export_trees(graph: Graph, plain: str, trees: Sequence[Tree], base: float = 0.0) -> str:
    """The sum of trees that were fitted on signed logarithms, as an [n, 1] value.

    The node reads the values from before the logarithm. A runtime's logarithm may differ in its
    last bit from batch to batch, and that would send a flow down another branch.
    """
    tree_ids = np.repeat(np.arange(len(trees)), [len(tree.left) for tree in trees])
    node_ids = np.concatenate([np.arange(len(tree.left)) for tree in trees])
    feature, threshold, left, right, value = (
        np.concatenate([getattr(tree, name) for tree in trees])
        for name in ("feature", "threshold", "left", "right", "value")
    )
    leaf = left == 0
    return graph.op(
        "TreeEnsembleRegressor",
        plain,
        domain="ai.onnx.ml",
        n_targets=1,
        base_values=[base],
        nodes_treeids=tree_ids.tolist(),
        nodes_nodeids=node_ids.tolist(),
        nodes_modes=np.where(leaf, "LEAF", "BRANCH_LEQ").tolist(),
        nodes_featureids=np.where(leaf, 0, feature).tolist(),
        nodes_values=_before_logarithm(threshold).tolist(),
        nodes_truenodeids=left.tolist(),
        nodes_falsenodeids=right.tolist(),
        target_treeids=tree_ids[leaf].tolist(),
        target_nodeids=node_ids[leaf].tolist(),
        target_ids=[0] * int(leaf.sum()),
        target_weights=value[leaf].tolist(),
    )


def _before_logarithm(thresholds: NDArray[np.float64]) -> Matrix:
    """The largest float32 whose signed logarithm is within each threshold, by bisection."""

    def as_float(ordinal: NDArray[np.int64]) -> Matrix:
        # The bits of a positive float, read as an integer, rise with its value.
        magnitude = np.abs(ordinal).astype(np.int32).view(np.float32)
        return np.where(ordinal < 0, -magnitude, magnitude)

    high = np.full(len(thresholds), int(HUGE.view(np.int32)) + 1)
    low = -high
    for _ in range(32):
        middle = (low + high) // 2
        within = signed_log(as_float(middle)) <= thresholds
        low, high = np.where(within, middle, low), np.where(within, high, middle)
    return as_float(low)

"""How the members' outputs add up to the graph's `fused` output."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from flowsieve.flows import Matrix
from flowsieve_training.graph import Graph


@dataclass(frozen=True)
class Term:
    """One member's share: its output, held within bounds, times a weight."""

    weight: float
    low: float = -1e30
    high: float = 1e30


Fusion = dict[str, Term]

WITHOUT_LABELS = {"nearest": Term(1.0), "eanet": Term(1.0)}
#: Neither paper says how to join the two, so EA-NET is only reported beside the triplet score.
AS_PUBLISHED = {"triplet": Term(1.0)}
AS_PUBLISHED_WITHOUT_LABELS = {"eanet": Term(1.0)}


def with_labels(count: int) -> Fusion:
    return {
        "trees": Term(1.0),
        "triplet": Term(0.3),
        # Far from its training rows the network is very sure, for no reason, that a flow is normal.
        "eanet": Term(0.1, low=-6.0),
        # Novelty matters more the fewer the labels. It is capped because the strangest flows of
        # all are mostly benign.
        "novelty": Term(min(0.2 + 6 / count, 3.0), high=1.5),
    }


def fuse(fusion: Fusion, members: Mapping[str, Matrix]) -> Matrix:
    terms = [one.weight * members[name].clip(one.low, one.high) for name, one in fusion.items()]
    return np.asarray(np.sum(terms, axis=0), np.float32)


def export_fusion(graph: Graph, fusion: Fusion, members: Mapping[str, str]) -> str:
    weights, low, high = np.array([(one.weight, one.low, one.high) for one in fusion.values()]).T
    joined = graph.op("Concat", *(members[name] for name in fusion), axis=1)
    return graph.op("MatMul", graph.op("Min", graph.op("Max", joined, low), high), weights[:, None])

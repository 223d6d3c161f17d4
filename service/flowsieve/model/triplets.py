"""The triplet score: the mean of f(A,A,T) + f(T,U,U) over 30 random draws of references.

The head is linear, so f(a,b,c) is a sum of one term per position, and the graph's `towers`
output holds a flow's three terms. The references then add up to one constant.
"""

import numpy as np
from numpy.typing import NDArray

from flowsieve.flows import Matrix

DRAWS = 30


def draw_pairs(attacks: int, references: int, seed: int) -> tuple[NDArray[np.intp], ...]:
    """Row numbers for each draw's two attacks and two unlabelled references."""
    random = np.random.default_rng(seed)
    return random.integers(attacks, size=(DRAWS, 2)), random.integers(references, size=(DRAWS, 2))


def reference_constant(attack_towers: Matrix, reference_towers: Matrix) -> float:
    """The references' share of the mean. Both arrays are [draw, member of the pair, position]."""
    before = attack_towers[:, 0, 0] + attack_towers[:, 1, 1]
    after = reference_towers[:, 0, 1] + reference_towers[:, 1, 2]
    return float(np.mean(before + after, dtype=np.float64))


def triplet_scores(towers: Matrix, constant: float) -> Matrix:
    return towers[:, 2] + towers[:, 0] + np.float32(constant)

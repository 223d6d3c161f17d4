"""Alike flows side by side take the same branches in a tree, and compress better."""

import numpy as np
from numpy.typing import NDArray

from flowsieve.flows.schema import Matrix


def alike_together(values: Matrix) -> NDArray[np.intp]:
    """A float's bits are roughly its logarithm, so their sum tells a flow's size cheaply."""
    bits = np.ascontiguousarray(values).view(np.int32)
    return np.argsort(np.einsum("ij->i", bits >> 10))

"""Benign verdicts make exceptions of the flows near them, stopping well short of any attack."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from flowsieve.flows import Matrix
from flowsieve.model.calibration import Scores
from flowsieve.model.normal import squared_distances

#: Every high-scoring flow is compared with every exception, so this bounds what they cost.
MAX_EXCEPTIONS = 256

# A distance in the encoding, where 1 is one feature moved across one whole quantile bin.
_REACH = 4.0
# Rounding alone can put a flow this far from itself.
_LEAST_REACH = 0.05
# A neighbour that scores this much higher than the benign flow is not like it where it matters.
_HEADROOM = 0.5
_BLOCK = 64


@dataclass
class Exceptions:
    centres: Matrix
    reach: Scores
    top_scores: Scores

    def cover(self, encoded: Matrix, scores: Scores) -> NDArray[np.bool_]:
        return np.asarray(self.each_covers(encoded, scores).any(axis=1))

    def each_covers(self, encoded: Matrix, scores: Scores) -> NDArray[np.bool_]:
        near = squared_distances(encoded, self.centres) <= self.reach**2
        return near & (scores[:, None] <= self.top_scores)


def choose_exceptions(benign: Matrix, scores: Scores, attacks: Matrix) -> Exceptions:
    """Exceptions for the `benign` rows, in their order of importance, while there is room."""
    waiting = np.ones(len(benign), np.bool_)
    reach = np.zeros(len(benign))
    chosen: list[int] = []
    while len(block := np.flatnonzero(waiting)[: min(_BLOCK, MAX_EXCEPTIONS - len(chosen))]):
        gaps = np.sqrt(squared_distances(benign[block], attacks).min(axis=1, initial=np.inf))
        reach[block] = np.minimum(_REACH, gaps / 2)
        # Near-duplicates share an exception.
        cores = Exceptions(benign[block], reach[block] / 4, scores[block] + _HEADROOM / 2)
        for row, sharers in zip(block, cores.each_covers(benign, scores).T, strict=True):
            if waiting[row] and reach[row] >= _LEAST_REACH:
                chosen.append(row)
                waiting &= ~sharers
            waiting[row] = False
    return Exceptions(benign[chosen], reach[chosen], scores[chosen] + _HEADROOM)

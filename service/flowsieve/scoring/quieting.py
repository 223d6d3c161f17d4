"""Benign verdicts: quiet the flows near each one, stopping well short of any known attack."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from flowsieve.flows import Matrix
from flowsieve.scoring.normal import squared_distances

#: Every flagged flow is compared with every quieter, so this bounds what they cost.
MAX_QUIETERS = 512

# A distance in the encoding, where 1 is one feature moved across one whole quantile bin.
REACH = 3.0
SHARE_OF_GAP = 0.5
# Rounding alone can put a flow this far from itself.
_LEAST_REACH = 0.05


@dataclass
class Quieters:
    centres: Matrix
    squared_reach: Matrix

    def cover(self, encoded: Matrix) -> NDArray[np.bool_]:
        inside = squared_distances(encoded, self.centres) <= self.squared_reach
        return np.asarray(inside.any(axis=1))


def choose_quieters(benign: Matrix, attacks: Matrix) -> Quieters:
    """Quieters for the `benign` rows, in their order of importance, while there is room."""
    quieters = Quieters(benign[:0], np.empty(0, np.float32))
    while len(benign) and (room := MAX_QUIETERS - len(quieters.centres)):
        block, benign = benign[: min(room, 64)], benign[min(room, 64) :]
        gaps = np.sqrt(squared_distances(block, attacks).min(axis=1, initial=np.inf))
        reach = np.minimum(REACH, SHARE_OF_GAP * gaps)
        # Near-duplicates share a quieter.
        near = squared_distances(block, block) <= (reach / 4) ** 2
        useful = (reach >= _LEAST_REACH) & ~np.tril(near, -1).any(axis=1)
        fresh = Quieters(block[useful], (reach * reach)[useful].astype(np.float32))
        benign = benign[~Quieters(fresh.centres, fresh.squared_reach / 16).cover(benign)]
        quieters = Quieters(
            np.concatenate([quieters.centres, fresh.centres]),
            np.concatenate([quieters.squared_reach, fresh.squared_reach]),
        )
    return quieters

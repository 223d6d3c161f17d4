"""Triplets of attacks (A) and unlabelled flows (U), labelled by how many attacks they hold."""

import numpy as np
from numpy.typing import NDArray

from flowsieve.flows import Matrix

#: The ordinal label rises by this for each attack: UUU 0, AUU 4, AAU 8, AAA 12.
MARGIN = 4.0
#: How often a triplet holds 0, 1, 2 and 3 attacks. As in PReNet, half are all unlabelled.
_MIX = (1 / 2, 1 / 6, 1 / 6, 1 / 6)


def draw_triplets(
    attack_weights: NDArray[np.floating],
    unlabelled_weights: NDArray[np.floating],
    shape: tuple[int, int],
    random: np.random.Generator,
) -> tuple[NDArray[np.intp], Matrix]:
    """Row numbers [*shape, 3] and labels [*shape]. Rows are drawn in proportion to the weights."""
    attacks = random.choice(len(_MIX), shape, p=_MIX)
    is_attack = random.permuted(np.arange(3) < attacks[..., None], axis=-1)
    rows = np.empty(is_attack.shape, np.intp)
    for chosen, weights in ((is_attack, attack_weights), (~is_attack, unlabelled_weights)):
        rows[chosen] = random.choice(len(weights), int(chosen.sum()), p=weights / weights.sum())
    return rows, (MARGIN * attacks).astype(np.float32)

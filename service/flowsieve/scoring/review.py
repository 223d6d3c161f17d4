"""The review queue: the few groups of logged flows whose verdicts would teach the most."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from flowsieve.flows import Matrix
from flowsieve.scoring.bank import Bank
from flowsieve.scoring.normal import squared_distances

MAX_FLOWS = 20_000
MAX_ITEMS = 50
FLOWS_IN_ITEM = 20
_CANDIDATES = 1_500


@dataclass
class Item:
    #: The flows to show and to judge. The first is the most typical of them.
    rows: NDArray[np.intp]
    #: How many of the flows are in the group.
    count: int
    score: float
    reason: str


def review(
    bank: Bank, values: Matrix, pairs: NDArray[np.uint64], times: NDArray[np.float64], limit: int
) -> list[Item]:
    scores = bank.score(values).scores
    rows = np.argsort(-scores, kind="stable")[:_CANDIDATES]
    encoded = bank.model.score_and_encode(values[rows])[1]
    near = squared_distances(encoded, encoded) <= 9
    left = squared_distances(encoded, bank.known_attacks[0]).min(axis=1, initial=np.inf) > 9
    items: list[Item] = []
    while left.any() and len(items) < limit:
        group = rows[members := near[left.argmax()] & left]
        left &= ~members
        items.append(Item(group[:FLOWS_IN_ITEM], len(group), float(scores[group[0]]), "Unusual."))
    return items

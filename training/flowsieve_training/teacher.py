"""Find the attacks that hide among the unlabelled rows, so that the members learn from them too.

None of this is served: it only decides what the served members are taught.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.stats import rankdata
from sklearn.tree import ExtraTreeClassifier

from flowsieve.flows import Matrix
from flowsieve_training.holdout import Learning

Mask = NDArray[np.bool_]
Votes = NDArray[np.float64]

#: The largest share of the unlabelled rows that is ever taken for attacks.
MAX_HIDDEN_SHARE = 0.35
_ATTACKS_PER_BAG = 200


@dataclass(frozen=True)
class Lesson:
    """A row in neither mask is too doubtful to learn from."""

    attack: Mask
    normal: Mask
    #: The estimated share of attacks among the unlabelled rows.
    hidden_share: float


def hidden_share(scores: NDArray[np.floating], rows: Learning) -> float:
    """If half the labelled attacks pass a score, so do half the hidden ones, and little else."""
    if not rows.unlabelled.any():
        return 0.0
    caught = np.array([0.45, 0.5, 0.55, 0.6])
    bars = np.quantile(scores[rows.labelled], 1 - caught)
    passing = (scores[rows.unlabelled, None] > bars).mean(axis=0)
    return min(float(passing.sum() / caught.sum()), MAX_HIDDEN_SHARE)


def ranks(scores: NDArray[np.floating], rows: Learning) -> Votes:
    """The share of unlabelled rows that outscore each. Labelled rows lead; trusted ones trail."""
    shares = np.where(rows.labelled, -np.inf, np.inf)
    count = rows.unlabelled.sum()
    shares[rows.unlabelled] = (rankdata(-scores[rows.unlabelled]) - 0.5) / max(count, 1)
    return shares


def teach(logs: Matrix, rows: Learning, random: np.random.Generator) -> tuple[Lesson, Votes]:
    """The lesson, and the share of trees that take each row for an attack."""
    first = _vote(logs, rows.labelled, ~rows.labelled, 150, 3, random)
    # Hidden attacks among the negatives hold down the very families that are commonest.
    cleaned = ranks(first, rows) > 0.75 * hidden_share(first, rows)
    second = _vote(logs, rows.labelled, cleaned, 250, 6, random)
    share, rank = hidden_share(second + 0.1 * first, rows), ranks(first + second, rows)
    return Lesson(rank < 0.6 * share, rank > 1.4 * share, share), second


def _vote(
    logs: Matrix, attacks: Mask, others: Mask, trees: int, ratio: int, random: np.random.Generator
) -> Votes:
    """Bagged extra trees. Each row is judged only by the trees that did not see it."""
    positives, negatives = np.flatnonzero(attacks), np.flatnonzero(others)
    bagged = max(1, min(int(0.85 * len(positives)), _ATTACKS_PER_BAG))
    against = min(ratio * max(bagged, 30), len(negatives) // 2)
    is_attack = np.arange(bagged + against) < bagged
    votes, voters = np.zeros(len(logs)), np.zeros(len(logs))
    for _ in range(trees):
        bag = np.concatenate(
            [random.choice(positives, bagged, False), random.choice(negatives, against, False)]
        )
        model = ExtraTreeClassifier(random_state=int(random.integers(2**31)))
        tree = model.fit(logs[bag], is_attack, check_input=False).tree_
        unseen = np.ones(len(logs))
        unseen[bag] = 0
        votes += unseen * tree.value[:, 0, 1][tree.apply(logs)]
        voters += unseen
    # A lone labelled attack is in every bag.
    return np.where(voters > 0, votes / np.maximum(voters, 1), 1.0)

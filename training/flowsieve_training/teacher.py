"""Find the attacks that hide among the unlabelled rows, so that the members learn from them too.

None of this is served, so it can afford hundreds of trees and neighbour searches. It only decides
what the served members learn from.
"""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit
from scipy.stats import rankdata
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.neighbors import NearestNeighbors
from sklearn.tree import ExtraTreeClassifier

from flowsieve.flows import Matrix
from flowsieve_training.hidden import (
    MAX_HIDDEN_SHARE,
    Mask,
    Values,
    credible_share,
    share_estimator,
)
from flowsieve_training.holdout import Learning
from flowsieve_training.preprocessing import Views

#: Grades run from about -10 to 20. From here on, the booster and most votes say attack.
CLEAR_GRADE = 11.0
_ATTACKS_PER_BAG = 200
_LANDMARKS = 4_000
_BLENDS = 2_000
#: Added to distances, so that their logarithms and ratios survive repeated rows.
_NEAR = 0.02


@dataclass(frozen=True)
class PseudoLabels:
    """A row in neither mask is too doubtful to learn from."""

    attack: Mask
    normal: Mask
    #: The estimated share of attacks among the unlabelled rows.
    hidden_share: float

    @property
    def assigned(self) -> Mask:
        return self.attack | self.normal


@dataclass(frozen=True)
class Grades:
    """The teacher's score for the training rows, followed by some made-up ones."""

    logs: Matrix
    scores: Values
    weights: Values


def ranks(scores: NDArray[np.floating], rows: Learning) -> Values:
    """The share of unlabelled rows that outscore each. Labelled rows lead; trusted ones trail."""
    shares = np.where(rows.labelled, -np.inf, np.inf)
    count = rows.unlabelled.sum()
    shares[rows.unlabelled] = (rankdata(-scores[rows.unlabelled]) - 0.5) / max(count, 1)
    return shares


def grade(
    views: Views[Matrix], rows: Learning, random: np.random.Generator
) -> tuple[PseudoLabels, Grades]:
    real = slice(len(rows.values))
    logs, scaled = _with_blends(views, rows.labelled, random)
    # Nearest-neighbour distances tell a lot: on some networks attacks are dense, on others the
    # normal traffic is. They are given twice, so that the trees try them more often. Labelled rows
    # count as neighbours too, or the distances would give the label away.
    everyone = np.ones_like(rows.labelled)
    to_neighbours = np.log(_neighbours(scaled, everyone, 10)[0][:, [0, 2, 9]], dtype=np.float32)
    features = np.hstack([logs, to_neighbours, to_neighbours])

    with_distances, prior_odds = _vote(features, rows.labelled, ~rows.labelled, 150, 3, random)
    without, _ = _vote(logs, rows.labelled, ~rows.labelled, 150, 3, random)
    first = (with_distances + without)[real] / 2
    limit = credible_share(first, prior_odds, rows)
    distances, nearest = _neighbours(scaled, rows.labelled, 5)
    estimate = share_estimator(first, prior_odds, views.scaled, nearest[real], rows)
    rough = min(estimate(first), limit)
    # Hidden attacks among the negatives hold down the very families that are commonest.
    second, _ = _vote(features, rows.labelled, ranks(first, rows) > 0.75 * rough, 200, 6, random)
    # The first estimate runs high. The second runs low, because each labelled attack has had its
    # neighbours cleaned away, which flatters it.
    share = (rough + min(estimate(second[real] + 0.1 * first), limit)) / 2
    rank = ranks(second[real] + first, rows)
    pseudo_labels = PseudoLabels(rank < 0.55 * share, rank > 1.35 * share, share)

    # Boosting on the clear cases finds the edges of whole clusters. Until those are out of the
    # negatives, the votes within a flood are noise.
    odds = _boost(logs, pseudo_labels, rows, random)
    benign = rows.trusted | (rows.unlabelled & ((odds[real] < 0) | (rank > 2 * MAX_HIDDEN_SHARE)))
    third, _ = _vote(features, rows.labelled, benign, 200, 6, random)

    # Suspects gain for being far from normal traffic, and lose for fitting the labelled attacks
    # less well than those fit each other.
    to_normal = np.log(_neighbours(scaled, benign, 3)[0].mean(axis=1)).clip(-1, 1.2)
    reach = distances.mean(axis=1) + 0.3
    misfit = np.log(reach / reach[nearest].mean(axis=1)).clip(0, 1.5)
    scores = odds + 6 * (second + third) + expit(odds) * (2 * to_normal - 4 * misfit)
    weights = np.repeat([1, 0.3], [len(rows.values), _BLENDS])
    return replace(pseudo_labels, normal=pseudo_labels.normal & benign), Grades(
        logs, scores, weights
    )


def _boost(
    logs: Matrix, pseudo_labels: PseudoLabels, rows: Learning, random: np.random.Generator
) -> Values:
    """The log-odds that each row is an attack."""
    assigned = np.flatnonzero(pseudo_labels.assigned)
    # Rows whose class was given count tenfold, unless they are trusted ones and already plentiful.
    weighty = rows.labelled | (rows.trusted & (10 * rows.trusted.sum() < rows.unlabelled.sum()))
    booster = HistGradientBoostingClassifier(
        learning_rate=0.15,
        max_iter=60,
        max_depth=6,
        max_leaf_nodes=16,
        max_features=0.2,
        l2_regularization=1.0,
        max_bins=127,
        early_stopping=False,
        random_state=int(random.integers(2**31)),
    ).fit(logs[assigned], pseudo_labels.attack[assigned], np.where(weighty, 10, 1)[assigned])
    return np.asarray(booster.decision_function(logs))


def _with_blends(
    views: Views[Matrix], labelled: Mask, random: np.random.Generator
) -> tuple[Matrix, Matrix]:
    """Add attacks with some features taken from another flow, to show the student more edges."""
    attacks = random.choice(np.flatnonzero(labelled), _BLENDS)
    others = random.integers(len(labelled), size=_BLENDS)
    swapped = random.random((_BLENDS, views.logs.shape[1])) < random.uniform(0, 0.5, (_BLENDS, 1))
    logs, scaled = (
        np.vstack([view, np.where(swapped, view[others], view[attacks])])
        for view in (views.logs, views.scaled)
    )
    return logs, scaled


def _neighbours(scaled: Matrix, among: Mask, count: int) -> tuple[Values, NDArray[np.intp]]:
    """Distances to each row's nearest others in `among`, and their row numbers."""
    landmarks = np.flatnonzero(among)[:_LANDMARKS]
    search = NearestNeighbors(n_neighbors=min(count + 1, len(landmarks)), algorithm="brute")
    distances, found = search.fit(scaled[landmarks]).kneighbors(scaled)
    # A landmark's nearest is itself. Where landmarks run out, the farthest is repeated.
    places = np.arange(count) + np.isin(np.arange(len(scaled)), landmarks)[:, None]
    places = places.clip(max=found.shape[1] - 1)
    return (
        np.take_along_axis(distances, places, 1) + _NEAR,
        landmarks[np.take_along_axis(found, places, 1)],
    )


def _vote(
    features: Matrix,
    attacks: Mask,
    others: Mask,
    trees: int,
    ratio: int,
    random: np.random.Generator,
) -> tuple[Values, float]:
    """Bagged extra trees: each row's votes from those that did not see it, and a bag's odds."""
    positives, negatives = np.flatnonzero(attacks), np.flatnonzero(others)
    bagged = max(1, min(int(0.85 * len(positives)), _ATTACKS_PER_BAG))
    against = min(ratio * max(bagged, 60), len(negatives) // 2)
    is_attack = np.arange(bagged + against) < bagged
    votes, voters = np.zeros(len(features)), np.zeros(len(features))
    for _ in range(trees):
        bag = np.concatenate(
            [random.choice(positives, bagged, False), random.choice(negatives, against, False)]
        )
        model = ExtraTreeClassifier(random_state=int(random.integers(2**31)))
        tree = model.fit(features[bag], is_attack, check_input=False).tree_
        unseen = np.ones(len(features))
        unseen[bag] = 0
        votes += unseen * tree.value[:, 0, 1][tree.apply(features)]
        voters += unseen
    # A lone labelled attack is in every bag.
    return np.where(voters > 0, votes / np.maximum(voters, 1), 1.0), bagged / against

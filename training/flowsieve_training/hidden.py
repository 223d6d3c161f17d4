"""Estimate the share of attacks among the unlabelled rows, from how the labelled ones score."""

from collections.abc import Callable
from functools import partial

import numpy as np
from numpy.typing import NDArray
from sklearn.neighbors import NearestNeighbors

from flowsieve.flows import Matrix
from flowsieve_training.holdout import MANY_LABELS, Learning

Mask = NDArray[np.bool_]
Values = NDArray[np.float64]

#: The largest share of the unlabelled rows that is ever taken for attacks.
MAX_HIDDEN_SHARE = 0.35


def hidden_share(scores: NDArray[np.floating], rows: Learning) -> float:
    """If half the labelled attacks pass a score, so do half the hidden ones, and little else."""
    if not rows.unlabelled.any():
        return 0.0
    caught = np.array([0.45, 0.5, 0.55, 0.6])
    bars = np.quantile(scores[rows.labelled], 1 - caught)
    passing = (scores[rows.unlabelled, None] > bars).mean(axis=0)
    return min(float(passing.sum() / caught.sum()), MAX_HIDDEN_SHARE)


def credible_share(votes: Values, prior_odds: float, rows: Learning) -> float:
    """A limit on the hidden share, for labels so few or varied that they do not predict each other.

    Their scores are then low, much benign traffic passes them, and the estimate is far too high.
    The limit follows the share of rows where labelled attacks are five times over-represented.
    """
    if rows.labelled.sum() >= 50 or not rows.unlabelled.any():
        return 1.0
    return max(0.03, 1.6 * float(np.mean(_over_represented(votes[rows.unlabelled], prior_odds, 5))))


def share_estimator(
    votes: Values, prior_odds: float, scaled: Matrix, nearest: NDArray[np.intp], rows: Learning
) -> Callable[[Values], float]:
    """`hidden_share`, unless the labels are plainly no fair sample of the hidden attacks.

    When one of several labelled families hides in the traffic, its own labels score lowest, so
    none of it passes the median label and all of it would be learnt as normal. Each row is then
    held to the labels that are `nearest` to it instead.
    """
    overall = partial(hidden_share, rows=rows)
    if not rows.unlabelled.any():
        return overall

    def passes(scores: Values) -> Mask:
        return np.asarray(rows.unlabelled & (scores > np.median(scores[nearest], axis=1)))

    # Labels that look like ordinary traffic set no bar.
    eligible = _over_represented(np.median(votes[nearest], axis=1), prior_odds, 3)
    surrounded = _surrounded(votes, passes(votes) & eligible, scaled, rows) & eligible
    eligible &= surrounded[nearest].any(axis=1)

    def local(scores: Values) -> float:
        passing = np.mean((passes(scores) & eligible)[rows.unlabelled])
        return min(2 * float(passing), MAX_HIDDEN_SHARE)

    # Benign lookalikes surround a few labels even in clean traffic.
    enough = surrounded.sum() >= 4 + rows.labelled.sum() // 100
    return local if enough and local(votes) > 2 * overall(votes) else overall


def _surrounded(votes: Values, passing: Mask, scaled: Matrix, rows: Learning) -> Mask:
    """The labelled attacks whose unlabelled neighbours score as they do."""
    labels, others = np.flatnonzero(rows.labelled)[:MANY_LABELS], np.flatnonzero(rows.unlabelled)
    search = NearestNeighbors(n_neighbors=min(10, len(others)), algorithm="brute")
    around = others[search.fit(scaled[others]).kneighbors(scaled[labels], return_distance=False)]
    alike = np.median(votes[around], axis=1) >= 0.9 * votes[labels]
    surrounded = np.zeros_like(rows.labelled)
    surrounded[labels] = alike & (passing[around].mean(axis=1) >= 0.2)
    return surrounded


def _over_represented(votes: Values, prior_odds: float, times: float) -> Mask:
    return np.asarray(votes > times * prior_odds * (1 - votes))

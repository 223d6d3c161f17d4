"""Training sets cut from the demo's simulated sample."""

from dataclasses import replace
from functools import cache

import numpy as np

from flowsieve import demo
from flowsieve.lifecycle.training_set import Rows, TrainingSet, load_training_set


@cache
def sample():
    return load_training_set([demo.FLOWS])


@cache
def _order(count):
    return np.random.default_rng(0).permutation(count)


def benign(start, stop=None):
    values = sample().benign.values
    return values[_order(len(values))[start:stop]]


def attacks(start, stop=None):
    values = sample().attacks.values
    return values[_order(len(values))[start:stop]]


def rows(*parts):
    values = np.concatenate(parts)
    values = values[_order(len(values))]
    return Rows(values, np.full(len(values), np.nan), len(values))


def site(labels=40, hidden=100, unlabelled=1500, trusted=0) -> TrainingSet:
    """Uses at most the first 2,000 benign rows and 400 attacks. The rest are for testing."""
    chosen = _order(len(sample().attacks))[:labels]
    return replace(
        sample(),
        benign=rows(benign(unlabelled, unlabelled + trusted)),
        unlabelled=rows(benign(0, unlabelled), attacks(labels, labels + hidden)),
        attacks=replace(rows(attacks(0, labels)), values=attacks(0, labels)),
        attack_names=[sample().attack_names[row] for row in chosen],
    )


def unseen():
    """Rows that no site holds, and which of them are attacks."""
    parts = benign(2000), attacks(400)
    return np.concatenate(parts), np.repeat([False, True], list(map(len, parts)))

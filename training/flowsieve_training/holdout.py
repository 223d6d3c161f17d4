"""Divide the rows into those that the model learns from and those that calibrate it."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from flowsieve.errors import TooFewFlows
from flowsieve.flows import Matrix
from flowsieve.lifecycle.training_set import Rows, TrainingSet

#: The fewest different ordinary flows that the detectors can be fitted and calibrated on.
MIN_ROWS = 50
#: Rows learnt from, of each kind. More would cost time and add little.
MAX_LEARNING_ROWS = 40_000
#: With this many trusted benign rows, the calibration needs no unlabelled ones.
ENOUGH_TRUSTED = 2_000
#: With this many labelled attacks, the labels are a better target than the teacher's grades.
MANY_LABELS = 1_000
_BLOCKS = 60


@dataclass(frozen=True)
class Learning:
    """Shuffled rows. Those that are neither labelled nor trusted may hide attacks."""

    values: Matrix
    labelled: NDArray[np.bool_]
    trusted: NDArray[np.bool_]

    @property
    def unlabelled(self) -> NDArray[np.bool_]:
        return ~(self.labelled | self.trusted)


@dataclass(frozen=True)
class HeldOut:
    trusted: Matrix
    unlabelled: Matrix
    #: Whether the calibration rests on trusted rows alone.
    trusted_only: bool


def divide(data: TrainingSet, random: np.random.Generator) -> tuple[Learning, HeldOut]:
    ordinary = np.concatenate([data.benign.values, data.unlabelled.values])
    different = len({row.tobytes() for row in ordinary})
    if different < MIN_ROWS:
        raise TooFewFlows(
            f"Training needs at least {MIN_ROWS} different benign or unlabelled flows, and the "
            f"inputs hold {different}. Give some ordinary traffic: 20,000 flows or more is best."
        )
    # With few labels, more benign rows help the calibration more than they help the learning.
    can_spare_half = len(data.benign) >= 4 * ENOUGH_TRUSTED and 0 < len(data.attacks) < MANY_LABELS
    benign = _held_blocks(data.benign, every=2 if can_spare_half else 4)
    unlabelled = _held_blocks(data.unlabelled, every=4)
    trusted_only = len(data.benign) >= ENOUGH_TRUSTED or not len(data.unlabelled)
    if trusted_only:
        unlabelled[:] = False
    elif 10 * len(data.benign) < len(data.unlabelled):
        # So few were likely picked out of a larger file: good to learn from, but no fair sample.
        benign[:] = False
    parts = [
        _at_most(data.attacks.values, random),
        _at_most(data.benign.values[~benign], random),
        _at_most(data.unlabelled.values[~unlabelled], random),
    ]
    kinds = np.repeat(np.arange(3), [len(part) for part in parts])
    order = random.permutation(len(kinds))
    learning = Learning(np.concatenate(parts)[order], kinds[order] == 0, kinds[order] == 1)
    held = HeldOut(data.benign.values[benign], data.unlabelled.values[unlabelled], trusted_only)
    return learning, held


def _held_blocks(rows: Rows, every: int) -> NDArray[np.bool_]:
    """Stretches of time, or of the files where flows have no times.

    Neighbouring flows are alike, so rows held out one by one would flatter the calibration.
    """
    position = np.empty(len(rows), np.intp)
    position[np.argsort(rows.times, kind="stable")] = np.arange(len(rows))
    held: NDArray[np.bool_] = position * _BLOCKS // max(len(rows), 1) % every == every - 1
    return held


def _at_most(values: Matrix, random: np.random.Generator) -> Matrix:
    return values[random.permutation(len(values))[:MAX_LEARNING_ROWS]]

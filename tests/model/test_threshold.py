"""The live threshold, on a real model's scores for real flows."""

import numpy as np
import pytest

from benchmarks.threshold import replay
from flowsieve.model.threshold import source_weights
from tests.model.real import unseen


@pytest.fixture(scope="module")
def real(ids2017):
    model, benign, attacks = unseen(ids2017)
    return model.calibration, model.score(benign), model.score(attacks)


def test_clean_traffic_leaves_it_where_it_was_calibrated(real):
    result = replay(*real, "clean")
    assert (result.peak, result.state.shift, result.state.storm) == (3.0, 0.0, False)


@pytest.mark.parametrize(
    "case",
    ["1% attacks", "5% attacks", "60% flood", "5% kept just below", "5% just below, 1% attacks"],
)
def test_attacks_cannot_raise_it_enough_to_hide(real, case):
    result = replay(*real, case)
    assert result.recall_kept >= 0.95
    assert result.state.storm == (case in ("5% attacks", "60% flood"))


def test_it_follows_benign_drift(real):
    result = replay(*real, "drift of every score")
    assert result.state.shift > 0.2
    assert result.alert_factor <= 2


def test_drift_that_it_may_not_follow_is_reported(real):
    result = replay(*real, "drift of the tail alone")
    assert (result.state.shift, result.state.at_cap) == (0.0, True)


def test_one_source_cannot_speak_for_the_network():
    sources = np.concatenate([np.arange(1, 101).repeat(4), np.full(1_600, 999)]).astype(np.uint64)
    weights = source_weights(sources)
    assert weights[:400].tolist() == [1.0] * 400
    assert weights[400:].sum() <= 0.05 * weights.sum()

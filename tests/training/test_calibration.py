import numpy as np
import pytest

from flowsieve.model.calibration import BULK_LEVELS
from flowsieve_training.calibration import fit_scale


@pytest.mark.parametrize("shape", ["normal", "exponential", "standard_cauchy"])
@pytest.mark.parametrize("score", [1, 2, 3])
def test_a_score_is_minus_log10_of_the_share_of_benign_flows_that_reach_it(shape, score):
    draw = getattr(np.random.default_rng(0), shape)
    scale = fit_scale(draw(size=100_000), 0.001, True)
    assert (scale.score(draw(size=400_000)) >= score).mean() == pytest.approx(10**-score, rel=0.25)


def test_the_scale_keeps_rising_past_the_data():
    scale = fit_scale(np.random.default_rng(0).exponential(size=5000), 0.001, True)
    assert (np.diff(scale.score(np.array([5.0, 10, 100, 1e4]))) > 1).all()
    assert scale.score(np.log([1e5]))[0] == pytest.approx(5, abs=1)


def test_tied_flows_are_not_called_rare():
    fused = np.concatenate([np.linspace(0, 1, 9500), np.full(500, 2.0)])
    scale = fit_scale(fused, 0.001, True)
    assert scale.score(np.array([2.0, 2.00001])) == pytest.approx(-np.log10(0.05), abs=0.01)
    assert fit_scale(np.zeros(100), 0.001, True).score(np.array([0.0, 5])).tolist() == [0, 5]


def test_the_bulk_is_where_unseen_benign_flows_lie():
    random = np.random.default_rng(0)
    scale = fit_scale(random.normal(size=50_000), 0.001, True)
    unseen = np.quantile(scale.score(random.normal(size=50_000)), BULK_LEVELS)
    np.testing.assert_allclose(scale.bulk, unseen, atol=0.06)

import numpy as np

from benchmarks.stock import Stock
from flowsieve.model.model import Model
from flowsieve_training.training import fit
from tests.training.sites import site, unseen


def test_the_stock_path_gives_the_served_scores():
    trained, values = fit(site()), unseen()[0][::10]
    expected = Model(trained.bundle).score(values)
    np.testing.assert_allclose(Stock(trained).score(values), expected, atol=0.01)

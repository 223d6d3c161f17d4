"""The graph computes what the trained models do, on anything that a meter can write."""

import copy
from dataclasses import replace

import numpy as np
import pytest
from sklearn.ensemble import IsolationForest

from flowsieve.flows import Schema
from flowsieve.flows.columns import RATES, WINDOWS
from flowsieve.model.model import Model
from flowsieve.model.session import Session
from flowsieve.model.triplets import DRAWS, draw_pairs
from flowsieve_training.eanet.detectors import DETECTORS, Isolation, Mahalanobis, Sample
from flowsieve_training.ensemble import Ensemble
from flowsieve_training.fusion import Term
from flowsieve_training.graph import Graph
from flowsieve_training.parity import ExportMismatch, check_parity
from flowsieve_training.preprocessing import Preprocessor, signed_log
from flowsieve_training.training import train
from flowsieve_training.trees import Tree, export_trees
from tests.training.sites import benign, sample, site, unseen


def run(graph, value, rows, width=None):
    return Session(graph.finish({"out": (value, width)})).run(rows, ["out"])[0]


def as_sample(preprocessor, values):
    views = preprocessor.views(values)
    return Sample(views.logs, views.scaled)


@pytest.mark.parametrize("name", DETECTORS)
def test_each_exported_detector_matches_its_model(name):
    values, _ = unseen()
    preprocessor = Preprocessor(sample().schema, benign(0, 1500))
    detector = DETECTORS[name](as_sample(preprocessor, benign(0, 1500)), seed=0)
    graph = Graph(values.shape[1])
    found = run(graph, detector.export(graph, preprocessor.export(graph)), values)
    expected = detector.score(as_sample(preprocessor, values))
    assert expected.std() > 0.05
    np.testing.assert_allclose(found, expected, atol=2e-3)


def test_the_distance_and_the_forest_are_scikit_learns_own():
    preprocessor = Preprocessor(sample().schema, benign(0, 1500))
    normal, flows = as_sample(preprocessor, benign(0, 1500)), as_sample(preprocessor, unseen()[0])
    distance = Mahalanobis(normal, 0)
    expected = distance._model.mahalanobis(flows.scaled)
    np.testing.assert_allclose(np.expm1(distance.score(flows)), expected, rtol=1e-3)
    forest = IsolationForest(n_estimators=Isolation._TREES, random_state=0).fit(normal.logs)
    np.testing.assert_allclose(
        2 ** Isolation(normal, 0).score(flows), -forest.score_samples(flows.logs)
    )


def test_every_output_matches_keras_and_scikit_learn(trained, model):
    values, _ = unseen()
    expected = trained.ensemble.predict(values)
    assert set(expected) == set(model.session.outputs)
    for name, found in zip(expected, model.session.run(values, list(expected)), strict=True):
        np.testing.assert_allclose(found, expected[name], atol=5e-3, rtol=1e-3, err_msg=name)


@pytest.mark.parametrize("preset", ["default", "as published"])
def test_the_served_triplet_score_is_the_literal_30_draw_mean(trainings, preset):
    bundle, ensemble = trainings[preset].bundle, trainings[preset].ensemble
    flows = unseen()[0][::10]

    def f(*triplet):
        views = (ensemble.preprocessor.views(np.broadcast_to(one, flows.shape)) for one in triplet)
        return np.asarray(ensemble.triplet.network(list(map(ensemble.triplet_input, views))))[:, 0]

    pairs = draw_pairs(len(bundle.attacks), len(bundle.references), bundle.manifest.seed)
    draws = [
        f(*bundle.attacks[a], flows) + f(flows, *bundle.references[u])
        for a, u in zip(*pairs, strict=True)
    ]
    assert len(draws) == DRAWS == 30
    assert np.ptp(np.mean(draws, axis=0)) > 4
    np.testing.assert_allclose(
        Model(bundle).members(flows).triplet, np.mean(draws, axis=0), atol=2e-3
    )


def test_a_tree_splits_at_exactly_the_same_value():
    values = np.float32([-3e10, -1, 0, 1e-3, 0.5, 28960, 1e12])
    values = np.concatenate([np.nextafter(values, -np.inf), values, np.nextafter(values, np.inf)])
    logs, links = signed_log(values), (np.array([1, 0, 0]), np.array([2, 0, 0]))
    trees = [
        Tree(np.zeros(3, int), np.full(3, float(cut)), *links, np.array([0.0, 0, 1]))
        for cut in logs
    ]
    graph = Graph(1)
    found = run(graph, export_trees(graph, "features", trees), values[:, None])
    assert found.tolist() == (logs[:, None] > logs).sum(axis=1).tolist()


def test_training_fails_when_the_graph_disagrees(monkeypatch):
    export = Ensemble.export

    def skewed(self):
        return export(replace(self, fusion={**self.fusion, "eanet": Term(1.1)}))

    monkeypatch.setattr(Ensemble, "export", skewed)
    with pytest.raises(ExportMismatch, match=r"fused.*no model was written"):
        train(site(labels=0, hidden=0, unlabelled=200))


def test_parity_notices_one_wrong_detector(trainings):
    trained = trainings["default"]
    first_level = copy.deepcopy(trained.ensemble.first_level)
    first_level.weights[3] *= 0.9
    with pytest.raises(ExportMismatch):
        changed = replace(trained.ensemble, first_level=first_level)
        check_parity(changed, Session(trained.bundle.graph), unseen()[0])


def test_a_score_does_not_depend_on_its_batch(model):
    values, _ = unseen()
    singly = np.concatenate([model.score(row[None]) for row in values])
    np.testing.assert_allclose(model.score(values), singly, atol=1e-4)


@pytest.mark.parametrize(
    ("columns", "alike"), [(WINDOWS, [-1, 0]), (RATES, [np.nan, np.inf, -np.inf])]
)
def test_spellings_of_an_absent_value_score_alike(model, columns, alike):
    values = unseen()[0][::20].copy()
    scores = []
    for value in alike:
        values[:, [model.schema.features.index(name) for name in columns]] = value
        scores.append(model.score(values))
    assert all((one == scores[0]).all() for one in scores)


@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf, 3e38, -3e10, 1e-45])
def test_outputs_are_finite_for_any_value(model, value):
    width = len(model.schema.features)
    values = np.where(np.tri(width, dtype=bool), np.float32(value), benign(0, 1))
    assert all(np.isfinite(one).all() for one in model.session.run(values, model.session.outputs))


def test_categories_are_one_hot_and_an_unknown_one_is_all_zeros():
    schema = Schema("table", ("a", "b", "proto"), {"proto": ("tcp", "udp", "never seen")})
    preprocessor = Preprocessor(schema, np.float32([[0, 5, 0], [1, 5, 1]] * 50))
    values = np.float32([[0, 5, 0], [0, 5, 1], [0, 5, 2], [0, 5, -1]])
    graph = Graph(3)
    encoded = run(graph, preprocessor.export(graph).encoded, values, preprocessor.encoded_width)
    np.testing.assert_allclose(encoded, preprocessor.views(values).encoded, atol=1e-5)
    assert encoded[:, -1].round(4).tolist() == [0, 1, 0, 0]
    assert (encoded[2] == encoded[3]).all() and (encoded[0] != encoded[3]).any()

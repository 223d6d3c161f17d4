"""The scorer's threshold state and drift, on a real model and real flows."""

import numpy as np
import pytest

from flowsieve.model.scorer import Scorer
from flowsieve.model.threshold import CAP
from flowsieve.store.sqlite import SqliteStore
from tests.model.real import unseen, values_of
from tests.support import shared


@pytest.fixture(scope="module")
def real(ids2017):
    model, benign, _ = unseen(ids2017)
    return model, benign, model.score(benign)


def observe(scorer, values, scores, sources=0):
    scorer.observe(values, scores, np.broadcast_to(np.uint64(sources), len(scores)))


def test_no_traffic_takes_it_past_the_cap(real, tmp_path):
    model, values, benign = real
    scorer, store = Scorer(model), SqliteStore(tmp_path / "store.sqlite")
    for _ in range(40):
        creeping = np.minimum(benign + 3, scorer.threshold - 0.01)
        creeping[::100] = 9
        observe(scorer, values, creeping)
        scorer.publish(store, 0)
    assert (scorer.threshold, scorer.state.at_cap) == (3 + CAP, True)


def test_its_state_is_shared_outlives_the_process_and_belongs_to_one_model(
    real, demo_model, tmp_path
):
    model, values, benign = real
    replicas, store = [Scorer(model), Scorer(model)], SqliteStore(tmp_path / "store.sqlite")
    for scorer in replicas * 2:
        observe(scorer, values, benign + 0.5)
        scorer.publish(store, 0)
    restarted, other = Scorer(model), Scorer(demo_model)
    for scorer in (*replicas, restarted, other):
        scorer.follow(SqliteStore(tmp_path / "store.sqlite"))
    assert replicas[0].threshold == replicas[1].threshold == restarted.threshold > 3.1
    assert other.threshold == 3.0


def test_drift_names_the_features_that_moved_and_advises_retraining(real, caplog):
    model, values, benign = real
    scorer = Scorer(model)
    observe(scorer, values, benign)
    assert scorer.drifted == []
    slower = values.copy()
    slower[:, model.schema.features.index("flow_iat_min")] += 5_000
    for _ in range(3):
        observe(scorer, slower, benign)
    assert scorer.drifted == ["flow_iat_min"]
    (line,) = caplog.messages
    assert "flow_iat_min" in line
    assert "flowsieve train" in line


def test_another_day_is_not_drift_but_another_network_is(real):
    model = real[0]
    for file, drifts in (
        ("ids2017/friday-benign-contiguous", False),
        ("ids2018/ddos-attack-loic-udp", True),
    ):
        scorer, values = Scorer(model), values_of(shared("data", f"{file}.csv.gz"), model)
        for _ in range(2):
            observe(scorer, values, model.score(values))
        assert bool(scorer.drifted) == drifts

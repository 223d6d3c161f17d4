"""The live threshold and drift, on a real model's scores for real flows."""

import numpy as np
import polars as pl
import pytest

from benchmarks.threshold import replay
from flowsieve.flows import Flows
from flowsieve.flows.files import read_flows
from flowsieve.pipeline.detector import Detector
from flowsieve.scoring.bundle import Bundle
from flowsieve.scoring.model import Model
from flowsieve.scoring.threshold import CAP, source_weights
from flowsieve.store.sqlite import SqliteStore
from tests.support import shared


def values_of(path, model):
    return Flows.concat(list(read_flows(path, model.schema))).values


@pytest.fixture(scope="module")
def real(ids2017):
    model = Model(Bundle.load(ids2017 / "model"))
    values = values_of(ids2017 / "test.csv", model)
    is_benign = (pl.read_csv(ids2017 / "truth.csv")["Label"] == "BENIGN").to_numpy()
    return model, values[is_benign], model.score(values[is_benign]), model.score(values[~is_benign])


def play(real, case):
    model, _, benign, attacks = real
    return replay(model.calibration, benign, attacks, case)


def observe(detector, values, scores, sources=0):
    detector.observe(values, scores, np.broadcast_to(np.uint64(sources), len(scores)))


def test_clean_traffic_leaves_it_where_it_was_calibrated(real):
    result = play(real, "clean")
    assert (result.peak, result.state.shift, result.state.storm) == (3.0, 0.0, False)


@pytest.mark.parametrize(
    "case",
    ["1% attacks", "5% attacks", "60% flood", "5% kept just below", "5% just below, 1% attacks"],
)
def test_attacks_cannot_raise_it_enough_to_hide(real, case):
    result = play(real, case)
    assert result.recall_kept >= 0.95
    assert result.state.storm == (case in ("5% attacks", "60% flood"))


def test_it_follows_benign_drift(real):
    result = play(real, "drift of every score")
    assert result.state.shift > 0.2
    assert result.alert_factor <= 2 or result.state.at_cap


def test_drift_that_it_may_not_follow_is_reported(real):
    result = play(real, "drift of the tail alone")
    assert (result.state.shift, result.state.at_cap) == (0.0, True)


def test_no_traffic_takes_it_past_the_cap(real, tmp_path):
    model, values, benign, _ = real
    detector, store = Detector(model), SqliteStore(tmp_path / "store.sqlite")
    for _ in range(40):
        creeping = np.minimum(benign + 3, detector.threshold - 0.01)
        creeping[::100] = 9
        observe(detector, values, creeping)
        detector.publish(store, 0)
    assert (detector.threshold, detector.state.at_cap) == (3 + CAP, True)


def test_one_source_cannot_speak_for_the_network():
    sources = np.concatenate([np.arange(1, 101).repeat(4), np.full(1_600, 999)]).astype(np.uint64)
    weights = source_weights(sources)
    assert weights[:400].tolist() == [1.0] * 400
    assert weights[400:].sum() <= 0.05 * weights.sum()


def test_its_state_is_shared_outlives_the_process_and_belongs_to_one_model(
    real, demo_model, tmp_path
):
    model, values, benign, _ = real
    replicas, store = [Detector(model), Detector(model)], SqliteStore(tmp_path / "store.sqlite")
    for detector in replicas * 2:
        observe(detector, values, benign + 0.5)
        detector.publish(store, 0)
    restarted, other = Detector(model), Detector(demo_model)
    for detector in (*replicas, restarted, other):
        detector.follow(SqliteStore(tmp_path / "store.sqlite"))
    assert replicas[0].threshold == replicas[1].threshold == restarted.threshold > 3.1
    assert other.threshold == 3.0


def test_drift_names_the_features_that_moved_and_advises_retraining(real, caplog):
    model, values, benign, _ = real
    detector = Detector(model)
    observe(detector, values, benign)
    assert detector.drifted == []
    slower = values.copy()
    slower[:, model.schema.features.index("flow_iat_min")] += 5_000
    for _ in range(3):
        observe(detector, slower, benign)
    assert detector.drifted == ["flow_iat_min"]
    (line,) = caplog.messages
    assert "flow_iat_min" in line
    assert "flowsieve train" in line


def test_another_day_is_not_drift_but_another_network_is(real):
    model = real[0]
    for file, drifts in (
        ("ids2017/friday-benign-contiguous", False),
        ("ids2018/ddos-attack-loic-udp", True),
    ):
        detector, values = Detector(model), values_of(shared("data", f"{file}.csv.gz"), model)
        for _ in range(2):
            observe(detector, values, model.score(values))
        assert bool(detector.drifted) == drifts

"""The bundled sample and model tell the story that the demo relies on."""

from ipaddress import ip_address

import numpy as np
import pytest

from flowsieve.demo import FLOWS, MODEL
from flowsieve.flows import Flows
from flowsieve.model.bundle import Bundle
from flowsieve.model.model import Model
from flowsieve.sources.formats.files import read_flows

TAUGHT = ["Port scan", "SSH brute force", "SYN flood"]
UNTAUGHT = "Beacon"


@pytest.fixture(scope="module")
def model():
    return Model(Bundle.load(MODEL))


@pytest.fixture(scope="module")
def flows(model):
    return Flows.concat(list(read_flows(FLOWS, model.schema, labels=True)))


@pytest.fixture(scope="module")
def labels(flows):
    return flows.labels.to_numpy()


@pytest.fixture(scope="module")
def flagged(model, flows):
    return model.score(flows.values) >= model.calibration.threshold


def test_every_flow_is_accepted_alone_as_the_python_meters(model, flows):
    assert model.schema.meter == model.schema.meter_test.identify(flows.values) == "python"
    assert not flows.errors
    for row in flows.values:
        model.schema.check_meter(row[None])


def test_the_sample_is_in_time_order_and_names_no_public_address(flows):
    endpoints = flows.endpoints()
    assert endpoints["time"].null_count() == 0
    assert endpoints["time"].is_sorted()
    addresses = {*endpoints["src_ip"], *endpoints["dst_ip"]}
    assert not [address for address in addresses if ip_address(address).is_global]


def test_the_model_was_taught_every_attack_but_one(model, labels):
    assert set(model.bundle.manifest.attack_names) == {*TAUGHT}
    assert set(labels) == {"benign", *TAUGHT, UNTAUGHT}


@pytest.mark.parametrize("attack", TAUGHT)
def test_taught_attacks_are_flagged(flagged, labels, attack):
    assert flagged[labels == attack].mean() >= 0.9


def test_ordinary_flows_are_rarely_flagged(flagged, labels):
    assert flagged[labels == "benign"].mean() <= 0.005


def test_the_untaught_attack_is_mostly_missed(flagged, labels):
    assert 0.05 <= flagged[labels == UNTAUGHT].mean() <= 0.4


def test_both_kinds_of_attack_alert_early_in_the_replay(flagged, labels):
    assert (flagged & np.isin(labels, TAUGHT))[:150].any()
    assert (flagged & (labels == UNTAUGHT))[:600].any()

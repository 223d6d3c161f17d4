from collections import Counter

import numpy as np
import polars as pl
import pytest

from benchmarks.first_labels import verdict_on
from flowsieve import demo
from flowsieve.feedback.bank import Bank
from flowsieve.feedback.review import FLOWS_IN_ITEM, MAX_ITEMS, REASONS, review
from flowsieve.flows import Flows
from flowsieve.sources.formats.files import read_flows
from tests.server.calls import score


@pytest.fixture(scope="module")
def sample(demo_model):
    return Flows.concat(list(read_flows(demo.FLOWS, demo_model.schema, labels=True)))


def kinds(sample, item):
    return Counter(sample.labels.gather(item.rows))


def rows_of(sample, label):
    return np.flatnonzero(sample.labels == label)


def test_items_are_few_distinct_pure_and_repeatable(demo_model, sample):
    items = review(Bank(demo_model), sample)
    rows = np.concatenate([item.rows for item in items])
    assert len(items) == MAX_ITEMS and len(set(rows)) == len(rows)
    assert all(len(item.rows) == min(item.count, FLOWS_IN_ITEM) for item in items)
    assert len({item.reason for item in items}) >= 4
    assert sum(max(kinds(sample, item).values()) for item in items) >= 0.97 * len(rows)
    again = review(Bank(demo_model), sample, 10)
    assert [item.rows.tolist() for item in again] == [item.rows.tolist() for item in items[:10]]


@pytest.mark.parametrize("addresses", [True, False])
def test_the_untaught_attack_comes_early(demo_model, sample, addresses):
    items = review(Bank(demo_model), sample if addresses else Flows(sample.values), 10)
    assert any(set(kinds(sample, item)) == {"Beacon"} for item in items)


@pytest.mark.parametrize("answer", ["BENIGN", "Odd"])
def test_an_answered_item_does_not_come_back(demo_model, sample, answer):
    first = review(Bank(demo_model), sample, 12)
    verdicts = [verdict_on(sample.take(one.rows), demo_model.schema, answer) for one in first]
    later = np.concatenate([one.rows for one in review(Bank(demo_model, verdicts), sample)])
    assert not set(later) & set(np.concatenate([one.rows for one in first]))
    # Twenty of the beacon's flows were judged, and they stand for the rest.
    assert any(one.count > 100 and "Beacon" in kinds(sample, one) for one in first)
    assert not set(later) & set(rows_of(sample, "Beacon"))


def test_a_confirmed_attack_brings_up_what_else_its_hosts_did(demo_model, sample):
    attack = sample.take(rows_of(sample, "Beacon"))
    quiet = sample.take(rows_of(sample, "benign")[:1])
    quiet.identity |= {name: attack.text(name).head(1) for name in ("src_ip", "dst_ip")}
    quiet.identity["dst_port"] = ["21"]
    bank = Bank(demo_model, [verdict_on(attack, demo_model.schema, "Beacon")])
    first = review(bank, Flows.concat([quiet, sample]))[0]
    assert (first.rows.tolist(), first.reason) == ([0], REASONS["related"])


def test_a_flood_that_fills_half_the_sample_is_still_offered(demo_model, sample):
    beacon, benign = rows_of(sample, "Beacon"), rows_of(sample, "benign")
    flooded = sample.take(np.concatenate([benign, np.tile(beacon, 20)]))
    first = review(Bank(demo_model), flooded, 1)[0]
    assert set(kinds(flooded, first)) == {"Beacon"} and first.count > 1_000


@pytest.mark.parametrize("rows", [[], [5], [5, 6], [5] * 300])
def test_tiny_and_uniform_samples(demo_model, sample, rows):
    benign = sample.take(rows_of(sample, "benign")[rows])
    items = review(Bank(demo_model), benign)
    assert sum(item.count for item in items) <= len(rows)
    assert bool(items) == bool(rows)


def test_the_route_gives_flows_that_a_verdict_takes(server, demo_flows):
    empty = server.http.get("/review")
    assert empty.status_code == 409 and "flowsieve watch" in empty.json()["detail"]
    score(server, demo_flows.drop("label"))
    items = server.http.get("/review", params={"limit": 8}).json()["items"]
    assert len({item["id"] for item in items}) == 8
    beacon = demo_flows.filter(pl.col("label") == "Beacon").row(0, named=True)
    hosts = f"from {beacon['src_ip']} to {beacon['dst_ip']} on port {beacon['dst_port']}"
    item = next(item for item in items if item["title"].endswith(hosts))
    assert item["explanation"]["features"] and item["flows"][0]["src_ip"] == beacon["src_ip"]
    given = server.http.post("/verdicts", json={"verdict": "attack", "flows": item["flows"]})
    assert given.status_code == 201
    assert item["id"] not in {one["id"] for one in server.http.get("/review").json()["items"]}

"""The flow log, as a sensor and an analyst meet it."""

import polars as pl
import pytest

from tests.server.calls import score
from tests.support import Server


@pytest.fixture(scope="module")
def learning(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("learning")) as server:
        yield server


def logged(server, **query):
    return server.http.get("/flows", params=query).json()["flows"]


def test_two_layouts_that_arrive_in_turn_make_few_files(learning, demo_flows):
    table = pl.DataFrame({"src_ip": "192.0.2.1", "bytes": range(10), "packets": range(10)})
    for sent in range(1, 7):
        score(learning, demo_flows.head(10).with_columns(src_ip=pl.lit("192.0.2.1")), sensor="a")
        score(learning, table, sensor="b")
        assert len(logged(learning, address="192.0.2.1")) == 20 * sent
    assert len(list((learning.data / "flows/recent").iterdir())) <= 3


def test_the_newest_flows_are_the_newest_by_their_own_time(learning, demo_flows):
    flows = demo_flows.with_columns(dst_ip=pl.lit("192.0.2.2"))
    score(learning, flows)
    newest = [flow["timestamp"] for flow in logged(learning, address="192.0.2.2")]
    score(learning, flows.with_columns(pl.col("timestamp").str.replace("2025", "2024")))
    assert [flow["timestamp"] for flow in logged(learning, address="192.0.2.2")] == newest
    assert newest[0] == flows["timestamp"].str.to_datetime().dt.epoch("s").max()


def test_any_written_form_of_an_address_finds_it(learning, demo_flows):
    forms = ["2001:0db8:0000:0000:0000:0000:0000:0001", "2001:DB8::1", "2001:db8:0:0:0:0:0:1"]
    score(learning, demo_flows.head(3).with_columns(src_ip=pl.Series(forms)))
    for form in ("2001:db8::1", *forms):
        assert [flow["src_ip"] for flow in logged(learning, address=form)] == ["2001:db8::1"] * 3

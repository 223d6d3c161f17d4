"""Hosts are counted exactly, however their flows reach the service."""

import time

import polars as pl
import pytest

from benchmarks.large_site import ATTACKERS, Site
from flowsieve import demo, hunt, read
from flowsieve.history import stream
from flowsieve.server import intake
from flowsieve.server.activity import MAX_SENSORS
from tests.server.calls import incidents, labelled, score
from tests.server.driven import Driven
from tests.support import Server, eventually, run


@pytest.fixture(scope="module")
def scan(demo_flows):
    return labelled(demo_flows, "Port scan").head(180).drop("label")


def summary(found):
    return [(one["kind"], one["severity"], one["flows"] + one["related"]) for one in found]


def test_a_scan_split_over_replicas_pages_with_all_its_flows_and_a_sample(
    scan, redis_server, tmp_path
):
    with (
        Server(tmp_path / "a", "--redis", redis_server.url) as first,
        Server(tmp_path / "b", "--redis", redis_server.url) as second,
    ):
        for number, batch in enumerate(scan.iter_slices(10)):
            score((first, second)[number % 2], batch)
        incidents(second)
        (incident,) = incidents(first)
        assert summary([incident]) == [("scan", "high", 180)]
        assert incident["findings"]["port_sweep"]["count"] == 180
        sample = second.http.get(f"/incidents/{incident['id']}").json()["sample"]
        assert len({one["flow"]["dst_port"] for one in sample} & {*scan["dst_port"]}) == 12

        notice = eventually(lambda: first.http.get("/flows").json()["notice"])
        assert "only part of the flows" in notice
        assert first.http.get("/flows/sample").headers["X-Flowsieve-Notice"] == notice
        eventually(lambda: second.http.get("/status").json()["notices"] == [notice])


def test_replicas_that_share_a_folder_see_every_flow_and_give_no_notice(
    scan, redis_server, tmp_path
):
    with (
        Server(tmp_path, "--redis", redis_server.url) as first,
        Server(tmp_path, "--redis", redis_server.url) as second,
    ):
        score(first, scan[:100])
        score(second, scan[100:])
        eventually(lambda: first.http.get("/status").json()["sensors"][:1])
        found = eventually(
            lambda: len((r := first.http.get("/flows").json())["flows"]) == 180 and r
        )
        assert found["notice"] is None


def test_among_50000_hosts_every_guesser_and_scanner_pages_and_nobody_else():
    site = Site(seed=1, flows_a_second=200)
    assert site.judge(hunt(site.between(0, 900))) == (ATTACKERS, ATTACKERS, [])


def test_sensors_at_different_sites_see_different_hosts(server, scan, tmp_path):
    score(server, scan[:60], site="north")
    scan[60:120].write_csv(path := tmp_path / "south.csv")
    assert run("send", path, "--to", server.url, "--site", "south").returncode == 0
    found = incidents(server)
    assert sorted((one["site"], one["severity"]) for one in found) == [
        ("north", "medium"),
        ("south", "medium"),
    ]
    assert len(server.http.get("/flows", params={"site": "south"}).json()["flows"]) == 60
    server.http.post("/suppressions", json={"source": scan["src_ip"][0], "site": "north"})
    for site in ("north", "south"):
        score(server, scan[120:130], site=site)
    assert sorted((one["site"], one["flows"]) for one in incidents(server)) == [
        ("north", 60),
        ("south", 70),
    ]
    assert server.http.post("/score?site=a b", json=[]).status_code == 400


def test_hunt_keeps_the_sites_of_a_frame_apart(scan):
    flows = read(scan)
    assert len(hunt(flows)) == 1
    assert hunt(flows.with_columns(site=pl.int_range(pl.len()) % 2)) == []


def test_sensors_past_the_bound_on_names_keep_their_own_batch_ids(tmp_path, scan):
    node = Driven(tmp_path)
    for number in range(MAX_SENSORS + 2):
        node.score(scan[number].write_csv(), f"sensor-{number}", "batch-1")
    node.settle()
    assert sum(one.size for one in node.engine.incidents.search()[0]) == MAX_SENSORS + 2


def test_an_incident_is_found_by_any_form_of_its_address(server, scan):
    score(server, scan.with_columns(src_ip=pl.lit("2001:0DB8:0:0:0:0:0:0001")))
    for form in ("2001:db8::1", "2001:DB8:0::1"):
        assert [one["src_ip"] for one in incidents(server, q=form)] == ["2001:db8::1"]


def test_home_networks_make_a_popular_servers_clients_the_sites_own(demo_flows, tmp_path):
    web = labelled(demo_flows, "benign").filter(
        pl.col("dst_port") == 443, pl.col("tot_bwd_pkts") > 4
    )
    number = pl.int_range(pl.len())
    flows = web.sample(4_400, with_replacement=True, seed=0).with_columns(
        src_ip=pl.format("100.64.{}.{}", number // 250, number % 250),
        dst_ip=pl.format(
            "203.0.113.{}", pl.when(number < 1_100).then(0).otherwise(number % 200 + 1)
        ),
    )
    flows.write_csv(path := tmp_path / "flows.csv")
    assert "Flood from" in run("hunt", path).stdout
    assert "Incidents: 0." in run("hunt", path, "--home-net", "100.64.0.0/10").stdout
    assert "--home-net takes" in run("hunt", path, "--home-net", "100.64.0.1/10").stderr
    with Server(tmp_path, env={"FLOWSIEVE_HOME_NET": "192.0.2.0/24, 100.64.0.0/10"}) as server:
        score(server, flows)
        assert incidents(server) == []


def test_totals_wait_for_the_detections_and_are_counted_when_there_is_no_room(
    tmp_path, scan, monkeypatch
):
    monkeypatch.setattr(stream, "MAX_BYTES", 1)
    monkeypatch.setattr(intake, "MAX_WAITING_ROWS", 1)
    node = Driven(tmp_path)
    for batch in scan.iter_slices(60):
        node.score(batch.write_csv())
        node.intake.record()
        node.jobs.attempt("send", lambda: node.intake.send(time.time()))
    assert node.intake.dropped["flows"] == 60
    node.detect()
    node.settle()
    assert sum(one.size for one in node.engine.incidents.search()[0]) == 120


def test_a_new_leader_that_lacks_older_totals_counts_on_and_says_so(
    tmp_path, scan, redis_server, monkeypatch
):
    monkeypatch.setattr(stream, "_KEPT_SECONDS", -1)
    first, second = (Driven(tmp_path / name, redis=redis_server.url) for name in "ab")
    for node, batches in ((first, (scan[:20], scan[20:50])), (second, (scan[50:70],))):
        for batch in batches:
            node.score(batch.write_csv())
            node.settle()
        node.publish()
        node.leader.leave(time.time())
    assert second.flows_in_incidents() == 70
    assert any("history lacks" in notice for notice in second.overview.notices)
    assert not any("history lacks" in notice for notice in first.overview.notices)


def test_a_killed_service_counts_on_from_where_it_was(tmp_path, scan):
    with Server(tmp_path) as server:
        score(server, scan[:90])
        assert incidents(server) == []
        server.kill()
        score(server.start(), scan[90:])
        assert summary(incidents(server)) == [("scan", "high", 180)]


def test_hunt_says_what_it_left_out_and_what_it_could_not_check(tmp_path, scan):
    scan.drop("src_ip").write_csv(path := tmp_path / "flows.csv")
    path.write_text(path.read_text() + "1,2,3\n")
    done = run("hunt", path, "--model", demo.MODEL)
    assert done.returncode == 0 and "Flows: 180." in done.stdout
    assert "Left out 1 of the rows" in done.stderr and "no addresses, 180 flows" in done.stderr
    assert run("hunt", path, "--out", path).returncode == 1


def test_an_emptied_store_pages_for_new_flows_and_not_again_for_old_ones(
    tmp_path, scan, redis_server
):
    node = Driven(tmp_path, redis=redis_server.url, model=[])
    node.score(scan.write_csv())
    node.settle()
    redis_server.client.flushall()
    # A round comes before the lease's next renewal.
    node.leader.step(time.time(), hurry=True)
    node.detect()
    assert node.engine.incidents.search()[0] == []
    node.score(scan.with_columns(src_ip=pl.lit("10.1.1.1")).write_csv())
    node.settle()
    assert [one.sources.only for one in node.engine.incidents.search()[0]] == ["10.1.1.1"]


def test_a_segment_with_damaged_pages_costs_only_its_own_flows(tmp_path, scan):
    node = Driven(tmp_path, model=[])
    node.score(scan[:50].write_csv())
    node.settle()
    node.engine.history.recent.write()
    with node.engine.history.recent.segments[0].path.open("r+b") as file:
        file.write(b"PAR1" + b"\xff" * 1_500)
    node.score(scan[50:].write_csv())
    node.settle()
    assert [one.size for one in node.engine.incidents.search()[0]] == [130]


def test_the_stream_is_trimmed_however_many_entries_a_round_reads(tmp_path, scan, monkeypatch):
    monkeypatch.setattr(stream, "_KEPT_SECONDS", -9)
    node = Driven(tmp_path, model=[])
    for flow in scan[:70].iter_slices(1):
        node.score(flow.write_csv())
        node.flush()
    node.detect()
    assert node.engine.store.count("totals") == 1

from datetime import UTC, datetime, timedelta

import polars as pl

from tests.server.calls import flagged, incidents, labelled, score


def test_each_attack_is_one_incident_and_a_resent_batch_counts_once(replicas, demo_flows):
    sent = [score(one, demo_flows, {"Idempotency-Key": "b1"}) for one in (*replicas, replicas[0])]
    incidents(replicas[1])
    listed = incidents(replicas[0])
    assert sum(one["flows"] for one in listed) == sum(sent[0]["is_anomaly"])
    scan, flood = labelled(demo_flows, "Port scan"), labelled(demo_flows, "SYN flood")
    (scanning,) = [one for one in listed if one["src_ip"] == scan["src_ip"][0]]
    (flooding,) = [one for one in listed if one["dst_ip"] == flood["dst_ip"][0]]
    assert (scanning["severity"], scanning["dst_port"]) == ("high", None)
    assert scanning["first_seen"] == scan["timestamp"][0].replace(" ", "T") + "Z"
    assert (flooding["src_ip"], flooding["flows"]) == (None, flagged(replicas[0], flood))


def test_resending_a_batch_is_no_evidence_and_is_logged_once(server, demo_flows):
    guessing = labelled(demo_flows, "SSH brute force")
    for _ in range(30):
        score(server, guessing.head(2), {"Idempotency-Key": "again"})
    score(server, guessing.tail(1))
    assert [(one["flows"], one["severity"]) for one in incidents(server)] == [(3, "low")]
    assert len(server.http.get("/flows").json()["flows"]) == 3


def test_states_filters_and_pages(server, demo_flows):
    score(server, demo_flows)
    everything = incidents(server)
    first = server.http.get("/incidents", params={"limit": 2}).json()
    rest = incidents(server, offset=first["next_offset"])
    assert (first["incidents"] + rest, first["total"]) == (everything, len(everything))

    scan = labelled(demo_flows, "Port scan")
    (found,) = incidents(server, q=scan["src_ip"][0])
    for state, ids in (("acknowledged", 1), ("closed", 2)):
        server.http.patch(f"/incidents/{found['id']}", json={"state": state}).raise_for_status()
        assert [one["id"] for one in incidents(server, state=state)] == [found["id"]]
        score(server, scan)
        assert len(incidents(server, q=scan["src_ip"][0])) == ids

    detail = server.http.get(f"/incidents/{found['id']}").json()
    assert detail["flows"] == 2 * found["flows"]
    assert len(detail["sample"]) == 12
    assert detail["sample"][0]["score"] == detail["top_score"]
    assert detail["sample"][0]["explanation"]["features"]


def test_a_suppression_applies_at_once_counts_its_hits_and_expires(server, demo_flows):
    guessing = labelled(demo_flows, "SSH brute force")
    network = guessing["src_ip"][0].rsplit(".", 1)[0] + ".0/24"
    past = (datetime.now(UTC) - timedelta(seconds=1)).isoformat()
    rules = [
        {"port": 22, "expires_at": past},
        {"source": network, "port": 80},
        {"source": network, "port": 22},
    ]
    ids = [server.http.post("/suppressions", json=rule).json()["id"] for rule in rules]
    count = flagged(server, guessing)
    assert count > 0
    assert incidents(server) == []
    hits = {
        one["id"]: one["hits"] for one in server.http.get("/suppressions").json()["suppressions"]
    }
    assert [hits[rule] for rule in ids] == [0, 0, count]
    server.http.delete(f"/suppressions/{ids[2]}").raise_for_status()
    score(server, guessing)
    assert [one["flows"] for one in incidents(server)] == [count]
    for bad in ({}, {"source": "10.0.0.0/99"}, {"port": 22, "src": "10.0.0.1"}):
        assert server.http.post("/suppressions", json=bad).status_code == 422


def test_text_from_flows_stays_text_in_csv_and_logs(server, demo_flows):
    forged = "=cmd()\n2030-01-01 ERROR forged"
    scan = labelled(demo_flows, "Port scan").with_columns(src_ip=pl.lit(forged))
    server.http.post("/score", json=scan.to_dicts()).raise_for_status()
    exported = pl.read_csv(server.http.get("/incidents.csv").content)
    assert exported["src_ip"].to_list() == [f"'{forged}"]
    assert "=cmd()\\n2030" in server.log.read_text()


def test_the_flow_log_is_searched_by_address_and_time(server, demo_flows):
    score(server, demo_flows, sensor="edge-1")
    address, since = "10.20.1.27", "2025-03-04 10:05:00"
    either_end = (pl.col("src_ip") == address) | (pl.col("dst_ip") == address)
    expected = demo_flows.filter(either_end, pl.col("timestamp") >= since)
    query = {"address": address, "since": since.replace(" ", "T") + "Z", "limit": 5_000}
    found = server.http.get("/flows", params=query).json()["flows"]
    assert sorted(flow["src_port"] for flow in found) == sorted(expected["src_port"])
    assert {flow["flowsieve_is_anomaly"] for flow in found} == {True, False}
    assert {flow["flowsieve_sensor"] for flow in found} == {"edge-1"}

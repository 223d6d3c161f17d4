import json

import numpy as np
import polars as pl
import pytest

from flowsieve import demo
from tests.server.calls import flagged, incidents, labelled, score, verdict, verdict_ids
from tests.support import Server, eventually, run


def test_a_verdict_teaches_the_other_replica_and_undo_is_exact(replicas, beacon, demo_flows):
    first, second = replicas
    before = score(second, demo_flows)["scores"]
    ordinary = labelled(demo_flows, "benign")
    false_alerts = flagged(second, ordinary)
    assert flagged(second, beacon) < 0.5 * len(beacon)

    given = verdict(first, "attack", beacon.head(5), "Beacon <b>")
    assert given.status_code == 201
    eventually(lambda: flagged(second, beacon) > 0.95 * len(beacon))
    assert flagged(second, ordinary) <= false_alerts + 2
    assert score(second, beacon.tail(1), explain="true")["details"][0]["match"] == "Beacon <b>"
    named = [one for one in incidents(second) if one["name"] == "Beacon <b>"]
    assert [one["severity"] for one in named] == ["high"]

    assert second.http.delete(f"/verdicts/{given.json()['id']}").status_code == 204
    assert score(second, demo_flows)["scores"] == before
    eventually(lambda: score(first, demo_flows)["scores"] == before)
    assert first.http.delete(f"/verdicts/{given.json()['id']}").status_code == 404


def test_a_verdict_on_an_incident_is_previewed_and_recorded(server, beacon):
    score(server, beacon)
    incident = incidents(server)[0]
    body = {"verdict": "attack", "name": "Beacon", "incident": incident["id"], "author": "on-call"}
    preview = server.http.post("/verdicts/preview", json=body).json()
    assert preview["ordinary_share"] <= 0.001
    assert verdict_ids(server) == []
    given = server.http.post("/verdicts", json=body).json()
    assert (given["author"], given["effect"]) == ("on-call", preview)
    assert flagged(server, beacon) > 0.95 * len(beacon)
    detail = server.http.get(f"/incidents/{incident['id']}").json()
    assert [one["id"] for one in detail["verdicts"]] == [given["id"]]


def test_only_an_attack_verdict_takes_its_incidents_name(server, beacon):
    verdict(server, "attack", beacon.head(5), "Beacon")
    score(server, beacon)
    (incident,) = (one for one in incidents(server) if one["name"] == "Beacon")
    for kind, name in (("attack", "Beacon"), ("benign", "Benign")):
        body = {"verdict": kind, "incident": incident["id"]}
        assert server.http.post("/verdicts", json=body).json()["name"] == name


def test_an_ordinary_dns_flow_confirmed_as_an_attack_causes_no_storm(server, demo_flows):
    ordinary = labelled(demo_flows, "benign")
    lookups, others = ordinary.filter(pl.col("dst_port") == 53).head(20), ordinary.tail(-200)
    assert others.join(lookups, on=["src_ip", "src_port", "timestamp"]).is_empty()
    before = flagged(server, others)
    given = verdict(server, "attack", lookups).json()
    assert "look like normal traffic" in given["effect"]["note"]
    assert flagged(server, others) <= before + 3
    assert verdict_ids(server) == [given["id"]]


def test_a_benign_verdict_quiets_its_like_and_hides_no_known_attack(server, beacon, demo_flows):
    noisy = beacon.filter(pl.Series(score(server, beacon)["is_anomaly"]))
    attacks = demo_flows.filter(~pl.col("label").is_in(["benign", "Beacon"]))
    caught = flagged(server, attacks)
    verdict(server, "benign", noisy.head(3))
    assert flagged(server, noisy) < 0.5 * len(noisy)
    assert flagged(server, attacks) == caught

    scan = labelled(demo_flows, "Port scan")
    verdict(server, "attack", scan.head(3))
    assert (
        "too like a known attack"
        in verdict(server, "benign", scan.head(1)).json()["effect"]["note"]
    )
    assert flagged(server, scan.head(3)) == 3


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"verdict": "maybe"}, "maybe"),
        ({"flows": []}, "needs"),
        ({"flows": [{"flow_duration": 1}]}, "lack"),
        ({"name": "x" * 201}, "200"),
        ({"flows": None, "incident": "absent"}, "No incident"),
    ],
)
def test_an_unusable_verdict_is_refused(shared_server, beacon, change, cause):
    body = {"verdict": "attack", "flows": beacon.head(1).to_dicts()} | change
    response = shared_server.http.post("/verdicts", json=body)
    assert response.is_client_error
    assert cause in response.json()["detail"]
    assert verdict_ids(shared_server) == []


def test_one_bad_flow_refuses_the_verdict_but_a_meters_nan_does_not(server, beacon):
    flow = beacon.row(0, named=True)
    for change, status in (({"idle_max": "x"}, 400), ({"flow_byts_s": float("nan")}, 201)):
        body = json.dumps({"verdict": "attack", "flows": [flow, flow | change]})
        response = server.http.post("/verdicts", content=body)
        assert response.status_code == status
        assert status == 201 or response.json()["detail"].startswith("Flow 2 of")
    assert len(server.http.get("/verdicts/export").json()["verdicts"]) == 1


def test_the_commands_add_export_import_and_undo(server, beacon, tmp_path):
    beacon.head(5).write_csv(five := tmp_path / "five.csv")
    beacon.write_csv(whole := tmp_path / "beacon.csv")
    to, file = ("--to", f"{server.url}/score"), tmp_path / "verdicts.json"
    assert "Stored as" in run("verdicts", "add", "attack", five, "--name", "B\x1b[2J", *to).stdout
    assert "B\\x1b[2J" in run("verdicts", "list", *to).stdout
    taught = score(server, beacon)["scores"]
    assert run("verdicts", "export", file, *to).returncode == 0
    offline = run("score", whole, "--model", demo.MODEL, "--verdicts", file).stdout
    np.testing.assert_allclose(pl.read_csv(offline.encode())["score"], taught, atol=1e-6)

    with Server(tmp_path / "other", "--model", demo.MODEL) as other:
        for expected in ("Imported 1 ", "Imported 0 "):
            assert expected in run("verdicts", "import", file, "--to", other.url).stdout
        assert score(other, beacon)["scores"] == taught
    assert run("verdicts", "undo", verdict_ids(server)[0], *to).returncode == 0
    assert verdict_ids(server) == []

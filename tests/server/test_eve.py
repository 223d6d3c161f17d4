import json
import re
import resource
from xml.etree import ElementTree

import polars as pl
import pytest

from flowsieve import demo
from flowsieve.detections.rule import Finding
from flowsieve.incidents.grouping import Change
from flowsieve.incidents.incident import Endpoints, Incident, Parties
from flowsieve.server.eve import EveWriter, community_id, eve_event
from tests.server.driven import Driven
from tests.support import ROOT, Server, eventually, run

# A test vector of the Community ID specification.
ENDS = {
    "src_ip": "128.232.110.120",
    "dst_ip": "66.35.250.204",
    "src_port": 34855,
    "dst_port": 80,
    "protocol": 6,
}
COMMUNITY_ID = "1:LQU9qZlK+B5F3KDmev6m5PMibrg="
SWEEP = {"port_sweep": Finding("128.232.110.120", 400, 3, "It tried 400 ports.")}


def change(name=None, flows=1, findings=None, **ends):
    incident = Incident(
        id="0123456789abcdef",
        scope="service",
        name=name,
        flows=flows,
        related=0,
        first_seen=1_767_323_000.0,
        last_seen=1_767_323_040.5,
        top_score=7.125,
        threshold=3.0,
        close_match=False,
        sources=Parties({ENDS["src_ip"]: flows}, 1),
        targets=Parties({ENDS["dst_ip"]: flows}, 1),
        ports=Parties({"80": flows}, 1),
        findings=findings or {},
        updated_at=1_767_323_045.0,
        example=Endpoints(**ENDS | ends, time=0),
    )
    return Change(incident, None)


def events(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


@pytest.fixture
def scan(demo_flows):
    flows = demo_flows.filter(pl.col("label").str.contains("(?i)scan")).drop("label")
    assert flows.height > 100
    return flows


def test_an_event_has_only_suricatas_keys_in_suricatas_formats():
    assert eve_event(change(flows=400, findings=SWEEP), "sensor1") == {
        "timestamp": "2026-01-02T03:04:05.000000+0000",
        "event_type": "alert",
        "flow_id": 0x0123456789AB,
        "host": "sensor1",
        "src_ip": "128.232.110.120",
        "src_port": 34855,
        "dest_ip": "66.35.250.204",
        "dest_port": 80,
        "proto": "TCP",
        "community_id": COMMUNITY_ID,
        "alert": {
            "action": "allowed",
            "gid": 1,
            "signature_id": 1_900_000,
            "rev": 1,
            "signature": "Flowsieve: unusual flows",
            "category": "Potentially Bad Traffic",
            "severity": 1,
            "metadata": {
                "incident": ["0123456789abcdef"],
                "summary": ["Unusual flows from 128.232.110.120 to 66.35.250.204 on port 80"],
                "flows": ["400"],
                "score": ["7.12"],
                "evidence": ["It tried 400 ports."],
            },
        },
        "flow": {
            "start": "2026-01-02T03:03:20.000000+0000",
            "end": "2026-01-02T03:04:00.500000+0000",
        },
    }


def test_community_id_is_the_same_in_both_directions():
    back = ENDS | {"src_ip": ENDS["dst_ip"], "dst_ip": ENDS["src_ip"]}
    assert community_id(back | {"src_port": 80, "dst_port": 34855}) == COMMUNITY_ID
    assert community_id(back) != COMMUNITY_ID


@pytest.mark.parametrize(
    ("ends", "absent"),
    [
        ({"protocol": 1}, {"community_id"}),
        ({"protocol": 0}, {"community_id", "proto"}),
        ({"src_port": None}, {"community_id", "src_port"}),
        ({"src_ip": "laptop-7"}, {"community_id", "src_ip"}),
        ({"src_ip": "fe80::1%eth0", "dst_ip": "fe80::2"}, set()),
        (
            dict.fromkeys(ENDS),
            {"community_id", "proto", "src_ip", "src_port", "dest_ip", "dest_port"},
        ),
    ],
)
def test_what_the_meter_did_not_give_is_left_out(ends, absent):
    event = eve_event(change(**ends), "host")
    assert set(eve_event(change(), "host")) - set(event) == absent
    assert None not in event.values()


def test_an_attack_keeps_its_signature_id():
    ids = [eve_event(change(name), "")["alert"]["signature_id"] for name in ("Port scan", "DDoS")]
    assert ids == [1_967_678, 1_941_527]


def test_a_name_cannot_forge_an_event(tmp_path):
    name = 'x"}}\n{"event_type":"alert"}'
    EveWriter(tmp_path / "eve.json").write([change(name)])
    (event,) = events(tmp_path / "eve.json")
    assert event["alert"]["signature"] == f"Flowsieve: {name}"


@pytest.mark.parametrize("rotation", ["rename", "copytruncate"])
def test_rotation_needs_no_signal(tmp_path, rotation):
    path, old = tmp_path / "eve.json", tmp_path / "eve.json.1"
    writer = EveWriter(path)
    writer.write([change("before")])
    if rotation == "rename":
        path.rename(old)
    else:
        old.write_bytes(path.read_bytes())
        path.write_bytes(b"")
    writer.write([change("after")])
    assert [one["alert"]["signature"] for one in events(old)] == ["Flowsieve: before"]
    assert [one["alert"]["signature"] for one in events(path)] == ["Flowsieve: after"]


def test_half_a_line_from_a_full_disk_does_not_spoil_the_next_event(tmp_path):
    writer = EveWriter(tmp_path / "eve.json")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (100, limits[1]))
    try:
        with pytest.raises(OSError):
            writer.write([change("cut")])
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    writer.write([change("whole")])
    writer.write([change("next")])
    cut, *whole = (tmp_path / "eve.json").read_text().splitlines()
    assert len(cut) == 100
    signatures = [json.loads(line)["alert"]["signature"] for line in whole]
    assert signatures == ["Flowsieve: whole", "Flowsieve: next"]


def test_an_incident_is_written_when_it_opens_and_when_it_gets_worse(tmp_path, scan):
    path = tmp_path / "eve.json"
    service = Driven(tmp_path, eve=path)
    for flow in scan.head(120).iter_slices(4):
        service.score(flow.write_csv())
        service.settle()
    severities = {}
    for event in events(path):
        alert = event["alert"]
        severities.setdefault(alert["metadata"]["incident"][0], []).append(alert["severity"])
    assert all(seen == sorted(set(seen), reverse=True) for seen in severities.values())
    (worst,), _ = service.engine.incidents.search(limit=1)
    assert worst.size > 100
    assert severities[worst.id][-1] == 1


def test_events_that_cannot_be_written_are_counted_and_incidents_kept(tmp_path, scan):
    path = tmp_path / "eve.json"
    service = Driven(tmp_path, eve=path)
    path.unlink()
    path.mkdir()
    service.score(scan.write_csv())
    service.settle()
    assert service.leader.dropped_events == service.engine.incidents.search()[1] > 0


def test_serve_refuses_a_path_that_it_cannot_write(tmp_path):
    done = run("serve", "--data", tmp_path, "--eve", tmp_path / "absent/eve.json")
    assert done.returncode == 1
    assert "absent/eve.json" in done.stderr
    assert "Traceback" not in done.stderr


def test_serve_writes_events_and_logs_as_json_lines(tmp_path, scan):
    with Server(tmp_path, "--model", demo.MODEL, "--eve", "-", "--log-format", "json") as server:
        server.http.post("/score", content=scan.write_csv(), headers={"Content-Type": "text/csv"})
        incident = eventually(lambda: server.http.get("/incidents").json()["incidents"])[0]
        assert server.stop() == 0
    lines = events(server.log)
    (event,) = (one for one in lines if incident["id"] in str(one.get("alert")))
    assert (event["src_ip"], event["alert"]["severity"]) == (incident["src_ip"], 1)
    (logged,) = (one for one in lines if incident["id"] in one.get("message", ""))
    assert set(logged) == {"time", "level", "logger", "message"}
    assert logged["level"] == "warning"


@pytest.mark.parametrize(
    ("given", "level"), [(change(), 3), (change(flows=10), 7), (change(findings=SWEEP), 12)]
)
def test_the_wazuh_rules_name_fields_and_values_that_events_have(given, level):
    """Wazuh is not run. Its patterns here are also Python's."""
    alert = eve_event(given, "host")["alert"]
    matched = "86601", 3
    for rule in ElementTree.parse(ROOT / "deploy/wazuh/flowsieve_rules.xml").getroot():
        field = rule.find("field")
        value = str(alert[field.get("name").removeprefix("alert.")])
        if rule.findtext("if_sid") == matched[0] and re.search(field.text, value):
            matched = rule.get("id"), int(rule.get("level"))
    assert matched[0] != "86601"
    assert matched[1] == level

"""The settings file, names and watchlists."""

import json
import re

import pytest

from benchmarks.hunting.traffic import (
    DAY,
    HOUR,
    MONDAY,
    conn_log,
    connections,
    in_order,
    probes,
    ticks,
)
from benchmarks.replay import Replay
from flowsieve.detections import RULES, SLOW
from flowsieve.detections.checkpoint import Measures
from flowsieve.errors import FlowsieveError
from flowsieve.site_settings import SiteSettings, thresholds
from tests.detections.traffic import PROBE, flows
from tests.server.calls import incidents
from tests.support import ROOT, Server, eventually


def load(folder, text):
    (folder / "site.toml").write_text(text)
    return SiteSettings.load(folder / "site.toml")


def titles(settings, *tables):
    watch = Replay(settings)
    for table in tables:
        watch.take(table)
    watch.check()
    return sorted(one.title for one in watch.incidents() if one.severity == "high")


def beacon(source, every=45):
    return connections(ticks(MONDAY, 5 * HOUR, every), source, "203.0.113.9", 443)


def test_thresholds_change_and_detections_turn_off(tmp_path):
    scan = flows(60, volume=PROBE, dst_port=lambda n: n + 1)
    traffic = scan, flows(900), beacon("10.0.0.5", 120)
    assert titles(None, *traffic) == ["Flood from 10.9.0.1 to 10.9.0.2 on port 443"]
    tuned = """[detections]
        port_sweep = { first_day_floor = 50 }
        repeats = { enabled = false }
        beacon = { fast_seconds = 150 }"""
    assert titles(load(tmp_path, tuned), *traffic) == [
        "10.0.0.5 calls 203.0.113.9 every 2 minutes; no other host does",
        "Scan from 10.9.0.1 to 10.9.0.2 on 60+ ports",
    ]


def test_home_networks_and_the_narrowest_name(tmp_path):
    text = """home_networks = ["192.0.2.0/24"]
        names = { "192.0.2.0/24" = "lab", "192.0.2.5" = "ann's laptop" }"""
    assert titles(load(tmp_path, text), in_order(beacon("192.0.2.5"), beacon("192.0.2.50"))) == [
        "192.0.2.5 (ann's laptop) calls 203.0.113.9 every 45 s; one other host does",
        "192.0.2.50 (lab) calls 203.0.113.9 every 45 s; one other host does",
    ]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("home_net = []", "unknown field `home_net`"),
        ("home_networks = ['10.0.0.1/8']", "has host bits set"),
        ("[detections.beacons]", "no detection is called beacons. They are beacon, "),
        ("detections.tunnel.flows = 'true'", "tunnel has no flows. It has first_day_floor, floor"),
        ("detections.tunnel.floor = '1 OR 1'", "tunnel.floor: Expected `int`"),
        ("measures.factor = nan", "measures.factor: Expected `float` > 0"),
        ("detections.beacon.enabled = 'no'", "must be true or false"),
        ("detections.beacon.regularity = 65", "beacon.regularity: Expected `float` <= 1"),
        ("detections.beacon = false", "takes a table, such as { enabled = false }"),
        ("[names]\n10.0.0.5 = 'bastion'", "with the quotes"),
        ("names = {", "site.toml: "),
        ("watchlists = ['absent.txt']", "absent.txt cannot be read: No such file"),
    ],
)
def test_a_mistake_is_named(tmp_path, text, message):
    with pytest.raises(FlowsieveError, match=re.escape(message)):
        Replay(load(tmp_path, text))


def test_the_docs_name_every_threshold_and_their_example_loads(tmp_path):
    page = (ROOT / "docs/detections.md").read_text()
    tunable = {"measures": Measures(), **RULES, **SLOW}
    names = {*RULES, *SLOW, *(name for one in tunable.values() for name in thresholds(one))}
    assert not {name for name in names if f"`{name}`" not in page}
    assert load(tmp_path, re.findall(r"```toml\n(.*?)```", page, re.DOTALL)[0]).watchlists


def test_a_new_entry_on_a_watchlist_is_checked_against_the_history(tmp_path):
    (listed := tmp_path / "bad.txt").write_text("# None yet.\n")
    watch = Replay(load(tmp_path, "watchlists = ['bad.txt']"))
    watch.merge(connections([MONDAY, MONDAY + 2 * DAY], "10.0.0.5", "203.0.113.77", 443))
    watch.merge(
        connections([MONDAY] * 2, ["fd00::5", "10.0.0.6"], ["2001:db8::9", "203.0.114.1"], 443)
    )
    watch.merge(probes([MONDAY], "203.0.113.78", "10.0.0.7", 22))
    watch.merge(connections([MONDAY], "203.0.113.79", "10.0.0.7", 22))
    watch.roll_up()
    assert not watch.check()
    listed.write_text(
        "203.0.113.0/24 ; SBL1\r\n203.0.113.64/28\nevil.example\n2001:DB8::9,botnet\n"
    )
    watch.engine.watchlists.refresh()
    watch.check()
    assert sorted((one.severity, one.title, one.size) for one in watch.incidents()) == [
        ("high", "10.0.0.5 calls 203.0.113.77, which is on the watchlist bad.txt", 2),
        ("high", "fd00::5 calls 2001:db8::9, which is on the watchlist bad.txt", 1),
        ("medium", "203.0.113.79, which is on the watchlist bad.txt, calls 10.0.0.7", 1),
    ]
    # A file that is gone or unreadable keeps its entries, and a listed address pages at once.
    listed.unlink()
    watch.engine.watchlists.refresh()
    listed.write_text("198.51.100.1\n", "utf-16")
    watch.engine.watchlists.refresh()
    assert "Save it as UTF-8" in watch.engine.watchlists.problems[listed]
    watch.merge(connections([MONDAY + 3 * DAY], "10.0.0.8", "203.0.113.200", 443))
    assert [one.incident.host for one in watch.check(now=0) if one.is_news] == ["10.0.0.8"]


def test_a_service_follows_its_watchlist_and_tells_the_kind_and_technique(tmp_path):
    (listed := tmp_path / "bad.txt").write_text("")
    load(tmp_path, "watchlists = ['bad.txt']\nnames = { '10.0.0.5' = 'Reception' }")
    options = "--settings-file", tmp_path / "site.toml", "--eve", tmp_path / "eve.json"
    with Server(tmp_path, *options) as server:
        body = conn_log(connections([MONDAY], "10.0.0.5", "203.0.113.77", 443))
        server.http.post("/score", content=body, headers={"Content-Type": "text/csv"})
        assert not incidents(server)
        listed.write_text("203.0.113.77\n")
        (found,) = eventually(lambda: incidents(server, q="reception"))
        labels = f'incident="{found["id"]}",kind="watchlist",technique="T1071"'
        eventually(lambda: server.metric(f"flowsieve_severe_incident_info{{{labels}}}"))
        (host,) = server.http.get("/hosts").json()["hosts"]
        assert (host["name"], host["kinds"]) == ("Reception", {"watchlist": "high"})
    told = json.loads((tmp_path / "eve.json").read_text())["alert"]["metadata"]
    assert (told["summary"], told["mitre_technique_id"]) == ([found["title"]], ["T1071"])

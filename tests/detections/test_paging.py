"""What must page with no labels and no past, and what must stop paging."""

import numpy as np
import polars as pl
import pytest

import flowsieve
from benchmarks.hunting.__main__ import HOME, pages
from benchmarks.hunting.traffic import (
    DAY,
    HOUR,
    MONDAY,
    addresses,
    connections,
    in_order,
    lookups,
    probes,
    ticks,
    write_log,
)
from benchmarks.replay import Replay
from flowsieve import demo
from flowsieve.demo.earlier import BEACON, EXFILTRATION, earlier_attacks
from flowsieve.feedback.giving import VerdictRequest, give, verdict_for
from tests.detections.traffic import rule_on
from tests.server.calls import labelled
from tests.server.driven import Driven
from tests.support import shared

OUTSIDE, SERVER = "203.0.113.9", "10.0.9.9"
NOON = MONDAY + 12 * HOUR + 1_000


def over(seconds, count, start=NOON):
    return np.linspace(start, start + seconds, count)


def inside(count, prefix="10.5"):
    return addresses(prefix, range(count))


#: Each has a source of its own, so that one log can hold them all.
ATTACKS = {
    "beacon every 5 s": (
        "beacon",
        lambda by: connections(ticks(NOON, 2 * HOUR, 5), by, OUTSIDE, 8443),
    ),
    "beacon every 60 s": (
        "beacon",
        lambda by: connections(ticks(NOON, 2 * HOUR, 60, 0.3), by, "203.0.113.10", 443),
    ),
    "a port every 15 s": (
        "scan",
        lambda by: probes(ticks(NOON, 15_000, 15), by, SERVER, np.arange(1_000) + 1),
    ),
    "140 hosts in 7 s": ("scan", lambda by: probes(over(7, 140), by, inside(140), 80)),
    "from port 53": (
        "scan",
        lambda by: probes(over(20, 5_000), by, SERVER, np.arange(5_000) + 20_000, src_port=53),
    ),
    "SMB to 300 hosts": (
        "lateral",
        lambda by: connections(over(600, 300), by, inside(300), 445, 9_000),
    ),
    "SSH spray": (
        "guessing",
        lambda by: connections(over(HOUR, 120), by, inside(40) * 3, 22, 2_100, 2_900),
    ),
    "Kerberos spray": (
        "guessing",
        lambda by: connections(over(1_500, 300), by, SERVER, 88, 420, 380),
    ),
    "DNS": ("tunnel", lambda by: lookups(over(1_800, 18_000), by, "10.0.0.53", 230, 300)),
    "8.7 GB out": (
        "exfiltration",
        lambda by: connections(over(2 * HOUR, 87), by, "203.0.113.11", 443, 1e8, 1e6),
    ),
}
SOURCES = dict(zip(ATTACKS, inside(len(ATTACKS), "10.7"), strict=True))


@pytest.fixture(scope="module")
def hunted(tmp_path_factory):
    flows = in_order(*(make(SOURCES[name]) for name, (_, make) in ATTACKS.items()))
    return flows, flowsieve.hunt(write_log(flows, tmp_path_factory.mktemp("attacks")))


@pytest.mark.parametrize("name", ATTACKS)
def test_an_attack_pages_once_and_its_incident_holds_all_its_flows(hunted, name):
    flows, found = hunted
    (incident,) = [one for one in found if one["src_ip"] == SOURCES[name]]
    assert (incident["kind"], incident["severity"]) == (ATTACKS[name][0], "high")
    assert incident["related"] == flows.filter(src_ip=SOURCES[name]).height
    assert incident["technique"].startswith("T1")


def runs_that_page(watch, runs):
    """Each incident is closed before the next run, so that none can hide a later page."""
    paged = []
    for run in runs:
        changes = watch.take(run)
        paged.append(any(one.is_news and one.incident.severity == "high" for one in changes))
        for change in changes:
            watch.engine.incidents.set_state(change.incident.id, "closed")
    return paged


def job(day, count, seconds=300):
    return connections(over(seconds, count, NOON + day * DAY), "10.0.0.7", SERVER, 8080)


@pytest.mark.parametrize(
    ("days", "count", "seconds", "first_few"),
    [(range(6), 2_000, 300, 3), (range(0, 49, 7), 600, 300, 2), (range(5), 2_400, 2_400, 3)],
    ids=["nightly", "weekly", "health check"],
)
def test_a_job_pages_only_for_its_first_few_runs(days, count, seconds, first_few):
    paged = runs_that_page(watch := Replay(), (job(day, count, seconds) for day in days))
    assert paged == [True] * first_few + [False] * (len(days) - first_few)
    assert runs_that_page(watch, [job(days[-1] + 1, 10 * count, seconds)]) == [True]


def test_a_confirmed_attack_does_not_become_routine():
    watch = Replay()
    assert all(runs_that_page(watch, [job(0, 2_000)]))
    rule_on(watch, "attack")
    assert all(runs_that_page(watch, (job(day, 2_000) for day in range(1, 5))))


def test_guessing_in_bursts_all_day_is_one_incident_and_one_page():
    watch, changes = Replay(), []
    bursts = [over(200, 2_500, MONDAY + 4_300 * n) for n in range(20)]
    for some in (bursts[:1], bursts[1:9], bursts[9:]):
        changes += watch.take(connections(np.concatenate(some), "10.0.0.7", SERVER, 22, 2_100))
        changes += watch.check()
    assert [(one.kind, one.size) for one in watch.incidents()] == [("guessing", 50_000)]
    assert sum(one.is_news for one in changes) == 1


def test_probes_from_the_internet_are_background_until_they_are_answered():
    watch = Replay()
    scan = probes(over(60, 900), OUTSIDE, SERVER, np.arange(900) + 1)
    crowd = probes(over(60, 300), addresses("198.18", range(300)), SERVER, 2_083)
    assert not watch.take(pl.concat([scan, crowd])) + watch.check()
    (change,) = watch.take(crowd.with_columns(answered=True, dst_port=443))
    assert change.incident.kind == "flood"


def test_the_real_days_page_for_their_attacks_and_for_nothing_else():
    for log, holds, source, controllers in pl.read_csv(shared("logs/days/truth.csv")).rows():
        found = flowsieve.hunt(shared("logs/days", f"{log}.log.gz"), home_net=HOME)
        expected = {
            "beacon": [("beacon", source, one) for one in sorted((controllers or "").split())],
            "scan": [("scan", source, None)],
        }
        assert pages(found) == expected.get(holds, []), log
        if holds == "long connection":
            assert (found[0]["kind"], found[0]["dst_ip"]) == ("long_connection", controllers)


@pytest.mark.parametrize(
    ("label", "source"), [("Port scan", "10.20.2.66"), ("SSH brute force", "198.51.100.77")]
)
def test_confirming_one_attack_leaves_the_others_their_identity(tmp_path, label, source):
    sample, node = pl.read_csv(demo.FLOWS, infer_schema=False), Driven(tmp_path)
    flows = labelled(sample, label).drop("label").gather_every(5).to_dicts()
    node.follow()
    give(node.engine, [verdict_for(node.engine, VerdictRequest("attack", "Named", flows), "", 0)])
    node.score(sample.drop("label").write_csv())
    node.settle()
    found = node.engine.incidents.search()[0]
    assert {one.host for one in found if one.name} == {source}
    paged = {one.host for one in found if one.severity == "high"}
    assert paged == {"10.20.2.66", "198.51.100.77", "10.20.0.13", "10.20.1.27"}


def test_the_demo_has_a_beacon_and_an_exfiltration_that_need_no_labels():
    flows = earlier_attacks(pl.read_csv(demo.FLOWS, infer_schema=False), before=NOON)
    found = flowsieve.hunt(flows, demo.MODEL)
    assert pages(found) == [("beacon", *BEACON), ("exfiltration", *EXFILTRATION)]

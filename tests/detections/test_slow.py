"""The slow detections on a site that has a past. One office holds every case, on its own host."""

import time

import numpy as np
import polars as pl
import pytest

from benchmarks.hunting.__main__ import pages
from benchmarks.hunting.traffic import (
    DAY,
    HOUR,
    MONDAY,
    addresses,
    conn_log,
    connections,
    in_order,
    lookups,
    probes,
    ticks,
)
from benchmarks.replay import Replay
from flowsieve.detections.beacon import Beacon
from flowsieve.history.database import HistoryUnavailable
from flowsieve.history.schedule import IDLE_SECONDS
from flowsieve.incidents.views import incident_view
from flowsieve.server import leader
from tests.detections.traffic import rule_on
from tests.server.calls import incidents
from tests.server.driven import Driven
from tests.support import Server, eventually

DAYS, TODAY = 2, MONDAY + 2 * DAY
RESOLVER, FILES, SERVER = "10.0.0.53", "10.0.0.45", "10.0.0.22"
DESKS = addresses("10.1", range(8))


def over(hours, count, day=DAYS):
    return MONDAY + day * DAY + 600 + np.linspace(0, hours * HOUR, count)


def daily(make):
    return pl.concat(make(day) for day in range(DAYS + 1))


def calls(by, to, every, jitter=0.0, day=DAYS, port=443, **given):
    return connections(ticks(MONDAY + day * DAY, 20 * HOUR, every, jitter), by, to, port, **given)


def peers(count):
    return addresses("10.3", range(count))


def moved(by, day):
    return f"198.{18 + day}.{by.split('.', 2)[2]}"


def at_random(by, to):
    return connections(TODAY + np.random.default_rng(0).uniform(0, 20 * HOUR, 60), by, to, 81)


def held(by, to, day=DAYS, size=300_000, port=443):
    return connections(over(0, 1, day), by, to, port, size, size, duration=9.0 * HOUR)


def upload(by, to, size, day=DAYS, received=1e4):
    return connections(over(1, 5, day), by, to, 443, size / 5, received)


#: What each host's one incident must be: its kind and severity, or None for no incident at all.
CASES = {
    "hourly beacon": ("beacon high", lambda by, to: calls(by, to, 3_600, 0.2, port=8443)),
    "heavy jitter": ("beacon high", lambda by, to: calls(by, to, 300, 0.9, port=4444)),
    "beacon on the time port": ("beacon high", lambda by, to: calls(by, to, 600, port=123)),
    "dead controller": ("beacon high", lambda by, to: probes(over(20, 40), by, to, 6667)),
    "old rare poll": (
        "beacon low",
        lambda by, to: daily(lambda d: calls(by, to, 900, day=d, port=82)),
    ),
    "random calls": (None, at_random),
    "time server": (
        None,
        lambda by, to: calls(by, to, 64, port=123, sent=76, received=76, protocol=17),
    ),
    "own server moves": (
        "beacon low",
        lambda by, to: daily(lambda d: calls(by, moved(by, d), 300, day=d, port=83)),
    ),
    "shared software": (None, lambda by, to: calls(by, to, 300, port=8883)),
    "popular server": (
        None,
        lambda by, to: pl.concat(calls(one, to, 120, port=84) for one in (by, *DESKS)),
    ),
    "held open": ("long_connection high", lambda by, to: held(by, to)),
    "held open in pieces": (
        "long_connection high",
        lambda by, to: calls(by, to, 300, port=85, duration=300.0, midstream=True),
    ),
    "held open daily": (
        "long_connection medium",
        lambda by, to: daily(lambda d: held(by, to, d, port=5223)),
    ),
    "long download": (None, lambda by, to: held(by, to, size=10**8)),
    "day-long port scan": (
        "scan high",
        lambda by, to: probes(over(22, 60), by, SERVER, np.arange(60) + 1),
    ),
    "day-long host scan": ("scan high", lambda by, to: probes(over(22, 60), by, peers(60), 3389)),
    "outward scan": (
        "scan high",
        lambda by, to: probes(over(22, 130), by, addresses("100.70", range(130)), 23),
    ),
    "new monitor": (None, lambda by, to: probes(over(2, 2_400), by, peers(60) * 40, 9100)),
    "traceroute": (
        None,
        lambda by, to: probes(over(0.01, 90), by, to, np.arange(90) + 33_434, protocol=17),
    ),
    "slow guessing": (
        "guessing high",
        lambda by, to: connections(over(20, 60), by, SERVER, 22, 2_100),
    ),
    "banner check": (
        None,
        lambda by, to: connections(over(20, 240), by, "10.0.0.23", 22, 200, 300),
    ),
    "slow spray": (
        "guessing high",
        lambda by, to: connections(over(20, 24), by, peers(12) * 2, 22, 2_100),
    ),
    "mail client": (
        "guessing medium",
        lambda by, to: daily(lambda d: connections(over(20, 200, d), by, SERVER, 993)),
    ),
    "new peers": (
        "lateral high",
        lambda by, to: in_order(
            connections(over(9, 6), by, peers(6), 5985, 50_000),
            connections(over(9, 6), by, addresses("10.4", range(6)), 445),
        ),
    ),
    "same peers": (
        "lateral medium",
        lambda by, to: daily(lambda d: connections(over(9, 9, d), by, peers(9), 445)),
    ),
    "servers of all": (
        None,
        lambda by, to: connections(over(1, 6), by, addresses("10.4", range(6)), 445),
    ),
    "tunnel by the resolver": (
        "tunnel high",
        lambda by, to: lookups(over(20, 6_000), by, RESOLVER),
    ),
    "tunnel in one flow": (
        "tunnel high",
        lambda by, to: lookups(over(0, 1), by, to).with_columns(
            src_packets=pl.lit(9_000, pl.Int64)
        ),
    ),
    "upload to a new address": ("exfiltration high", lambda by, to: upload(by, to, 3e8)),
    "upload to a known one": (
        None,
        lambda by, to: daily(lambda d: upload(by, to, 3e8 if d == DAYS else 1e6, d)),
    ),
    "video call": (None, lambda by, to: upload(by, to, 2e9, received=5e8)),
    "backup that moves": (
        "exfiltration medium",
        lambda by, to: daily(lambda d: upload(by, moved(by, d), 2e9, d)),
    ),
}
HOSTS = dict(zip(CASES, addresses("10.7", range(len(CASES))), strict=True))


def ordinary(day):
    for desk in DESKS:
        yield calls(desk, moved(desk, day), 300, day=day, port=8883)
        yield lookups(over(20, 50, day), desk, RESOLVER)
        yield connections(over(8, 6, day), desk, addresses("10.4", range(6)), 445)
    # The resolver passes the tunnel on.
    yield lookups(over(20, 6_200 if day == DAYS else 200, day), RESOLVER, "198.51.100.53")


@pytest.fixture(scope="module")
def office():
    outside = addresses("203.0", range(len(CASES)))
    cases = (
        make(HOSTS[name], to) for (name, (_, make)), to in zip(CASES.items(), outside, strict=True)
    )
    return in_order(*cases, *(one for day in range(DAYS + 1) for one in ordinary(day)))


@pytest.fixture(scope="module")
def at_once(office):
    watch = Replay()
    watch.take(office)
    watch.check()
    return watch.incidents()


@pytest.mark.parametrize("case", CASES)
def test_what_is_new_rare_or_far_above_its_past_pages_and_its_look_alike_does_not(at_once, case):
    own = {f"{one.kind} {one.severity}" for one in at_once if one.sources.only == HOSTS[case]}
    assert own == {CASES[case][0]} - {None}


def test_nothing_else_pages_and_nothing_pages_twice(at_once):
    paged = sorted(one.sources.only for one in at_once if one.severity == "high")
    assert paged == sorted(HOSTS[name] for name, (it, _) in CASES.items() if "high" in str(it))


def test_lateral_movement_leaves_out_the_servers_that_everyone_uses(at_once):
    (found,) = [one for one in at_once if one.sources.only == HOSTS["new peers"]]
    assert sorted(found.targets.top) == sorted(peers(6))


def test_a_title_says_what_happened(at_once):
    assert {
        "10.7.0.1 calls 203.0.0.1 every 60 minutes; no other host does",
        "10.7.0.4 calls 203.0.0.4 every 31 minutes with no answer; no other host does",
        "10.7.0.29 sent 300 MB to the new address 203.0.0.29",
    } <= {one.title for one in at_once}


def severe(found):
    each = (one for one in found if one.severity == "high")
    return sorted((one.title, one.size, one.first_seen, one.last_seen) for one in each)


def test_checkpoints_roll_ups_and_restarts_on_the_way_change_no_page(office, at_once):
    watch, changes = Replay(), []
    steps = office.group_by(
        (pl.col("time") + pl.col("duration")) // (9 * HOUR + 60), maintain_order=True
    )
    for number, (_, flows) in enumerate(steps):
        watch.merge(flows)
        if number % 2:
            watch.roll_up()
        if number == 6:  # With hours that it had yet to judge.
            watch.restart()
        changes += watch.check(now=0)
    changes += watch.check()
    assert severe(watch.incidents()) == severe(at_once)
    assert sum(one.is_news and one.incident.severity == "high" for one in changes) == len(
        severe(at_once)
    )


def test_the_service_gives_the_same_pages(office, at_once, tmp_path):
    expected = pages(list(map(incident_view, at_once)))
    with Server(tmp_path) as server:
        for batch in office.iter_slices(9_000):
            headers = {"Content-Type": "text/csv"}
            server.http.post("/score", content=conn_log(batch), headers=headers).raise_for_status()
        eventually(lambda: pages(incidents(server)) == expected, 60)
        # A verdict needs flows, though none of a beacon's was flagged.
        beacon = next(one for one in incidents(server) if one["kind"] == "beacon")
        sample = server.http.get(f"/incidents/{beacon['id']}").json()["sample"]
        assert {one["flow"]["dst_ip"] for one in sample} == {beacon["dst_ip"]}


def beacon(first_hour, hours):
    return connections(
        ticks(MONDAY + first_hour * HOUR, hours * HOUR, 45), "10.0.0.5", "203.0.113.9", 443
    )


def news(watch, flows):
    watch.merge(flows)
    return [one.incident.severity for one in watch.check() if one.is_news]


def test_a_beacon_is_one_incident_for_days_and_for_a_leader_with_another_folder():
    watch = Replay()
    assert news(watch, beacon(0, 100)) == ["high"]
    watch.restart(elsewhere=True)
    assert news(watch, beacon(100, 3)) == []
    (incident,) = watch.incidents()
    assert (incident.size, incident.severity) == (103 * 80, "high")
    assert incident.title == "10.0.0.5 calls 203.0.113.9 every 45 s; no other host does"


def test_a_closed_beacon_that_goes_on_pages_again_a_day_later():
    watch = Replay()
    assert news(watch, beacon(0, 3)) == ["high"]
    watch.engine.incidents.set_state(watch.incidents()[0].id, "closed")
    assert (news(watch, beacon(3, 20)), news(watch, beacon(23, 5))) == ([], ["high"])
    rule_on(watch, "benign")
    watch.engine.incidents.set_state(watch.incidents()[0].id, "closed")
    assert news(watch, beacon(28, 30)) == []


@pytest.mark.parametrize(("said", "again"), [("attack", "high"), ("benign", "medium")])
def test_an_upload_that_comes_again_pages_again_only_if_it_was_confirmed(said, again):
    watch = Replay()
    assert news(watch, upload("10.0.0.5", "203.0.113.9", 9e9, 0)) == ["high"]
    rule_on(watch, said)
    assert news(watch, upload("10.0.0.5", "203.0.113.9", 9e9, 4)) == [again]


def test_an_hour_is_judged_when_flows_have_passed_it_and_not_for_a_wrong_clock():
    watch = Replay()
    watch.merge(beacon(0, 2))
    watch.merge(probes([MONDAY + 365 * DAY, MONDAY + 2 * HOUR + 60], "10.0.0.6", SERVER, 80))
    assert not watch.check(now=1)
    watch.merge(probes([MONDAY + 2.3 * HOUR], "10.0.0.6", SERVER, 80))
    assert [one.incident.kind for one in watch.check(now=1)] == ["beacon"]


def test_a_checkpoint_that_fails_in_part_pages_for_the_rest_and_is_tried_again(
    tmp_path, monkeypatch
):
    def look_back(node):
        for seconds in (0, IDLE_SECONDS + 1, 2 * IDLE_SECONDS + 2):
            node.leader.lease.renew(time.monotonic())
            node.leader.step(time.time() + seconds, hurry=True)
            node.leader.look_back(time.time())
        return {one.kind for one in node.engine.incidents.search()[0]}

    def no_room(*_):
        raise HistoryUnavailable("No space left on device")

    monkeypatch.setattr(leader, "_LONGEST_CHECK_REST_SECONDS", 0)
    node = Driven(tmp_path, model=[])
    node.score(conn_log(in_order(beacon(0, 3), upload("10.0.0.6", "203.0.113.1", 9e9, 0))).decode())
    node.settle()
    with monkeypatch.context() as patch:
        patch.setattr(Beacon, "run", no_room)
        assert look_back(node) == {"exfiltration"}
        assert "No space" in node.stream.progress().problem
    assert look_back(node) == {"exfiltration", "beacon"}


def test_on_the_first_day_a_slow_unanswered_call_pages_unless_it_is_a_udp_heartbeat():
    tries = probes(over(20, 60, 0), "10.0.0.5", "203.0.113.9", 8760)
    assert news(Replay(), tries) == ["high"]
    assert news(Replay(), tries.with_columns(protocol=17)) == ["low"]

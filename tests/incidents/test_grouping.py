from itertools import product

import numpy as np
import polars as pl
import pytest

from benchmarks.replay import Replay
from flowsieve.history import windows
from flowsieve.history.totals import WINDOW_SECONDS
from flowsieve.incidents.parts import MAX_PARTS
from flowsieve.incidents.repository import IncidentRepository
from tests.detections import traffic
from tests.detections.traffic import PROBE, host

START = 1_800_000_000.0


@pytest.fixture
def watch():
    return Replay()


def flows(count, src="10.0.0.1", dst="10.0.0.2", port=80, seconds=60, score=5.0, start=START):
    """Flagged flows. `src`, `dst` and `port` may be functions of the flow's number."""

    def column(value, kind):
        return pl.Series([value(n) if callable(value) else value for n in range(count)], dtype=kind)

    ends = {"src_ip": column(src, pl.String), "dst_ip": column(dst, pl.String)}
    return pl.DataFrame(ends).with_columns(
        dst_port=column(port, pl.Int32),
        time=start + np.arange(count) * seconds / count,
        src_port=40_000, protocol=6, score=score, threshold=3.0, flagged=True, name=pl.lit(""),
        close_match=False,
    )  # fmt: skip


def record(watch, table, batch_size=10**9):
    for batch in table.iter_slices(batch_size):
        watch.take(batch, START)
    return watch.incidents()


SHAPES = {
    "flood": {},
    "scan of many hosts": {"dst": host},
    "scan of many ports": {"port": lambda n: n},
    "scan of hosts and ports": {"dst": lambda n: host(n % 7), "port": lambda n: n // 7},
    "many sources": {"src": host},
    "many sources and ports": {"src": host, "port": lambda n: n},
    "a few busy sources": {"src": lambda n: host(n // 15)},
    "flood without addresses": {"src": None, "dst": None},
    "scan without addresses": {"src": None, "dst": None, "port": lambda n: n},
    "nothing but features": {"src": None, "dst": None, "port": None},
}


@pytest.mark.parametrize(
    ("shape", "batch_size"), [*product(SHAPES, (17, 1_000)), ("a few busy sources", 1)]
)
def test_an_attack_is_one_incident_however_it_is_batched_and_ordered(watch, shape, batch_size):
    attack = flows(90, seconds=1.5 * WINDOW_SECONDS, **SHAPES[shape])
    (incident,) = record(watch, attack.sample(fraction=1, shuffle=True, seed=1), batch_size)
    assert incident.flows == 90
    assert (incident.first_seen, incident.last_seen) == (START, attack["time"][-1])


def test_late_flows_that_fill_a_gap_join_two_incidents(watch):
    long = flows(16, seconds=16 * WINDOW_SECONDS).sample(fraction=1, shuffle=True, seed=1)
    assert [one.flows for one in record(watch, long, 1)] == [16]


def test_a_close_match_is_not_lost_among_scattered_flows(watch):
    match = flows(1, src="10.9.9.9", dst="10.9.9.8", port=8443).with_columns(
        name=pl.lit("Beacon"), close_match=True
    )
    scattered = flows(1_200, src=lambda n: host(n // 2), dst=lambda n: host(n // 2))
    worst = record(watch, pl.concat([scattered, match]))[0]
    assert (worst.name, worst.severity, worst.sources.only) == ("Beacon", "high", "10.9.9.9")


def test_other_sources_services_and_days_are_other_incidents(watch):
    parts = [
        flows(30),
        flows(31, src="10.9.9.9"),
        flows(32, port=22),
        flows(33, start=START + 86_400),
    ]
    assert sorted(one.flows for one in record(watch, pl.concat(parts), 9)) == [30, 31, 32, 33]


def test_without_addresses_a_flood_stands_out_from_scattered_flows(watch):
    nowhere = {"src": None, "dst": None}
    table = pl.concat([flows(12, port=lambda n: 5_000 + n, **nowhere), flows(300, **nowhere)])
    flood, scattered = record(watch, table)
    assert (flood.flows, flood.ports.only, scattered.flows) == (300, "80", 12)


def test_a_lone_borderline_flow_ranks_far_below_a_sustained_one(watch):
    lone = [flows(1, src="10.1.1.1", score=3.01), flows(1, src="10.1.1.2", score=9.0)]
    ranked = record(watch, pl.concat([*lone, flows(50, score=3.01)]))
    assert [(one.flows, one.top_score, one.severity) for one in ranked] == [
        (50, 3.01, "medium"),
        (1, 9.0, "low"),
        (1, 3.01, "low"),
    ]


def test_an_acknowledged_incident_reopens_when_it_becomes_severe_and_only_then(watch):
    match = flows(1).with_columns(name=pl.lit("Beacon"))
    for close, state in ((False, "acknowledged"), (True, "open"), (True, "acknowledged")):
        watch.engine.incidents.set_state(record(watch, match)[0].id, "acknowledged")
        assert [one.state for one in record(watch, match.with_columns(close_match=close))] == [
            state
        ]


def test_a_merged_incident_is_still_found_by_its_old_id(watch):
    early = record(watch, flows(3, src=host))
    (whole,) = record(watch, flows(20, src=lambda n: host(n + 3)))
    assert {watch.engine.incidents.get(one.id).id for one in early} == {whole.id}
    assert {one.id for one in early} <= {whole.id, *whole.merged}
    assert whole.flows == 23


def test_scattered_flows_overflow_into_one_incident_with_exact_counts(watch):
    listed = record(watch, flows(5_000, src=host, dst=host), 1_000)
    assert len(listed) == MAX_PARTS + 1
    assert (listed[0].scope, sum(one.flows for one in listed)) == ("overflow", 5_000)


def test_a_full_store_evicts_closed_and_then_the_least_pressing(watch):
    watch.engine.incidents = IncidentRepository(watch.store, capacity=3)
    for size in (40, 20, 1):
        listed = record(watch, flows(size, src=host(size), dst=host(size)))
    watch.engine.incidents.set_state(listed[0].id, "closed")
    record(watch, flows(2, src=host(2), dst=host(2)))
    listed = record(watch, flows(4, src=host(4), dst=host(4)))
    assert ([one.flows for one in listed], watch.engine.incidents.evicted) == ([20, 4, 2], 2)


def scan(count, slot=0, first=1, **given):
    return traffic.flows(count, slot, PROBE, dst_port=lambda n: first + n, **given)


@pytest.mark.parametrize("batch_size", [10, 1_000])
def test_a_scan_holds_all_its_flows_and_its_quiet_start_and_end(watch, batch_size):
    whole = pl.concat([scan(30, -1), scan(180, 0, 31), scan(20, 1, 211)])
    whole = whole.with_columns(flagged=pl.col("dst_port") % 5 == 0)
    (incident,) = record(watch, whole.sample(fraction=1, shuffle=True, seed=0), batch_size)
    assert (incident.kind, incident.flows, incident.related) == ("scan", 46, 184)
    assert incident.findings["port_sweep"].count == 180


def test_flagged_flows_that_turn_out_to_be_a_scan_keep_their_id_and_page_once(watch):
    changes = [one for part in scan(150, flagged=True).iter_slices(10) for one in watch.take(part)]
    assert len({one.incident.id for one in changes}) == 1
    assert [one.incident.severity for one in changes if one.is_news] == ["medium", "high"]


def test_a_bots_scan_does_not_swallow_its_other_flagged_flows(watch):
    calls = traffic.flows(8, flagged=True, dst_ip="203.0.113.9")
    found = record(watch, pl.concat([scan(150, flagged=True), calls]))
    assert [(one.kind, one.flows) for one in found] == [("scan", 150), ("anomaly", 8)]


def test_a_long_incident_counts_every_flow_once_even_a_very_late_one(watch):
    record(watch, flows(400, seconds=40 * WINDOW_SECONDS), 100)
    assert [one.flows for one in record(watch, flows(3))] == [403]


def test_a_window_whose_rows_are_lost_adds_to_what_they_gave(watch):
    record(watch, flows(7))
    watch.restart(elsewhere=True)
    assert [one.flows for one in record(watch, flows(4), 2)] == [11]


def test_a_flow_just_before_1970_is_stored_like_any_other(watch):
    assert [one.first_seen for one in record(watch, flows(1, start=-1))] == [-1]


def test_a_closed_scan_does_not_hide_the_same_hosts_flood_in_the_next_window(watch):
    watch.engine.incidents.set_state(record(watch, scan(150))[0].id, "closed")
    flood = record(watch, traffic.flows(900, 1, PROBE, dst_ip="10.9.0.9"))[0]
    assert (flood.kind, flood.severity, flood.state, flood.size) == ("flood", "high", "open", 900)


def test_an_alert_that_is_withdrawn_and_comes_back_pages_once(watch):
    failed = traffic.flows(150, volume=PROBE, src_ip=host)
    others = traffic.flows(3_000, src_ip=host, dst_ip=lambda n: host(n % 100))
    changes = [watch.take(part)[0] for part in (failed, others, pl.concat([failed] * 3))]
    assert [one.incident.state for one in changes] == ["open", "closed", "open"]
    assert [one.is_news for one in changes] == [True, False, False]
    assert [one.size for one in watch.incidents()] == [600]


def test_a_replay_of_many_old_windows_does_not_restart_a_live_one(watch, monkeypatch):
    monkeypatch.setattr(windows, "MAX_WINDOWS", 4)
    record(watch, scan(150))
    for day in range(1, 4):
        record(watch, pl.concat(traffic.flows(1, -96 * day - 3 * slot) for slot in range(4)))
    (incident,) = record(watch, scan(150, first=151))
    assert incident.findings["port_sweep"].count == 300

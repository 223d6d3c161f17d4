import numpy as np
import polars as pl
import pytest

from flowsieve.ids import new_id
from flowsieve.incidents.grouping import MAX_NEW_IN_SLOT
from flowsieve.incidents.repository import IncidentRepository, Report
from flowsieve.incidents.sightings import sight
from flowsieve.incidents.traits import SLOT_SECONDS
from flowsieve.store.sqlite import SqliteStore

START = 1_800_000_000.0


@pytest.fixture
def book(tmp_path):
    return IncidentRepository(SqliteStore(tmp_path / "store.sqlite"))


def flows(count, src="10.0.0.1", dst="10.0.0.2", port=80, seconds=60, score=5.0, start=START):
    """Flagged flows. `src`, `dst` and `port` may be functions of the flow's number."""

    def column(value, kind):
        return pl.Series([value(n) if callable(value) else value for n in range(count)], dtype=kind)

    ends = {"src_ip": column(src, pl.String), "dst_ip": column(dst, pl.String)}
    return pl.DataFrame(ends).with_columns(
        dst_port=column(port, pl.Int32),
        time=start + np.arange(count) * seconds / count,
        row=0, src_port=40_000, protocol=6, score=score, threshold=3.0, flagged=True,
        name=pl.lit(None, pl.String), close=False, signal=-1, count=0, usual=0,
    )  # fmt: skip


def record(book, table, batch_size=10**9):
    for batch in table.iter_slices(batch_size):
        book.record([Report(new_id(), sight(batch, "", np.zeros((1, 2), np.float32)))], START)
    return book.search(limit=10_000)[0]


def host(number):
    return f"10.{number >> 16}.{number >> 8 & 255}.{number & 255}"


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


@pytest.mark.parametrize("batch_size", [1, 17, 1_000])
@pytest.mark.parametrize("shape", SHAPES)
def test_an_attack_is_one_incident_however_it_is_batched_and_ordered(book, shape, batch_size):
    attack = flows(90, seconds=1.5 * SLOT_SECONDS, **SHAPES[shape])
    (incident,) = record(book, attack.sample(fraction=1, shuffle=True, seed=1), batch_size)
    assert incident.flows == 90
    assert (incident.first_seen, incident.last_seen) == (START, attack["time"][-1])


def test_late_flows_that_fill_a_gap_join_two_incidents(book):
    long = flows(16, seconds=16 * SLOT_SECONDS).sample(fraction=1, shuffle=True, seed=1)
    assert [one.flows for one in record(book, long, 1)] == [16]


def test_a_close_match_is_not_lost_among_scattered_flows(book):
    match = flows(1, src="10.9.9.9", dst="10.9.9.8").with_columns(name=pl.lit("Beacon"), close=True)
    scattered = flows(1_200, src=lambda n: host(n // 2), dst=lambda n: host(n // 2))
    worst = record(book, pl.concat([scattered, match]))[0]
    assert (worst.name, worst.severity, worst.sources.only) == ("Beacon", "high", "10.9.9.9")


def test_other_sources_services_and_days_are_other_incidents(book):
    parts = [
        flows(30),
        flows(31, src="10.9.9.9"),
        flows(32, port=22),
        flows(33, start=START + 86_400),
    ]
    assert sorted(one.flows for one in record(book, pl.concat(parts), 9)) == [30, 31, 32, 33]


def test_without_addresses_a_flood_stands_out_from_scattered_flows(book):
    nowhere = {"src": None, "dst": None}
    table = pl.concat([flows(12, port=lambda n: 5_000 + n, **nowhere), flows(300, **nowhere)])
    flood, scattered = record(book, table)
    assert (flood.flows, flood.ports.only, scattered.flows) == (300, "80", 12)


def test_a_lone_borderline_flow_ranks_far_below_a_sustained_one(book):
    lone = [flows(1, src="10.1.1.1", score=3.01), flows(1, src="10.1.1.2", score=9.0)]
    ranked = record(book, pl.concat([*lone, flows(50, score=3.01)]))
    assert [(one.flows, one.top_score, one.severity) for one in ranked] == [
        (50, 3.01, "medium"),
        (1, 9.0, "low"),
        (1, 3.01, "low"),
    ]


def test_an_acknowledged_incident_reopens_when_it_becomes_severe_and_only_then(book):
    match = flows(1).with_columns(name=pl.lit("Beacon"))
    for close, state in ((False, "acknowledged"), (True, "open"), (True, "acknowledged")):
        book.set_state(record(book, match)[0].id, "acknowledged")
        assert [one.state for one in record(book, match.with_columns(close=close))] == [state]


def test_a_merged_incident_is_still_found_by_its_old_id(book):
    early = record(book, flows(3, src=host))
    (whole,) = record(book, flows(20, src=lambda n: host(n + 3)))
    assert {book.get(one.id).id for one in early} == {whole.id}
    assert {one.id for one in early} <= {whole.id, *whole.merged}
    assert whole.flows == 23


def test_scattered_flows_overflow_into_one_incident_with_exact_counts(book):
    listed = record(book, flows(5_000, src=host, dst=host), 1_000)
    assert len(listed) == MAX_NEW_IN_SLOT + 1
    assert (listed[0].scope, sum(one.flows for one in listed)) == ("overflow", 5_000)


def test_a_full_book_evicts_closed_and_then_the_least_pressing(tmp_path):
    book = IncidentRepository(SqliteStore(tmp_path / "store.sqlite"), capacity=3)
    for size in (40, 20, 1):
        listed = record(book, flows(size, src=host(size), dst=host(size)))
    book.set_state(listed[0].id, "closed")
    record(book, flows(2, src=host(2), dst=host(2)))
    listed = record(book, flows(4, src=host(4), dst=host(4)))
    assert ([one.flows for one in listed], book.evicted) == ([20, 4, 2], 2)

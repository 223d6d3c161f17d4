import msgspec
import numpy as np
import polars as pl
import pytest

from benchmarks import paging
from benchmarks.replay import Replay
from flowsieve.detections import detector
from flowsieve.flows import Flows
from flowsieve.history import baselines
from flowsieve.lifecycle.training_set import load_training_set
from flowsieve.sources.formats.files import read_flows
from tests.detections.traffic import DAY, LOOKUP, PROBE, START, TEARDOWN, fired, flows, host
from tests.support import shared


@pytest.fixture
def watch():
    return Replay()


ATTACKS = {
    "port_sweep": lambda: flows(120, volume=PROBE, dst_port=lambda n: n + 1),
    "host_sweep": lambda: flows(200, volume=PROBE, dst_ip=host),
    "unanswered": lambda: flows(150, volume=PROBE, src_ip=host),
    "converging": lambda: flows(1_200, src_ip=host),
    "matches": lambda: flows(6, flagged=True, name="Beacon"),
    "pair_alerts": lambda: flows(25, flagged=True),
    "source_alerts": lambda: flows(120, flagged=True, dst_ip=host),
    "surge": lambda: flows(1_100, flagged=True, src_ip=lambda n: host(n % 200)),
    "repeats": lambda: flows(900),
}


@pytest.mark.parametrize("batches", [7, 1])
@pytest.mark.parametrize("kind", ATTACKS)
def test_each_rule_fires_with_no_warm_up_and_not_on_half_as_much(kind, batches):
    attack = ATTACKS[kind]()
    batch = attack.height // batches + 1
    assert fired(Replay(), attack.sample(fraction=1, shuffle=True, seed=0), batch) == {kind}
    assert not fired(Replay(), attack.head(attack.height // 2), batch)


def test_a_finding_says_who_how_many_and_what_is_usual(watch):
    fired(watch, flows(40, volume=PROBE, dst_port=lambda n: n + 1))
    (change,) = watch.take(flows(1_500, slot=2, volume=PROBE, dst_port=lambda n: n % 1_200 + 1))
    assert change.incident.findings["port_sweep"].text == (
        "10.9.0.1 tried 1,200 ports in 15 minutes; its usual peak is 40."
    )


def test_a_host_is_judged_by_its_own_baseline_even_after_a_restart(watch):
    assert not fired(watch, flows(450))
    watch.restart()
    assert not fired(watch, flows(1_500, slot=4))
    assert fired(watch, flows(1_500, slot=4, src_ip="10.9.0.7")) == {"repeats"}
    assert fired(watch, flows(9_000, slot=8)) == {"repeats"}


def test_a_process_with_another_folder_takes_over_the_baselines(watch):
    assert not fired(watch, flows(450))
    assert not fired(watch, flows(450, src_ip="10.9.0.7"))
    watch.restart(elsewhere=True)
    assert not fired(watch, flows(1_500, slot=4))
    assert not fired(watch, flows(1_500, slot=4, src_ip="10.9.0.7"))
    assert fired(watch, flows(1_500, slot=4, src_ip="10.9.0.8")) == {"repeats"}


def test_floors_drop_after_a_day_and_a_restart_does_not_raise_them(watch):
    def surge(slot, port):
        return flows(200, slot, flagged=True, src_ip=host, dst_port=port)

    assert not fired(watch, surge(0, 80))
    watch.restart()
    assert fired(watch, surge(100, 443)) == {"surge"}


def test_hosts_that_keep_calling_a_new_service_page_once_a_day_has_passed(watch):
    def calls(slot, port):
        return flows(120, slot, src_ip=lambda n: host(n % 4), dst_port=port)

    assert not fired(watch, calls(0, 5432), 30)
    assert not fired(watch, calls(100, 5432), 30)
    assert not fired(watch, calls(100, 443), 30)
    assert fired(watch, calls(100, 6667), 30) == {"chorus"}


def test_an_attack_hides_neither_its_own_later_part_nor_the_next_one(watch):
    assert not fired(watch, flows(450), 150)
    assert fired(watch, flows(900, slot=1), 150) == {"repeats"}
    for slot in (3, 5, 7):
        scan = flows(150, slot, PROBE, dst_port=lambda n: n + 1)
        assert fired(watch, scan, 40) == {"port_sweep"}


@pytest.mark.parametrize("count", [520, 750])
def test_a_long_attack_does_not_become_its_own_baseline(watch, count):
    for slot, some in enumerate([400, *[count] * 12, 400]):
        fired(watch, flows(some, slot), 200)
    (attack,) = watch.incidents()
    assert attack.related == 12 * count + 800
    assert fired(watch, flows(750, slot=3 * 96)) == {"repeats"}


def test_a_host_that_is_always_that_busy_stops_paging(watch):
    paged = [bool(fired(watch, flows(1_000, slot))) for slot in range(0, 40, 4)]
    assert paged[0] and not any(paged[6:])


def test_an_old_peak_fades(watch):
    fired(watch, flows(450))
    assert not fired(watch, flows(600, slot=8))
    assert fired(watch, flows(600, slot=3 * 672)) == {"repeats"}


def test_flagged_flows_are_explained_by_others_that_have_the_same(watch):
    fired(watch, flows(10, flagged=True, src_ip=host))
    assert not fired(watch, flows(60, slot=2, flagged=True))
    assert not fired(watch, flows(60, slot=2, flagged=True, dst_ip="10.9.0.3"))
    assert fired(watch, flows(60, slot=2, flagged=True, dst_port=22)) == {"pair_alerts"}


@pytest.mark.parametrize(("sources", "close"), [(3, True), (30, False)])
def test_a_close_match_that_many_sources_share_does_not_page(watch, sources, close):
    watch.take(flows(sources, flagged=True, name="Beacon", close_match=True, src_ip=host))
    paging = [one.flows for one in watch.incidents() if one.severity == "high"]
    assert paging == [1] * sources * close


def test_flagged_flows_are_explained_by_volume(watch):
    lookups = {"volume": LOOKUP, "protocol": 17, "dst_port": 53}
    assert not fired(watch, flows(20_000, flagged=lambda n: n % 200 == 0, **lookups), 4_000)
    assert fired(Replay(), flows(20_000, flagged=lambda n: n % 20 == 0, **lookups), 4_000)


def test_a_service_that_drifts_into_being_flagged_does_not_page(watch):
    def clients(slot, flagged):
        return flows(400, slot, flagged=flagged, src_ip=lambda n: host(n % 80))

    fired(watch, clients(0, False))
    assert not fired(watch, clients(100, True), 80)
    assert fired(watch, clients(100, True).with_columns(dst_port=8080), 80) == {"surge"}


@pytest.mark.parametrize(
    "teardowns",
    [
        {"src_port": 443, "dst_port": lambda n: 1_025 + n, "dst_ip": host, "flagged": True},
        {"src_port": 8080, "dst_port": lambda n: 40_000 + n},
        {"dst_ip": host},
        {"src_ip": host},
    ],
)
def test_teardown_flows_are_no_scan(watch, teardowns):
    assert not fired(watch, flows(800, volume=TEARDOWN, **teardowns))


def test_flows_without_addresses_or_counts_or_with_odd_ones(watch):
    assert not fired(watch, flows(2_000, src_ip=None, flagged=True))
    assert not fired(watch, flows(50, volume=(None, 2**44, 0, None, None)))
    unknown = {"src_port": None, "dst_port": None, "protocol": None, "volume": [None] * 5}
    assert fired(watch, flows(30, flagged=True, **unknown)) == {"pair_alerts"}


def test_baselines_are_bounded_and_a_scan_shows_among_many_sources(watch, monkeypatch):
    monkeypatch.setattr(baselines, "MAX_BASELINES", 100)
    busy = flows(30_000, dst_ip=lambda n: host(n % 1_000), src_ip=host)
    for slot in range(3):
        fired(watch, busy.with_columns(pl.col("time") + slot * DAY, dst_port=slot))
    # What one round has just written is spared.
    assert watch.store.count("peaks") == 1_000
    mixed = pl.concat([busy, ATTACKS["port_sweep"]()]).sort("time")
    assert fired(watch, mixed, 3_000) == {"port_sweep"}


@pytest.mark.parametrize(
    ("attack", "kind"),
    [
        (ATTACKS["port_sweep"](), "scan"),
        (ATTACKS["unanswered"](), "flood"),
        (flows(600), "flood"),
        (flows(600, dst_port=22), "guessing"),
        (flows(600, dst_port=22, volume=PROBE), "flood"),
        (ATTACKS["pair_alerts"](), "anomaly"),
    ],
)
def test_an_incident_has_the_kind_of_its_attack_and_all_of_its_flows(watch, attack, kind):
    fired(watch, attack, 90)
    assert [(one.kind, one.size) for one in watch.incidents()] == [(kind, attack.height)]


def test_a_popular_server_is_no_flood_unless_its_clients_are_outside(watch):
    others = flows(3_000, src_ip=host, dst_ip=lambda n: host(n % 100))
    assert not fired(watch, pl.concat([others, flows(1_200, src_ip=host)]))
    outside = flows(1_200, src_ip=lambda n: host(n).replace("10.", "100.", 1), dst_port=80)
    assert fired(watch, outside) == {"converging"}


def test_a_busy_servers_few_failed_connections_are_no_flood(watch):
    failed = flows(150, volume=PROBE, src_ip=lambda n: f"1{host(n)}")
    assert not fired(watch, pl.concat([flows(5_000, src_ip=lambda n: host(n % 500)), failed]))
    assert fired(watch, pl.concat([failed] * 3)) == {"unanswered"}


def test_a_large_sites_hosts_that_retry_a_dead_server_are_no_flood(watch):
    others = flows(5_000, src_ip=host, dst_ip=lambda n: host(n % 100))
    assert not fired(watch, pl.concat([others, ATTACKS["unanswered"]()]))


def test_monitors_that_probe_the_same_hosts_neither_scan_nor_flood(watch):
    probes = {"src_ip": lambda n: host(n % 150), "dst_ip": lambda n: host(500 + n // 150 % 30)}
    assert not fired(watch, flows(45_000, volume=PROBE, **probes), 5_000)


def test_two_sites_private_addresses_are_different_hosts(watch):
    def scan(site, first):
        return flows(60, volume=PROBE, dst_port=lambda n: first + n, site=site)

    assert not fired(watch, pl.concat([scan("north", 1), scan("south", 61)]))
    assert fired(watch, scan("south", 1)) == {"port_sweep"}
    assert [(one.site, one.size) for one in watch.incidents()] == [("south", 120)]


@pytest.mark.parametrize("days", [-365, -3, 365])
def test_a_sensor_with_a_wrong_clock_spoils_no_baseline(watch, days):
    def job(day, count, **given):
        return flows(count, slot=96 * day, **given)

    assert not fired(watch, job(0, 450))
    for day in range(1, 8):
        for slot in range(0, 24, 2):
            assert not fired(watch, flows(130 + 10 * slot, 96 * (day + days) + 8 + slot))
        assert not fired(watch, job(day, 1_200))
    assert fired(watch, job(8, 1_200, src_ip="10.9.0.7")) == {"repeats"}


def test_a_window_that_is_screened_gives_the_alerts_and_baselines_of_one_that_is_not(monkeypatch):
    random = np.random.default_rng(0)
    sources, ports = random.zipf(1.3, 40_000) % 400, random.zipf(1.2, 40_000) % 300
    probes = flows(40_000, volume=PROBE, src_ip=lambda n: host(sources[n]), dst_port=ports.item)
    traffic = probes.with_columns(time=START + (pl.col("time") - START) * 6)
    whole, screened = Replay(), Replay()
    whole.take(traffic)
    monkeypatch.setattr(detector, "_ALWAYS_EXACT_ROWS", 0)
    fired(screened, traffic, 1_900)
    screened.take(flows(1, slot=9))

    def found(watch):
        return sorted((one.title, one.size, one.findings) for one in watch.incidents())

    def peaks(watch):
        return {one.key: msgspec.msgpack.decode(one.value) for one in watch.store.page("peaks")}

    assert found(screened) == found(whole) != []
    assert peaks(screened) == peaks(whole) != {}


def real(folder, pattern):
    """Real flows as a service in learning mode sees them: with nothing flagged."""
    files = sorted(shared("data", folder).glob(pattern))
    schema = load_training_set(files).schema
    rows = Flows.concat([batch for path in files for batch in read_flows(path, schema)]).accepted()
    return paging.as_table(rows, schema).with_columns(flagged=False, name=pl.lit(""))


@pytest.mark.parametrize("order", ["in order", "shuffled", "all at once"])
def test_real_benign_flows_do_not_page(watch, order):
    benign = real("ids2017-corrected", "benign-*").with_columns(
        flagged=pl.int_range(pl.len()) % 200 == 0
    )
    if order == "all at once":
        benign = benign.with_columns(time=float(START))
    benign = benign.sort("time") if order == "in order" else benign.sample(fraction=1, seed=0)
    assert not fired(watch, benign, 500)


@pytest.mark.parametrize(
    ("folder", "pattern", "kind"),
    [
        ("ids2017-corrected", "portscan-*", "port_sweep"),
        ("ids2017-corrected", "ddos-*", "repeats"),
        ("ids2017-corrected", "dos-goldeneye-*", "repeats"),
        ("ids2017-addresses", "portscan*", "port_sweep"),
    ],
)
def test_real_scans_and_floods_page_with_no_model(watch, folder, pattern, kind):
    assert kind in fired(watch, real(folder, pattern), 500)


def test_a_simulated_morning_under_drift_pages_for_a_scan_alone():
    benign = real("ids2017-corrected", "benign-*").with_columns(
        score=pl.int_range(pl.len()).shuffle(0) / 3_000, threshold=3.0, close_match=False,
        family=pl.lit(None, pl.String),
    )  # fmt: skip
    scan = real("ids2017-corrected", "portscan-*").with_columns(
        score=0.0, threshold=3.0, close_match=False, family=pl.lit("Portscan")
    )
    morning = paging.Scenario(0, days=0.125, drift_from=0)
    attacks = paging.scheduled(scan, morning.days, np.random.default_rng(0))
    pager = paging.replay(benign, attacks, morning, 7_000_000, seed=0)
    assert pager.flagged > 0.004 * pager.flows > 4_000
    assert (pager.paged, pager.false_pages) == ({"Portscan"}, [])

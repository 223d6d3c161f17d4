import numpy as np
import polars as pl
import pytest

from benchmarks import paging
from flowsieve.flows import Flows
from flowsieve.incidents import baselines
from flowsieve.incidents.evidence import SIGNALS, Evidence, notable_flows
from flowsieve.incidents.traits import SLOT_SECONDS, volumes
from flowsieve.lifecycle.training_set import load_training_set
from flowsieve.sources.formats.files import read_flows
from tests.support import shared

START, DAY = 1_700_006_400, 86_400
# Packets each way, bytes each way, SYN flags and ACK flags.
FULL, PROBE, TEARDOWN = (9, 8, 700, 9_000, 2, 16), (1, 1, 0, 0, 1, 1), (2, 0, 0, 0, 0, 2)
LOOKUP = (1, 1, 40, 90, 0, 0)


def host(number):
    return f"10.{number >> 16}.{number >> 8 & 255}.{number & 255}"


def flows(count, slot=0, volume=FULL, **given):
    """Flows spread over one slot. A column may be a function of the flow's number."""
    columns = {
        "src_ip": "10.9.0.1", "dst_ip": "10.9.0.2", "src_port": 50_000, "dst_port": 443,
        "protocol": 6, "flagged": False, "name": None,
    } | given  # fmt: skip
    cells = {k: [v(n) if callable(v) else v for n in range(count)] for k, v in columns.items()}
    text = dict.fromkeys(("src_ip", "dst_ip", "name"), pl.String)
    return pl.DataFrame(cells, schema_overrides=text).with_columns(
        time=START + SLOT_SECONDS * (slot + np.arange(count) / count),
        volume=pl.Series(np.tile(np.float32(volume), (count, 1))),
    )


def fired(evidence, table, batch=10**9):
    """The kinds of evidence in `table`, which arrives as it happens."""
    found = set()
    for part in table.iter_slices(batch):
        seen = evidence.observe(part, part["volume"].to_numpy(), 0.001, part["time"].max())
        found |= {SIGNALS[signal].kind for signal in seen["signal"].unique() if signal >= 0}
    return found


@pytest.fixture
def evidence():
    return Evidence()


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


@pytest.mark.parametrize("batch", [13, 10**9])
@pytest.mark.parametrize("kind", ATTACKS)
def test_each_signal_fires_with_no_warm_up_and_not_on_half_as_much(kind, batch):
    attack = ATTACKS[kind]()
    assert fired(Evidence(), attack.sample(fraction=1, shuffle=True, seed=0), batch) == {kind}
    assert not fired(Evidence(), attack.head(attack.height // 2), batch)


def test_a_finding_says_who_how_many_and_what_is_usual(evidence):
    fired(evidence, flows(40, volume=PROBE, dst_port=lambda n: n + 1))
    scan = flows(1_500, slot=2, volume=PROBE, dst_port=lambda n: n % 1_200 + 1)
    row = scan.hstack(evidence.observe(scan, scan["volume"].to_numpy(), 0, START)).row(
        0, named=True
    )
    assert SIGNALS[row["signal"]].finding(row).text == (
        "10.9.0.1 tried 1,200 ports in 15 minutes; its usual peak is 40."
    )


def test_a_host_is_judged_by_its_own_baseline_even_after_a_restart(evidence):
    assert not fired(evidence, flows(450))
    restarted = Evidence()
    restarted.baselines.restore(evidence.baselines.save())
    assert not fired(restarted, flows(1_500, slot=4))
    assert fired(restarted, flows(1_500, slot=4, src_ip="10.9.0.7")) == {"repeats"}
    assert fired(restarted, flows(9_000, slot=8)) == {"repeats"}


def test_processes_keep_each_others_baselines(evidence):
    busier, idle = Evidence(), Evidence()
    assert not fired(evidence, flows(200))
    assert not fired(evidence, flows(450, src_ip="10.9.0.7"))
    assert not fired(busier, flows(450))
    stored = None
    for process in (busier, evidence, idle):
        stored = baselines.merge_saved(stored, process.baselines.save())
    idle.baselines.restore(stored)
    assert idle.baselines.since == evidence.baselines.since is not None
    assert not fired(idle, flows(1_500, slot=4))
    assert not fired(idle, flows(1_500, slot=4, src_ip="10.9.0.7"))
    assert fired(idle, flows(1_500, slot=4, src_ip="10.9.0.8")) == {"repeats"}


def test_the_warm_up_starts_again_when_the_saved_keys_mean_nothing(evidence):
    fired(evidence, flows(450))
    upgraded = baselines.Baselines("another hash")
    upgraded.restore(evidence.baselines.save())
    assert upgraded.since is None
    assert baselines.merge_saved(evidence.baselines.save(), upgraded.save()) == upgraded.save()


def test_floors_drop_after_a_day_and_a_restart_does_not_raise_them(evidence):
    def surge(slot, port):
        return flows(200, slot, flagged=True, src_ip=host, dst_port=port)

    assert not fired(evidence, surge(0, 80))
    restarted = Evidence()
    restarted.baselines.restore(evidence.baselines.save())
    assert fired(restarted, surge(100, 443)) == {"surge"}


def test_hosts_that_keep_calling_a_new_service_page_once_a_day_has_passed(evidence):
    def calls(slot, port):
        return flows(120, slot, src_ip=lambda n: host(n % 4), dst_port=port)

    assert not fired(evidence, calls(0, 5432), 10)
    assert not fired(evidence, calls(100, 5432), 10)
    assert not fired(evidence, calls(100, 443), 10)
    assert fired(evidence, calls(100, 6667), 10) == {"chorus"}


def test_an_attack_hides_neither_its_own_later_part_nor_the_next_one(evidence):
    assert not fired(evidence, flows(450), 50)
    assert fired(evidence, flows(900, slot=1), 50) == {"repeats"}
    for slot in (3, 5, 7):
        scan = flows(150, slot, PROBE, dst_port=lambda n: n + 1)
        assert fired(evidence, scan, 10) == {"port_sweep"}


def test_a_host_that_is_always_that_busy_stops_paging(evidence):
    paged = [bool(fired(evidence, flows(1_000, slot))) for slot in range(0, 40, 4)]
    assert paged[0] and not any(paged[6:])


def test_an_old_peak_fades(evidence):
    fired(evidence, flows(450))
    assert not fired(evidence, flows(600, slot=8))
    assert fired(evidence, flows(600, slot=3 * 672)) == {"repeats"}


def test_flagged_flows_are_explained_by_others_that_have_the_same(evidence):
    fired(evidence, flows(10, flagged=True, src_ip=host))
    assert not fired(evidence, flows(60, slot=2, flagged=True))
    assert not fired(evidence, flows(60, slot=2, flagged=True, dst_ip="10.9.0.3"))
    assert fired(evidence, flows(60, slot=2, flagged=True, dst_port=22)) == {"pair_alerts"}


@pytest.mark.parametrize(("sources", "close"), [(3, True), (30, False)])
def test_a_close_match_that_many_sources_share_does_not_page(evidence, sources, close):
    matched = flows(sources, flagged=True, name="Beacon", close=True, src_ip=host)
    observed = evidence.observe(matched, matched["volume"].to_numpy(), 0.001, START)
    assert notable_flows(matched, observed)["close"].to_list() == [close] * sources


def test_flagged_flows_are_explained_by_volume(evidence):
    lookups = {"volume": LOOKUP, "protocol": 17, "dst_port": 53}
    assert not fired(evidence, flows(20_000, flagged=lambda n: n % 200 == 0, **lookups), 1_000)
    assert fired(Evidence(), flows(20_000, flagged=lambda n: n % 20 == 0, **lookups), 1_000)


def test_a_service_that_drifts_into_being_flagged_does_not_page(evidence):
    def clients(slot, flagged):
        return flows(400, slot, flagged=flagged, src_ip=lambda n: host(n % 80))

    fired(evidence, clients(0, False))
    assert not fired(evidence, clients(100, True), 20)
    assert fired(evidence, clients(100, True).with_columns(dst_port=8080), 20) == {"surge"}


@pytest.mark.parametrize(
    "teardowns",
    [
        {"src_port": 443, "dst_port": lambda n: 1_025 + n, "dst_ip": host, "flagged": True},
        {"src_port": 8080, "dst_port": lambda n: 40_000 + n},
        {"dst_ip": host},
        {"src_ip": host},
    ],
)
def test_teardown_flows_are_no_scan(evidence, teardowns):
    assert not fired(evidence, flows(800, volume=TEARDOWN, **teardowns))


def test_flows_without_addresses_or_counts_or_with_odd_ones(evidence):
    assert not fired(evidence, flows(2_000, src_ip=None, flagged=True))
    assert not fired(evidence, flows(50, volume=(np.nan, np.inf, -1, -np.inf, np.nan, 0)))
    bare = flows(30, flagged=True, src_port=None, dst_port=None, protocol=None)
    signal = SIGNALS[evidence.observe(bare, None, 0.001, START)["signal"][0]]
    assert signal.kind == "pair_alerts"


def test_baselines_are_bounded_and_a_scan_shows_among_many_sources(evidence, monkeypatch):
    monkeypatch.setattr(baselines, "MAX_BASELINES", 100)
    busy = flows(30_000, dst_ip=lambda n: host(n % 1_000), src_ip=host)
    for slot in range(3):
        fired(evidence, busy.with_columns(pl.col("time") + slot * DAY, dst_port=slot))
    assert 1_000 < len(evidence.baselines.save()) < 100 * 40
    mixed = pl.concat([busy, ATTACKS["port_sweep"]()]).sort("time")
    assert fired(evidence, mixed, 1_000) == {"port_sweep"}


def real(folder, pattern):
    """Real flows as a service in learning mode sees them: with nothing flagged."""
    files = sorted(shared("data", folder).glob(pattern))
    schema = load_training_set(files).schema
    rows = Flows.concat([batch for path in files for batch in read_flows(path, schema)]).accepted()
    return rows.endpoints().with_columns(
        flagged=False,
        name=pl.lit(None, pl.String),
        volume=pl.Series(volumes(schema, rows.values, schema.meter)),
    )


@pytest.mark.parametrize("order", ["in order", "shuffled", "all at once"])
def test_real_benign_flows_do_not_page(evidence, order):
    benign = real("ids2017-corrected", "benign-*").with_columns(
        flagged=pl.int_range(pl.len()) % 200 == 0
    )
    if order == "all at once":
        benign = benign.with_columns(time=float(START))
    benign = benign.sort("time") if order == "in order" else benign.sample(fraction=1, seed=0)
    assert not fired(evidence, benign, 200)


@pytest.mark.parametrize(
    ("folder", "pattern", "kind"),
    [
        ("ids2017-corrected", "portscan-*", "port_sweep"),
        ("ids2017-corrected", "ddos-*", "repeats"),
        ("ids2017-corrected", "dos-goldeneye-*", "repeats"),
        ("ids2017-addresses", "portscan*", "port_sweep"),
    ],
)
def test_real_scans_and_floods_page_with_no_model(evidence, folder, pattern, kind):
    assert kind in fired(evidence, real(folder, pattern), 200)


def test_a_simulated_morning_under_drift_pages_for_a_scan_alone():
    benign = real("ids2017-corrected", "benign-*").with_columns(
        score=pl.int_range(pl.len()).shuffle(0) / 3_000, threshold=3.0, close=False,
        family=pl.lit(None, pl.String),
    )  # fmt: skip
    scan = real("ids2017-corrected", "portscan-*").with_columns(
        score=0.0, threshold=3.0, close=False, family=pl.lit("Portscan")
    )
    morning = paging.Scenario(0, days=0.125, drift_from=0)
    attacks = paging.scheduled(scan, morning.days, np.random.default_rng(0))
    pager = paging.replay(benign, attacks, morning, 7_000_000, seed=0)
    assert pager.flagged > 0.004 * pager.flows > 4_000
    assert (pager.paged, pager.false_pages) == ({"Portscan"}, [])

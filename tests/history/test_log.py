import math
import os
import shutil
import time
from pathlib import Path

import numpy as np
import polars as pl

from flowsieve.flows import Flows, Schema
from flowsieve.history.flow_log import recent
from flowsieve.history.flow_log.frames import log_frame
from flowsieve.history.flow_log.log import FlowLog
from flowsieve.sources.registry import flow_table
from flowsieve.sources.source import Decoded

SCHEMA = Schema("table", (*(f"f{n}" for n in range(20)), "kind"), {"kind": ("tcp", "udp")})
HOUR, CAP = 3_600, 2**20


def frame(rows, when, meter="table", schema=SCHEMA, values=None, sensor="sensor", site=""):
    if values is None:
        values = np.random.default_rng(0).random((rows, len(schema.features)), np.float32).round()
    times = np.broadcast_to(when, rows).tolist()
    flows = Flows(values, identity={"src_ip": ["10.0.0.1"] * rows, "timestamp": times})
    decoded = Decoded(meter, meter, schema, flows)
    table = flow_table(decoded, sensor, site).with_columns(score=1.0, flagged=False)
    return log_frame(decoded, table)


def on_disk(folder):
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())


def test_the_log_never_passes_its_cap_and_a_flood_does_not_crowd_out_quiet_hours(tmp_path):
    log, now = FlowLog(tmp_path, CAP, math.inf), int(time.time())
    for hour in range(12):
        for _ in range(3):
            log.append(frame(20_000 if hour == 6 else 100, now + hour * HOUR))
            log.write(now + hour * HOUR, everything=True)
            assert on_disk(tmp_path) == log.size() <= CAP
    assert log.size() > CAP / 2
    by_hour = log.sample("table").group_by("timestamp").len().sort("timestamp")["len"].to_list()
    assert by_hour[:6] + by_hour[7:] == [300] * 11
    assert 300 <= by_hour[6] < 5_000
    assert log.sample_extent() == {"sample_flows": sum(by_hour), "sample_hours": 12}
    assert log.search("10.0.0.1", 0, math.inf, 5)[0]["timestamp"] == now + 11 * HOUR
    assert log.dropped == 0


def test_flows_past_their_age_are_deleted(tmp_path):
    log, now = FlowLog(tmp_path, CAP, HOUR), int(time.time())
    log.append(frame(10, now))
    log.write(now, everything=True)
    assert log.size() > 0
    log.write(now + HOUR + 60)
    assert log.size() == 0


def test_the_sample_outlives_a_restart_and_a_damaged_file_and_keeps_to_one_meter(tmp_path):
    now = int(time.time())
    for rows, meter in ((30, "python"), (50, "legacy"), (7, "unknown"), (9, "legacy")):
        log = FlowLog(tmp_path, CAP, math.inf)
        log.append(frame(rows, now, meter))
        log.write(now, everything=True)
    os.truncate(max((tmp_path / "sample").iterdir(), key=lambda path: path.stat().st_mtime_ns), 99)
    assert log.sources() == {"legacy": 57, "python": 30}
    sample = log.sample("legacy")
    assert sample.height == 57
    assert set(sample["kind"]) == {"tcp", "udp"}
    assert sample.select(pl.selectors.starts_with("flowsieve")).width == 0


def test_a_flood_that_compresses_well_still_moves_on_to_new_files(tmp_path):
    log, now = FlowLog(tmp_path, 1_024 * CAP, math.inf), int(time.time())
    flood = frame(1, now).sample(30_000, with_replacement=True)
    for _ in range(3):
        log.append(flood)
        log.write(now)
    assert len(list((tmp_path / "recent").iterdir())) == 3


def test_the_sample_keeps_the_order_in_which_flows_arrived(tmp_path):
    log, now = FlowLog(tmp_path, CAP, math.inf), int(time.time())
    values = np.random.default_rng(0).random((500, 21), np.float32)
    log.append(frame(500, now, values=values))
    log.write(now, everything=True)
    np.testing.assert_array_equal(log.sample("table")["f0"], values[:, 0])
    thinned = log.sample("table", 100)["f0"].to_numpy()
    np.testing.assert_array_equal(thinned, values[np.isin(values[:, 0], thinned), 0])
    assert len(thinned) == 100
    assert "flowsieve_place" not in log.search(None, 0, math.inf, 1)[0]


def test_a_replayed_week_keeps_its_quiet_hours_beside_its_flood(tmp_path):
    log, now = FlowLog(tmp_path, 4 * CAP, math.inf), int(time.time())
    for hour in range(168):
        log.append(frame(50_000 if hour == 60 else 20, now - (500 - hour) * HOUR))
        log.write(now, everything=hour in (60, 167))
    by_hour = log.sample("table").group_by("timestamp").len().sort("timestamp")["len"].to_list()
    assert by_hour[:60] + by_hour[61:] == [20] * 167
    assert 20 <= by_hour[60] < 10_000
    assert len(list((tmp_path / "sample").iterdir())) == 1


def test_a_sensor_with_scattered_times_leaves_room_for_the_others(tmp_path):
    log, now = FlowLog(tmp_path, 8 * CAP, math.inf), int(time.time())
    random = np.random.default_rng(0)
    log.append(frame(4_000, now, "steady", values=random.random((4_000, 21), np.float32)))
    for hour in range(5):
        times, values = random.integers(10**9, now, 12_000), random.random((12_000, 21), np.float32)
        log.append(frame(12_000, times, "scattered", values=values))
        log.write(now + hour * HOUR, everything=True)
        assert on_disk(tmp_path) <= 8 * CAP
    assert log.sources()["steady"] >= 200
    assert len(list((tmp_path / "sample").iterdir())) == 6


def test_each_layout_grows_one_file(tmp_path):
    log, now = FlowLog(tmp_path, 64 * CAP, math.inf), int(time.time()) // HOUR * HOUR
    schemas = [Schema("table", tuple(f"f{n}" for n in range(width))) for width in range(2, 8)]
    for second in range(0, 50, 5):
        for schema in schemas:
            log.append(frame(3, now + second, schema.source, schema))
        log.write(now + second)
    assert [len(list((tmp_path / name).iterdir())) for name in ("recent", "sample")] == [6, 6]
    assert log.sources() == {schema.source: 30 for schema in schemas}
    assert len(log.search(None, 0, math.inf, 1_000)) == 180


def test_a_source_that_changed_its_columns_is_sampled_in_the_shared_ones(tmp_path):
    log, now = FlowLog(tmp_path, CAP, math.inf), int(time.time())
    log.append(frame(5, now, "engelen", Schema("table", ("a", "b", "extra"))))
    log.append(frame(7, now, "engelen", Schema("table", ("B", "A"))))
    log.append(frame(2, now, "unknown", Schema("table", ("B", "A")), sensor="another"))
    log.write(now, everything=True)
    assert log.sources() == {"engelen": 12, "unknown": 2}
    sample = log.sample("engelen")
    assert (sample.height, sorted(map(str.lower, sample.columns[6:]))) == (12, ["a", "b"])
    assert log.sample("legacy").is_empty()


def test_a_search_reads_only_the_files_that_can_hold_the_newest_flows(tmp_path, monkeypatch):
    log, now = FlowLog(tmp_path, 64 * CAP, math.inf), int(time.time())
    for arrival, day in enumerate((3, 9, 1, 8, 2, 5)):
        log.append(frame(10, now - day * 86_400 + np.arange(10), site=f"site-{day}"))
        log.write(now + arrival * 1_000)
    opened, read = [], recent.read
    monkeypatch.setattr(
        recent, "read", lambda part, query: opened.append(part) or read(part, query)
    )
    found = log.search(None, 0, math.inf, 12)
    expected = [now - day * 86_400 + second for day in (1, 2) for second in range(9, -1, -1)]
    assert [flow["timestamp"] for flow in found] == expected[:12]
    assert len(opened) == 2
    at_site = log.search("10.0.0.1", 0, math.inf, 50, site="site-8")
    assert [flow["flowsieve_site"] for flow in at_site] == ["site-8"] * 10


def test_found_flows_are_decoded_as_they_were_logged(tmp_path):
    log, now = FlowLog(tmp_path, CAP, math.inf), int(time.time())
    values = np.random.default_rng(0).random((6, 21), np.float32)
    values[:, 20], values[2, 3] = [1, 1, 0, 1, -1, 0], np.nan
    log.append(frame(6, now + np.arange(6), values=values, site="north"))
    log.append(frame(4, now - 100, "other"))
    log.write(now, everything=True)
    ((decoded, logged),) = log.find(pl.col("flowsieve_site") == "north", now - HOUR, now + 4)
    assert [decoded.schema.named(row) for row in decoded.flows.values] == [
        SCHEMA.named(row) for row in values[4::-1]
    ]
    assert decoded.flows.endpoints()["time"].to_list() == logged["timestamp"].to_list()
    assert [one.source for one, _ in log.find(pl.lit(True), 0, math.inf)] == ["table", "other"]


def test_released_files_are_sampled_and_found_by_source(tmp_path):
    shutil.copytree(Path(__file__).parent.parent / "formats/v1/flow-log", tmp_path / "flows")
    log = FlowLog(tmp_path / "flows", CAP, math.inf)
    table = Schema("table", ("bytes", "packets", "seconds", "kind")).source
    assert log.sources() == {"python": 125, table: 20}
    assert (log.sample("python").height, log.sample(table).height) == (125, 20)
    ((decoded, _),) = log.find(pl.col("src_ip") == "2001:db8::1", 0, math.inf)
    assert (decoded.source, len(decoded.flows), len(decoded.schema.features)) == ("python", 5, 76)

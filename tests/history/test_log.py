import math
import os
import time

import numpy as np
import polars as pl

from flowsieve.flows import Flows, Schema
from flowsieve.history.flow_log.frames import log_frame
from flowsieve.history.flow_log.log import FlowLog

SCHEMA = Schema("table", (*(f"f{n}" for n in range(20)), "kind"), {"kind": ("tcp", "udp")})
HOUR, CAP = 3_600, 2**20


def frame(rows, when, meter="table"):
    values = np.random.default_rng(0).random((rows, 21), np.float32).round()
    flows = Flows(values, identity={"src_ip": ["10.0.0.1"] * rows, "timestamp": [when] * rows})
    facts = flows.endpoints().with_columns(score=1.0, flagged=False)
    return log_frame(SCHEMA, values, facts, "sensor", meter)


def on_disk(folder):
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())


def test_the_log_never_passes_its_cap_and_a_flood_does_not_crowd_out_quiet_hours(tmp_path):
    log, now = FlowLog(tmp_path, CAP, math.inf), time.time()
    for hour in range(12):
        for _ in range(3):
            log.append(frame(20_000 if hour == 6 else 100, now + hour * HOUR))
            log.write(now + hour * HOUR, everything=True)
            assert on_disk(tmp_path) == log.size() <= CAP
    assert log.size() > CAP / 2
    by_hour = log.sample().group_by("timestamp").len().sort("timestamp")["len"].to_list()
    assert by_hour[:6] + by_hour[7:] == [300] * 11
    assert 300 <= by_hour[6] < 5_000
    assert log.sample_extent() == {"sample_flows": sum(by_hour), "sample_hours": 12}
    assert log.search("10.0.0.1", 0, math.inf, 5)[0]["timestamp"] == now + 11 * HOUR
    assert log.dropped == 0


def test_flows_past_their_age_are_deleted(tmp_path):
    log, now = FlowLog(tmp_path, CAP, HOUR), time.time()
    log.append(frame(10, now))
    log.write(now, everything=True)
    assert log.size() > 0
    log.write(now + HOUR + 60)
    assert log.size() == 0


def test_the_sample_outlives_a_restart_and_a_damaged_file_and_keeps_to_one_meter(tmp_path):
    now = time.time()
    for rows, meter in ((30, "python"), (50, "legacy"), (7, "unknown"), (9, "legacy")):
        log = FlowLog(tmp_path, CAP, math.inf)
        log.append(frame(rows, now, meter))
        log.write(now, everything=True)
    os.truncate(max((tmp_path / "sample").iterdir(), key=lambda path: path.stat().st_mtime_ns), 99)
    sample = log.sample()
    assert sample.height == 57
    assert set(sample["kind"]) == {"tcp", "udp"}
    assert sample.select(pl.selectors.starts_with("flowsieve")).width == 0


def test_a_flood_that_compresses_well_still_moves_on_to_new_files(tmp_path):
    log, now = FlowLog(tmp_path, 1_024 * CAP, math.inf), time.time()
    flood = frame(1, now).sample(30_000, with_replacement=True)
    for _ in range(3):
        log.append(flood)
        log.write(now)
    assert len(list((tmp_path / "recent").iterdir())) == 3


def test_the_sample_keeps_the_order_in_which_flows_arrived(tmp_path):
    log, now = FlowLog(tmp_path, CAP, math.inf), time.time()
    values = np.random.default_rng(0).random((500, 21), np.float32)
    flows = Flows(values, identity={"timestamp": [now] * 500})
    facts = flows.endpoints().with_columns(score=1.0, flagged=False)
    log.append(log_frame(SCHEMA, values, facts, "sensor", "table"))
    log.write(now, everything=True)
    np.testing.assert_array_equal(log.sample()["f0"], values[:, 0])
    assert "flowsieve_place" not in log.search(None, 0, math.inf, 1)[0]

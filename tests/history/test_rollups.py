"""The hourly and daily totals, and the bounds on the history's folder."""

import numpy as np
import polars as pl
import pytest

from benchmarks.replay import Replay
from flowsieve.history import recent
from flowsieve.history.database import Database
from flowsieve.history.rollups import DAYS, DAYS_KEPT, HOURS, Rollups
from tests.detections.traffic import PROBE, START, fired, flows, host


@pytest.fixture
def watch():
    return Replay()


def roll(watch, *tables):
    for table in tables:
        watch.merge(table)
    history = watch.engine.history
    history.recent.write()
    history.rollups.roll(history.recent.segments)
    return history.rollups


def stored(rollups, level):
    return {period: pl.read_parquet(path) for period, path in rollups.files(level).items()}


@pytest.mark.parametrize("at_once", [10**6, 100])
def test_hours_and_days_hold_exact_totals_in_any_order_and_shares(watch, monkeypatch, at_once):
    monkeypatch.setattr("flowsieve.history.rollups._ROWS_AT_ONCE", at_once)
    random = np.random.default_rng(0)
    traffic = flows(3_000, src_ip=lambda n: host(n % 7), src_bytes=lambda n: n, duration=30.0)
    traffic = traffic.with_columns(time=START + random.uniform(21, 26, 3_000) * 3_600)
    for part in traffic.iter_slices(1_000):
        rollups = roll(watch, *part.iter_slices(400))
    ended = pl.from_epoch((pl.col("time") + 30).floor().cast(pl.Int64))
    for level in (HOURS, DAYS):
        unit = ended.dt.minute() if level is HOURS else ended.dt.hour()
        expected = traffic.group_by(ended.dt.strftime(level.label).alias("period"), "src_ip").agg(
            pl.len(), pl.sum("src_bytes"), pl.lit(2, pl.UInt64).pow(unit).bitwise_or()
        )
        found = [
            (period, *row)
            for period, rows in stored(rollups, level).items()
            for row in rows.group_by("src_ip")
            .agg(pl.sum("flows", "src_bytes"), pl.col("active").bitwise_or())
            .rows()
        ]
        assert sorted(found) == sorted(expected.rows())
    assert [rows.height for rows in stored(rollups, DAYS).values()] == [7, 7]


def test_a_roll_up_that_is_cut_short_counts_nothing_twice(watch, monkeypatch):
    roll(watch, flows(10))
    run = Database.run

    def failing(database, statement):
        if "/days/" in statement:
            raise OSError("No space left on device")
        return run(database, statement)

    with monkeypatch.context() as patch, pytest.raises(OSError):
        patch.setattr(Database, "run", failing)
        roll(watch, flows(5))
    watch.restart()
    rollups = roll(watch, flows(1))
    for level in (HOURS, DAYS):
        assert [rows["flows"].sum() for rows in stored(rollups, level).values()] == [16]


def test_days_expire_by_the_flows_own_time_and_a_wrong_clock_expires_nothing(watch):
    rollups = roll(watch, *(flows(1, 96 * day) for day in range(DAYS_KEPT + 2)))
    days = list(rollups.files(DAYS))
    assert (len(days), days[0]) == (DAYS_KEPT, DAYS.period(START // 900 + 2 * 96))
    assert {hour[:10] for hour in rollups.files(HOURS)} == set(days)
    rollups = roll(watch, flows(1, 96 * 400), flows(1, -96 * 400))
    assert list(rollups.files(DAYS))[1:-1] == days


def test_under_a_small_cap_the_hours_go_before_the_days(watch, tmp_path):
    for hour in range(6):
        watch.merge(flows(2_000, 4 * hour, src_ip=host))
    watch.engine.history.recent.write()
    segments = watch.engine.history.recent.segments
    (roomy := Rollups(tmp_path, 2**30)).roll(segments)
    (tmp_path / "small").mkdir()
    (small := Rollups(tmp_path / "small", roomy.size * 2 // 3)).roll(segments)
    assert small.size <= roomy.size * 2 // 3
    assert 0 < len(small.files(HOURS)) < 6
    assert [rows["flows"].sum() for rows in stored(small, DAYS).values()] == [12_000]


def test_recent_totals_stay_under_their_cap_and_a_damaged_segment_is_passed_over(
    watch, monkeypatch
):
    monkeypatch.setattr(recent, "SEGMENT_ROWS", 10)
    for slot in range(6):
        watch.merge(flows(20, slot, src_ip=host))
    held = watch.engine.history.recent
    held.expire(0, cap := held.size // 2)
    assert 0 < sum(path.stat().st_size for path in held.segments[0].path.parent.iterdir()) <= cap
    held.segments[-1].path.write_bytes(b"damaged")
    watch.restart()
    assert fired(watch, flows(120, 5, PROBE, dst_port=lambda n: n + 1)) == {"port_sweep"}


def test_a_leader_that_has_missed_a_roll_up_and_a_users_file_lose_nothing(watch):
    folder = next(iter(roll(watch, flows(1_000)).files(DAYS).values())).parent
    (own := folder / "export.parquet").write_bytes(b"mine")
    behind = Rollups(folder.parent, 2**30)
    roll(watch, flows(10))
    watch.merge(flows(1))
    watch.engine.history.recent.write()
    behind.roll(watch.engine.history.recent.segments)
    assert [rows["flows"].sum() for rows in stored(behind, DAYS).values()] == [1_011]
    assert own.exists()

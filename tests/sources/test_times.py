"""A time is read as it was meant, or refused with the option to set."""

import io
import json
from datetime import UTC, datetime, timedelta

import pandas as pd
import polars as pl
import pytest

import flowsieve
from flowsieve import demo
from flowsieve.agent.replay import file_batches
from flowsieve.errors import FlowsieveError, UnreadableTimes
from flowsieve.flows.options import ReadOptions
from flowsieve.flows.table import START
from flowsieve.lifecycle.training_set import load_training_set
from flowsieve.sources.decoder import Decoder
from flowsieve.sources.formats import files
from flowsieve.sources.registry import flow_table
from tests.sources import logs

ARABIC = "13/03/2026 10:00:00 م".translate({48 + digit: 0x660 + digit for digit in range(10)})
MEANT = datetime(2026, 3, 13, 22, tzinfo=UTC).timestamp()
CIC = pl.read_csv(demo.FLOWS, n_rows=400, infer_schema=False)
TABLE = pl.DataFrame({"src_ip": "10.0.0.1", "a": [1, 2] * 200, "b": 3})


def body(stamps, rows=CIC):
    return rows.head(len(stamps)).with_columns(timestamp=pl.Series(stamps)).write_csv().encode()


def starts(decoded):
    return flow_table(decoded).select(START).to_series().to_list()


def read(stamps, rows=CIC, **options):
    return Decoder().decode(body(stamps, rows), "csv", options=ReadOptions.of(**options))


@pytest.mark.parametrize("rows", [1, 300])
@pytest.mark.parametrize(
    "stamp",
    [
        "03/13/2026 10:00:00 PM", "3/13/26 22:00", "13-03-2026 22:00", "13.03.2026 22:00:00,0",
        "2026-03-13 23:00:00+01", "2026-03-14T03:30:00+0530", "2026-03-13 22:00:00 UTC",
        "2026-03-13T22:00:00.000000000Z", "2026/03/13 22:00:00.000000", " 2026-03-13 22:00:00",
        "2026/3/13 22:00", "13-Mar-2026 22:00", "Mar 13, 2026 @ 22:00:00.000",
        "1773439200", "1773439200000", "1773439200000000", "1773439200000000000", "1773439200,0",
        "1,773,439,200.0", "1.773.439.200.000",
        "13/03/2026 10:00:00 ÖS", "13/03/2026 10:00:00 CH", "13/03/2026 10:00:00 p.\xa0m.",
        "13/03/2569 10:00:00 หลังเที่ยง", ARABIC, "2026-03-13 오후 10:00:00",
    ],
)  # fmt: skip
def test_a_time_as_meters_and_spreadsheets_write_it(stamp, rows):
    assert starts(read([stamp] * rows)) == [MEANT] * rows
    flow = CIC.row(0, named=True) | {"timestamp": stamp}
    assert starts(Decoder().decode(json.dumps(flow).encode(), "json")) == [MEANT]


@pytest.mark.parametrize(
    ("stamp", "options", "meant"),
    [
        ("3/5/2026 22:00", {"time_format": "month-first"}, MEANT - 8 * 86_400),
        ("5/3/2026 22:00", {"time_format": "day-first"}, MEANT - 8 * 86_400),
        ("22h00 2026-072", {"time_format": "%Hh%M %Y-%j"}, MEANT),
        ("46094.75", {"time_format": "spreadsheet"}, MEANT - 4 * 3_600),
        ("46094.75", {"time_format": "epoch"}, 46_094.75),
        ("2026-03-13 18:00:00", {"time_zone": "America/New_York"}, MEANT),
        ("14/03/2026 03:30", {"time_zone": "+05:30"}, MEANT),
        ("2026-03-13T22:00:00Z", {"time_zone": "+05:30"}, MEANT),
        ("noon", {"time_format": "none"}, None),
    ],
)
def test_the_options_say_what_a_column_does_not(stamp, options, meant):
    assert starts(read([stamp] * 300, **options)) == [meant] * 300


@pytest.mark.parametrize(
    ("stamp", "advice"),
    [
        ("3/5/2024 6:00", "--time-format month-first"),
        ("05-03-2024 06:00", "--time-format day-first"),
        ("45356.25", "--time-format spreadsheet"),
        ("05/03/2024 06:00:00 \ufffd\ufffd", "UTF-8"),
        ("1.77344E+09", "rounded by a spreadsheet"),
        ("23:00.3", "--time-format with its pattern"),
        ("2026-03-13", "--time-format with its pattern"),
    ],
)
def test_a_doubtful_or_unreadable_column_is_refused(stamp, advice):
    with pytest.raises(UnreadableTimes, match=advice):
        read([stamp] * 9)


def test_only_the_java_meters_own_form_is_day_first_without_proof():
    stamp = "05/03/2026 10:00:00 PM"
    assert starts(read([stamp])) == [MEANT - 8 * 86_400]
    with pytest.raises(UnreadableTimes):
        read([stamp], TABLE)


def test_a_bad_time_among_good_ones_rejects_its_row():
    stamps = ["13/03/2026 22:00", "noon", None, "10/01/1970 03:04:26", "03/14/2026 22:00"]
    flows = read([*stamps, stamps[0], "14/03/2026 22:00"]).flows
    assert list(flows.errors) == [1, 2, 3, 4]


def test_a_clock_that_was_never_set_keeps_its_spacing(tmp_path, monkeypatch):
    monkeypatch.setattr(files, "_BLOCK_CHARS", 500)
    seconds = [5.0 + 120 * minute for minute in range(400)]
    (path := tmp_path / "flows.csv").write_bytes(body(seconds, TABLE))
    assert [one for part in Decoder().decode_file(path) for one in starts(part)] == seconds


def test_the_end_of_a_file_decides_for_its_start(tmp_path, monkeypatch):
    monkeypatch.setattr(files, "_BLOCK_CHARS", 500)
    moments = [datetime(2026, 3, 5, tzinfo=UTC) + timedelta(hours=n) for n in range(200)]
    stamps = [f"{one.month}/{one.day}/{one.year} {one.hour}:00" for one in moments]
    (path := tmp_path / "flows.csv").write_bytes(body(stamps, TABLE))
    sent = (
        Decoder().decode(one.body, one.kind, options=ReadOptions.from_query(one.options))
        for one in file_batches(path, rows=50)
    )
    meant = [one.timestamp() for one in moments]
    for parts in (Decoder().decode_file(path), sent):
        assert [one for part in parts for one in starts(part)] == meant
    assert flowsieve.read(path)["start"].to_list() == moments
    assert load_training_set([path]).unlabelled.times.tolist() == meant


def test_training_says_how_many_flows_had_no_time(tmp_path, caplog):
    (path := tmp_path / "flows.csv").write_bytes(body(["3/5/2024 6:00"] * 20))
    assert len(load_training_set([path]).benign) + len(load_training_set([path]).attacks) == 20
    assert "20 flows are used with no time" in caplog.text and "--time-format" in caplog.text


def test_a_logs_local_times_take_the_zone():
    options = ReadOptions.of(time_zone="Europe/Paris")
    for form in ("argus", "nfdump csv", "nfdump json"):
        _, kind, write, _ = logs.FORMS[form]
        decoded = Decoder().decode(write(logs.CONNECTIONS).encode(), kind, options=options)
        assert starts(decoded)[0] == logs.START - 3_600


@pytest.mark.parametrize("write", [pd.DataFrame.to_parquet, pd.DataFrame.to_feather])
def test_pandas_files_with_an_offset_for_a_zone(write, tmp_path):
    frame = TABLE.to_pandas().assign(timestamp=pd.Timestamp("2026-03-14 03:30+05:30"))
    write(frame, packed := io.BytesIO())
    (path := tmp_path / "flows").write_bytes(packed.getvalue())
    assert flowsieve.read(path).select(START.unique()).item() == MEANT
    (flows,) = files.read_flows(path, next(Decoder().decode_file(path)).schema)
    assert flows.text("timestamp")[0].startswith("2026-03-13 22:00:00")


@pytest.mark.parametrize(
    "options", [{"time_zone": "Mars/Base"}, {"time_format": "us"}, {"columns": ["ip=a"]}]
)
def test_a_wrong_option_is_named(options):
    with pytest.raises(FlowsieveError, match="--"):
        ReadOptions.of(**options)


def logs_at(stamps):
    """A Zeek log as text and as JSON, and a VPC flow log, with these times."""
    records = [logs.zeek_record(logs.CONNECTIONS[0]) | {"ts": stamp} for stamp in stamps]
    vpc = "srcaddr,dstaddr,packets,bytes,start,end\n"
    return {
        "zeek": pl.DataFrame(records).write_csv(separator="\t"),
        "zeek json": logs.lines(one | {"ts": float(one["ts"])} for one in records),
        "vpc": vpc + "".join(f"10.0.0.1,10.0.0.2,1,60,{stamp},{stamp}\n" for stamp in stamps),
    }


@pytest.mark.parametrize("rows", [9, 300])
@pytest.mark.parametrize("stamp", ["46094.91667", "46094.916666666664"])
@pytest.mark.parametrize("form", ["zeek", "vpc"])
def test_a_log_in_a_spreadsheets_days_needs_the_option(form, stamp, rows, tmp_path):
    (path := tmp_path / "log.csv").write_text(logs_at([stamp] * rows)[form])
    with pytest.raises(UnreadableTimes, match="--time-format spreadsheet"):
        flowsieve.read(path)
    times = flowsieve.read(path, time_format="spreadsheet").select(START).to_series()
    assert times.to_list() == pytest.approx([MEANT] * rows, abs=0.5)


@pytest.mark.parametrize("rows", [1, 300])
@pytest.mark.parametrize(("form", "kind"), [("zeek", "csv"), ("zeek json", "ndjson")])
def test_zeeks_unset_clock_passes_through_a_spreadsheets_range(form, kind, rows):
    text, decoder = logs_at(["46094.250100"] * rows)[form].encode(), Decoder()
    for _ in range(2):  # A sensor's later batches take a faster way.
        assert starts(decoder.decode(text, kind, "sensor")) == pytest.approx([46_094.2501] * rows)


@pytest.mark.parametrize(
    ("good", "bad", "reason"),
    [
        ("2026-03-13 22:00:00", "2100-01-01 00:00:00", "after the year 2099"),
        ("1773439200", "4102444800", "after the year 2099"),
        ("1773439200000", "4102444800000", "after the year 2099"),
        ("2026-03-13 22:00:00", "1970-01-10 03:04:26", "before the year 2000"),
    ],
)
def test_a_time_out_of_range_is_not_called_unreadable(good, bad, reason):
    errors = read([good, bad, good]).flows.errors
    assert list(errors) == [1]
    assert f"the time is {reason}: {bad!r}" in errors[1]

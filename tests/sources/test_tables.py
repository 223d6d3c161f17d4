"""Other people's tables, labels and forks of CICFlowMeter are read rightly or named."""

import json

import numpy as np
import polars as pl
import pytest

import flowsieve
from flowsieve import demo
from flowsieve.errors import UnclearLabels, WrongColumns, WrongMeter
from flowsieve.flows.columns import FEATURES
from flowsieve.flows.labels import read_labels
from flowsieve.flows.options import ReadOptions
from flowsieve.inputs import read_as
from flowsieve.lifecycle.training_set import load_training_set
from flowsieve.sources.decoder import Decoder
from flowsieve.sources.registry import flow_table

CIC = pl.read_csv(demo.FLOWS, n_rows=400, infer_schema_length=None).drop("label")
ROW = pl.int_range(60)
TABLE = pl.select(size=ROW * 37 % 11, hops=ROW % 3)


def saved(tmp_path, frame, name="flows.csv"):
    frame.write_csv(tmp_path / name)
    return tmp_path / name


def test_identifiers_are_left_out_by_their_values_and_named():
    text = ROW.cast(pl.String)
    table = TABLE.with_columns(
        peer=pl.format("192.0.2.{}", ROW % 9),
        hop=pl.when(ROW == 7).then(pl.lit("fe80::1")).otherwise(pl.lit("none")),
        card=pl.format("02:00:00:00:00:0{}", ROW % 9),
        opened=1_700_000_000_000 + ROW % 7 * 900,
        closed=pl.format("2026-01-0{} 10:00:00", ROW % 9 + 1),
        serial=ROW * 3,
        pkSeqID=ROW * 7 % 61,
        verdict=text.replace_strict({"1": "Probe"}, default="Benign"),
        # A TCP sequence number is often as large as a time.
        base=ROW * 2_654_435_761 % 2**32,
    )
    data = load_training_set([table])
    assert data.schema.features == ("base", "hops", "size")
    assert data.left_out == {
        **dict.fromkeys(("peer", "hop", "card"), "holds addresses"),
        **dict.fromkeys(("opened", "closed"), "holds times"),
        **dict.fromkeys(("serial", "pkSeqID"), "a row id"),
        "verdict": "gives the label away",
    }


FIELDS = ("src_ip", "dst_ip", "dst_port", "protocol", "duration", "src_bytes", "dst_packets")
CELLS = ("10.0.0.1", "10.0.0.2", 443, "tcp", 1_500, 900, 4, 1_700_000_000_000)


@pytest.mark.parametrize(
    ("names", "mapped"),
    [
        ("src dest dpt proto duration_ms bytes_out packets_in @timestamp", False),
        (
            "IPV4_SRC_ADDR IPV4_DST_ADDR L4_DST_PORT PROTOCOL FLOW_DURATION_MILLISECONDS IN_BYTES "
            "OUT_PKTS FLOW_START_MILLISECONDS",
            False,
        ),
        ("who whom door how lasted up time when", True),
    ],
)
def test_the_flow_tables_fields_are_found_by_name_or_by_option(names, mapped, tmp_path):
    flow = dict(zip(names.split(), CELLS, strict=True))
    fields = (*FIELDS[:4], "duration_ms", *FIELDS[5:], "timestamp")
    columns = dict(zip(fields, flow, strict=True)) if mapped else {}
    options = ReadOptions.of(columns=map("=".join, columns.items()))
    posted = Decoder().decode(json.dumps(flow).encode(), "json", "s", options)
    read = flowsieve.read(saved(tmp_path, pl.DataFrame([flow])), columns=columns)
    for table in (flow_table(posted), read):
        assert table[FIELDS].row(0) == ("10.0.0.1", "10.0.0.2", 443, 6, 1.5, 900, 4)
        assert table["start"].dt.epoch("ms")[0] == CELLS[-1]
    assert len(posted.schema.features) == 4


def test_a_mapped_column_that_is_absent_is_named():
    with pytest.raises(WrongColumns, match=r"'client'.*size, hops"):
        flowsieve.read(TABLE, columns={"src_ip": "client"})


def test_fields_that_json_omits_give_one_schema_in_any_order(tmp_path):
    flows = [{"host": "a", "n": 1, "m": 2}, {"host": "a", "n": 1, "m": 3, "late": 5, "app": "x"}]
    schemas = []
    for ordered in (flows, flows[::-1]):
        (path := tmp_path / "flows").write_text("".join(json.dumps(f) + "\n" for f in ordered))
        data = load_training_set([path])
        assert (len(data.unlabelled), data.rejected) == (2, {})
        schemas.append(data.schema)
    assert schemas[0] == schemas[1] and "late" in schemas[0].features
    alone = Decoder({"model": schemas[0]}).decode(json.dumps(flows[0]).encode(), "ndjson")
    assert (alone.source, alone.flows.errors) == ("model", {})


@pytest.mark.parametrize(
    ("labels", "meaning"),
    [
        (["BenignTraffic", "Normal traffic", "flow=From-Normal-V42"], "benign"),
        (["CIC", "Background", "Unlabeled", "unlabelled", "flow=Background-UDP", "-"], None),
        (["Web Attack â€“ XSS", "Web Attack – XSS"], "Web Attack XSS"),
    ],
)
def test_plain_labels(labels, meaning):
    assert read_labels(pl.Series(labels)).to_list() == [meaning] * len(labels)


@pytest.mark.parametrize(
    ("usual", "rare", "meanings"),
    [("1", "-1", ["1=benign", "-1=Scan"]), ("OK", "Scan", ["ok=benign"])],
)
def test_unclear_labels_are_listed_and_can_be_mapped(usual, rare, meanings, tmp_path):
    path = saved(tmp_path, CIC.with_columns(label=pl.Series([usual] * 390 + [rare] * 10)))
    with pytest.raises(
        UnclearLabels, match=rf"flows.csv.*'{usual}' \(390\), '{rare}' \(10\).*--label"
    ):
        load_training_set([CIC, path])
    data = load_training_set([path], options=ReadOptions.of(labels=meanings))
    assert (len(data.benign), data.attack_names) == (390, ["Scan"] * 10)


def test_a_long_file_of_one_attack_is_taken_as_one():
    flood, odd = (CIC.with_columns(label=pl.lit(name)) for name in ("UDP flood", "Torii"))
    assert len(load_training_set([CIC, flood], attacks=[odd]).attacks) == 800


def test_a_clock_in_the_idle_columns_is_not_learnt(tmp_path):
    def week(number):
        return CIC.with_columns(
            pl.col("idle_max", "idle_min", "idle_mean") + 1.6e15 + number * 6e11
        )

    data = load_training_set([week(0)])
    assert data.left_out["idle_max"] == "this meter writes the clock there"
    (later,) = read_as(week(1), data.schema)
    np.testing.assert_array_equal(later.values, data.unlabelled.values)
    logged = json.dumps(later.objects(data.schema)).encode()
    assert Decoder().decode(logged, "json").schema == data.schema


def test_forks_spellings_are_known_and_unknown_ones_are_shown():
    names = {name: name.replace("byts", "bytes") for name in FEATURES}
    names |= {"cwr_flag_count": "cwr_flag_cnt", "fwd_seg_size_min": "Min Seg Size Fwd"}
    names |= {"fwd_act_data_pkts": "Act Data Pkt Fwd", "init_bwd_win_byts": "Init Win Bytes Bwd"}
    assert load_training_set([CIC.rename(names)]).schema == load_training_set([CIC]).schema
    with pytest.raises(WrongColumns, match=r"lack idle_min.*no known name: Shortest rest"):
        load_training_set([CIC.rename({"idle_min": "Shortest rest"})])


def test_an_unknown_fork_is_called_unknown_and_takes_only_its_own_rows():
    fork = CIC.with_columns(pl.col("flow_duration") / 1e6, pl.col("flow_pkts_s") * 2)
    schema = load_training_set([fork]).schema
    assert schema.meter == "unknown"
    decoder = Decoder({"unknown": schema})
    for row in range(20):
        assert len(next(read_as(fork[row], schema))) == 1
        assert decoder.decode(fork[row].write_csv().encode(), "csv", "s").source == "unknown"
    with pytest.raises(WrongMeter):
        next(read_as(CIC, schema))
    assert decoder.decode(CIC.write_csv().encode(), "csv", "s").source == "python"


def test_a_build_that_leaves_out_ethernet_padding_is_named(demo_flows, caplog):
    model = flowsieve.load(demo.MODEL)
    model.score(demo_flows)
    assert "padding" not in caplog.text
    model.score(demo_flows.with_columns(pl.col("^totlen_.wd_pkts$").replace(60, 54)))
    assert caplog.text.count("These flows leave out Ethernet padding") == 1


def test_an_empty_file_among_others_is_skipped_with_a_warning(tmp_path, caplog):
    (empty := tmp_path / "b.csv").touch()
    data = load_training_set([saved(tmp_path, CIC, "a.csv"), empty, saved(tmp_path, CIC, "c.csv")])
    assert len(data.unlabelled) == 800
    assert "b.csv: the file is empty" in caplog.text


@pytest.mark.parametrize("zeros", [100, 5_000_000])
def test_zeros_in_the_middle_of_a_file_are_one_bad_row(zeros, tmp_path):
    lines = CIC.write_csv().encode().splitlines(keepends=True)
    (path := tmp_path / "flows").write_bytes(b"".join([*lines[:9], bytes(zeros), *lines[9:]]))
    batches = [one.flows for one in Decoder().decode_file(path)]
    assert (sum(map(len, batches)), sum(len(one.errors) for one in batches)) == (400, 1)


def test_a_vague_name_is_an_address_only_beside_its_opposite():
    table = TABLE.with_columns(source=pl.lit("10.0.0.1"), first=pl.lit("yes"))
    assert flowsieve.read(table)["src_ip"].null_count() == len(table)
    both = table.drop("first").with_columns(destination=pl.lit("10.0.0.2"))
    assert flowsieve.read(both)["src_ip", "dst_ip"].row(0) == ("10.0.0.1", "10.0.0.2")

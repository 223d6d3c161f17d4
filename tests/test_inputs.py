"""A dataframe gives the same flows as the file that it came from."""

import logging

import numpy as np
import pandas as pd
import polars as pl
import pytest

from flowsieve import demo
from flowsieve.errors import UnreadableFlows, WrongMeter
from flowsieve.flows import Flows
from flowsieve.flows.options import DEFAULT_OPTIONS, ReadOptions
from flowsieve.flows.table import FLOW_TABLE
from flowsieve.inputs import batches, read, read_as
from flowsieve.lifecycle.training_set import load_training_set
from flowsieve.sources.decoder import Decoder
from flowsieve.sources.registry import flow_table

ROWS = 300
# Three of its measurements have the names of flow-table columns, and mean other things.
TABLE = pl.DataFrame(
    {
        "Source IP": [f"10.0.0.{row % 7}" for row in range(ROWS)],
        "ts": [1_700_000_000.25 + row for row in range(ROWS)],
        "duration": [row / 4 for row in range(ROWS)],
        "src_bytes": [row * 1_000 for row in range(ROWS)],
        "protocol": ["tcp", "udp", "gre"] * (ROWS // 3),
        "hops": [None if row % 5 else row for row in range(ROWS)],
        "label": [0, 0, 1] * (ROWS // 3),
        "attack_cat": ["Normal", "Normal", "Worms"] * (ROWS // 3),
    }
)


@pytest.fixture
def table(tmp_path):
    TABLE.write_csv(tmp_path / "table.csv")
    return tmp_path / "table.csv"


def decoded(flows, decoder=None, options=DEFAULT_OPTIONS):
    pieces = list(batches(flows, decoder or Decoder(), True, options))
    whole = pieces[0]._replace(flows=Flows.concat([one.flows for one in pieces]))
    assert {one.source for one in pieces} == {whole.source}
    return whole


FORMS = {
    "read": read,
    "read twice": lambda path: read(read(path)),
    "read, through pandas": lambda path: read(path).to_pandas(),
    "polars": lambda path: pl.read_csv(path, infer_schema_length=None),
    "pandas": lambda path: pd.read_csv(path, float_precision="round_trip"),
    "text in a list": lambda path: [str(path)],
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_decodes_as_the_file_does(form, table):
    for path in (demo.FLOWS, table):
        given, file = decoded(FORMS[form](path)), decoded(path)
        assert given[:3] == file[:3]
        np.testing.assert_array_equal(given.flows.values, file.flows.values)
        assert flow_table(given).equals(flow_table(file))
        assert given.flows.labels.to_list() == file.flows.labels.to_list()


def test_read_keeps_labels_and_measurements_whose_names_clash(table):
    flows = read(table)
    source = flows["source"][0]
    assert flows.columns[: len(FLOW_TABLE)] == list(FLOW_TABLE)
    for name in ("duration", "src_bytes", "protocol"):
        assert flows[f"{source}.{name}"].equals(TABLE[name], check_dtypes=True)
    assert flows["hops"].equals(TABLE["hops"], check_dtypes=True)
    assert flows["label"].head(3).to_list() == ["benign", "benign", "Worms"]
    assert flows["start"].dt.epoch("ms")[1] == 1_700_000_001_250


def test_a_frame_keeps_a_category_that_only_a_model_knows(tmp_path):
    kinds = [f"kind-{row % 101}" for row in range(ROWS)]
    TABLE.with_columns(kind=pl.Series(kinds)).write_csv(tmp_path / "kinds.csv")
    assert read(tmp_path / "kinds.csv")["kind"].to_list() == kinds


def test_rows_that_do_not_show_their_dialect_keep_it(demo_model):
    flows = read(demo.FLOWS).head(5).with_columns(pkt_size_avg=0, flow_pkts_s=0)
    assert decoded(flows.drop(*FLOW_TABLE)).source == "unknown"
    assert decoded(flows).source == demo_model.schema.meter
    legacy = flows.with_columns(source=pl.lit("legacy"))
    assert decoded(legacy, Decoder({"python": demo_model.schema})).source == "legacy"
    with pytest.raises(WrongMeter, match="come from legacy"):
        list(read_as(legacy, demo_model.schema))


def test_a_folder_of_several_sources_comes_apart_again(table, tmp_path, caplog):
    (tmp_path / "deeper").mkdir()
    (tmp_path / "deeper/demo.csv.gz").write_bytes(demo.FLOWS.read_bytes())
    (tmp_path / "README").write_text("Flows from the branch.\n")
    (tmp_path / ".hidden.csv").write_bytes(table.read_bytes())
    with caplog.at_level(logging.WARNING):
        flows = read(tmp_path)
    assert "Skipped" in caplog.text and "README" in caplog.text
    by_hand = pl.concat([read(demo.FLOWS), read(table)], how="diagonal_relaxed")
    for path in (demo.FLOWS, table):
        file = decoded(path)
        alone = decoded(flows.filter(source=file.source))
        np.testing.assert_array_equal(alone.flows.values, file.flows.values)
        for mixed in (flows.sample(fraction=1, shuffle=True, seed=0), by_hand):
            (part,) = (one for one in batches(mixed, Decoder()) if one.source == file.source)
            assert (len(part.flows), part.flows.errors) == (len(file.flows), {})


def test_unreadable_rows_are_left_out_with_a_warning(tmp_path, caplog):
    TABLE.with_columns(pl.col("duration").cast(pl.String).replace("1.0", "oops")).write_csv(
        tmp_path / "bad.csv"
    )
    assert read(tmp_path / "bad.csv").height == ROWS - 1
    assert "left out 1 rows" in caplog.text and "'oops'" in caplog.text


def test_a_long_file_and_its_frame_give_training_the_same_rows(tmp_path):
    # Wide, so that the file comes in smaller pieces than the frame. Its last category comes late.
    long = TABLE.sample(12_000, with_replacement=True, seed=0).with_columns(
        note=pl.lit("x" * 999),
        kind=pl.when(pl.int_range(12_000) < 11_900).then(pl.lit("a")).otherwise(pl.lit("late")),
    )
    long.write_csv(tmp_path / "long.csv")
    file, frame = load_training_set([tmp_path / "long.csv"]), load_training_set([read(long)])
    assert file.schema == frame.schema and file.schema.categories["kind"] == ("a", "late")
    np.testing.assert_array_equal(file.benign.values, frame.benign.values)
    np.testing.assert_array_equal(file.benign.times, frame.benign.times)


def test_options_for_a_meters_file_leave_a_frame_from_read_alone(table):
    options = ReadOptions.of("month-first", "+05:30", ["src_ip=client"])
    assert flow_table(decoded(read(table), options=options)).equals(flow_table(decoded(table)))


def test_a_frame_keeps_the_times_of_files_whose_clocks_disagree(table, tmp_path):
    TABLE.head(30).with_columns(ts=pl.int_range(30)).write_csv(unset := tmp_path / "unset.csv")
    TABLE.head(30).drop("ts").write_csv(untimed := tmp_path / "untimed.csv")
    flows = read([table, unset, untimed])
    for form in (flows, flows.to_pandas()):
        again = decoded(form)
        assert not again.flows.errors and flow_table(again)["start"].equals(flows["start"])
    assert (flows["start"].dt.year() == 1970).sum() == flows["start"].null_count() == 30


def test_a_long_frame_comes_in_bounded_pieces():
    long = TABLE.sample(60_000, with_replacement=True, seed=0)
    assert [len(one.flows) for one in batches(long, Decoder())] == [25_000, 25_000, 10_000]


def test_what_is_not_flows_is_refused_in_plain_words(tmp_path):
    with pytest.raises(UnreadableFlows, match="holds no file of flows"):
        read(tmp_path)
    with pytest.raises(UnreadableFlows, match=r"absent\.csv: No such file"):
        read(tmp_path / "absent.csv")
    with pytest.raises(TypeError, match="not dict"):
        read({"bytes": [1]})

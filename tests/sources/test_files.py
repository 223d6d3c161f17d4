"""Files as people bring them read to the same values as the clean file, or say why not."""

import csv
import gzip
import io
import json

import numpy as np
import polars as pl
import pyarrow
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from flowsieve import demo
from flowsieve.errors import FlowsieveError, TooLarge, UnreadableFlows, WrongColumns
from flowsieve.flows import Flows, Schema
from flowsieve.flows.columns import COLUMNS, FEATURES, GAPS, RATES
from flowsieve.limits import MAX_BODY_BYTES
from flowsieve.sources.decoder import Decoder
from flowsieve.sources.formats import arrow, files
from flowsieve.sources.formats.bodies import BodyReader
from flowsieve.sources.formats.files import read_flows
from flowsieve.sources.formats.objects import ObjectReader
from tests.sources.variants import HEADER, ROWS, VARIANTS, as_csv

SCHEMA = Schema("python", FEATURES, may_be_blank=RATES + GAPS)
CLEAN = np.array([[row[HEADER.index(name)] for name in FEATURES] for row in ROWS], float)
CLEAN = CLEAN.astype(np.float32)
SEEDED = settings(derandomize=True, deadline=None, max_examples=150, database=None)


@pytest.fixture
def read(tmp_path):
    def read(content):
        (path := tmp_path / "flows").write_bytes(content)
        return Flows.concat(list(read_flows(path, SCHEMA)))

    return read


def with_cell(name, text, row=1):
    rows = [list(cells) for cells in ROWS]
    rows[row][HEADER.index(name)] = text
    return rows


@pytest.mark.parametrize("name", VARIANTS)
def test_variant_reads_as_the_clean_file(name, read):
    content, kind = VARIANTS[name]
    for flows in (read(content), read(gzip.compress(content))):
        assert flows.errors == {}
        np.testing.assert_array_equal(flows.values, CLEAN)
    if kind is not None:
        np.testing.assert_array_equal(BodyReader(SCHEMA).read(content, kind).values, CLEAN)


@pytest.mark.parametrize(
    "name", ["clean", "header repeated", "json", "ndjson", "parquet", "semicolons"]
)
def test_reading_in_small_pieces_changes_nothing(name, read, monkeypatch):
    monkeypatch.setattr(files, "_BLOCK_CHARS", 9_000)
    monkeypatch.setattr(files, "_BLOCK_ROWS", 7)
    np.testing.assert_array_equal(read(VARIANTS[name][0]).values, CLEAN)


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("Infinity", np.inf), ("-Infinity", -np.inf), ("NaN", np.nan), ("inf", np.inf),
        ("4.58E8", 4.58e8), ("6E+4", 6e4), ("1e39", np.inf), ("-1", -1), ("-0.0", -0.0),
        (" 12 ", 12), ("-32212234632", -32212234632),
    ],
)  # fmt: skip
def test_what_meters_write_is_a_number_in_csv_and_in_json_strings(text, value, read):
    rows = with_cell("fwd_header_len", text)
    objects = json.dumps([dict(zip(HEADER, row, strict=True)) for row in rows]).encode()
    for flows in (read(as_csv(HEADER, rows)), read(objects)):
        assert flows.errors == {}
        np.testing.assert_equal(
            flows.values[1, FEATURES.index("fwd_header_len")], np.float32(value)
        )


@pytest.mark.parametrize("bare", ["NaN", "Infinity", "-Infinity", "1e39", "1e999"])
def test_bare_json_constants_are_numbers_and_text_that_spells_them_is_untouched(bare):
    flow = dict(zip(HEADER, ROWS[0], strict=True)) | {"src_ip": "a NaN, Infinity", "idle_max": "?"}
    body = json.dumps([flow, flow]).replace('"?"', bare).encode()
    flows = BodyReader(SCHEMA).read(body, "json")
    assert flows.errors == {}
    assert not np.isfinite(flows.values[:, FEATURES.index("idle_max")]).any()
    assert flows.text("src_ip").to_list() == ["a NaN, Infinity"] * 2


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("abc", "not a number: 'abc'"),
        ("", "is empty"),
        ("1,23,4", "not a number"),
        ("0x10", "not a"),
    ],
)
def test_a_bad_value_rejects_only_its_row(text, reason, read):
    rows = with_cell("flow_duration", text)
    objects = [json.dumps(dict(zip(HEADER, row, strict=True))) for row in rows]
    for content in (
        as_csv(HEADER, rows),
        f"[{','.join(objects)}]".encode(),
        "\n".join(objects).encode(),
    ):
        flows = read(content)
        assert list(flows.errors) == [1]
        assert "flow_duration" in flows.errors[1]
        assert reason in flows.errors[1]
        np.testing.assert_array_equal(flows.accepted().values, np.delete(CLEAN, 1, axis=0))


def test_a_comma_with_nothing_around_it_to_say_what_it_means_is_rejected(read):
    flows = read(as_csv(FEATURES, [["1,234", *"1" * 75]]))
    assert flows.errors == {0: "flow_duration is not a number: '1,234'"}


def test_a_rate_that_a_dataframe_saved_as_blank_is_nan(read):
    flows = read(as_csv(HEADER, with_cell("flow_byts_s", "")))
    assert flows.errors == {}
    assert np.isnan(flows.values[1, FEATURES.index("flow_byts_s")])


def test_a_totals_row_is_rejected(read):
    flows = read(as_csv(HEADER, [*ROWS, ["Total", *ROWS[0][1:]]]))
    assert flows.errors == {len(ROWS): "the row holds totals, not a flow"}
    np.testing.assert_array_equal(flows.accepted().values, CLEAN)


def test_a_short_and_a_long_row_do_not_cancel_out(read):
    rows = [ROWS[0], ROWS[1][:-1], [*ROWS[2], "7"], *ROWS[3:]]
    flows = read(as_csv(HEADER, rows))
    assert list(flows.errors) == [1, 2]
    assert f"{len(HEADER) - 1} fields and the header has {len(HEADER)}" in flows.errors[1]
    np.testing.assert_array_equal(flows.accepted().values, np.delete(CLEAN, [1, 2], axis=0))


@pytest.mark.parametrize("name", ["clean", "ndjson"])
def test_a_cut_off_last_line_is_rejected(name, read):
    flows = read(VARIANTS[name][0][:-90])
    assert list(flows.errors) == [len(ROWS) - 1]


def test_json_rows_that_are_not_flows_are_rejected_in_place():
    flow = dict(zip(HEADER, ROWS[0], strict=True))
    lacking = {name: cell for name, cell in flow.items() if name != "idle_min"}
    body = [flow, 7, lacking, flow | {"idle_min": [1]}, flow | {"idle_min": True}, flow]
    flows = BodyReader(SCHEMA).read(json.dumps(body).encode(), "json")
    assert list(flows.errors) == [1, 2, 3, 4]
    assert "idle_min" in flows.errors[2]
    np.testing.assert_array_equal(flows.accepted().values, CLEAN[[0, 0]])


@pytest.mark.parametrize(
    ("content", "error", "message"),
    [
        (b"", UnreadableFlows, "empty"),
        (as_csv(HEADER, ROWS).split(b"\n", 1)[1], UnreadableFlows, "No header line"),
        (as_csv(HEADER, ROWS).decode().encode("utf-16"), UnreadableFlows, "UTF-8"),
        (gzip.compress(as_csv(HEADER, ROWS))[:-40], UnreadableFlows, "cut short"),
        (gzip.compress(VARIANTS["ndjson"][0])[:-40], UnreadableFlows, "before the cut.*gzip -dc"),
        (VARIANTS["json"][0][:-90], UnreadableFlows, "no closing bracket.*cut short"),
        (VARIANTS["ndjson"][0].decode().encode("utf-16"), UnreadableFlows, "save it as UTF-8"),
        (VARIANTS["parquet"][0][:-40], UnreadableFlows, "damaged"),
        (VARIANTS["json"][0][:-40], UnreadableFlows, "not valid JSON"),
        (b"PK\x03\x04 a workbook", UnreadableFlows, "save as CSV"),
        (as_csv(HEADER, ROWS).replace(b"idle_min", b"other"), WrongColumns, "idle_min"),
        (as_csv(HEADER, ROWS).replace(b"src_port", b"Flow Duration"), WrongColumns, "both hold"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_an_unusable_file_names_itself_and_the_cause(content, error, message, read):
    with pytest.raises(error, match=f"flows: .*{message}"):
        read(content)


@SEEDED
@given(st.data())
def test_any_order_spelling_case_and_separator_reads_alike(data):
    order = data.draw(st.permutations(range(len(HEADER))))
    random = data.draw(st.randoms(use_true_random=False))
    names = []
    for index in order:
        spellings = [HEADER[index], *filter(None, COLUMNS[HEADER[index]].spellings.split("|"))]
        case = random.choice([str.upper, str.lower, str])
        names.append(" " * random.randrange(3) + case(random.choice(spellings)))
    rows = [[row[index] for index in order] for row in ROWS[:3]]
    content = as_csv(names, rows, delimiter=data.draw(st.sampled_from(",;\t|")))
    objects = json.dumps([dict(zip(names, row, strict=True)) for row in rows]).encode()
    for body, kind in ((content, "csv"), (objects, "json")):
        np.testing.assert_array_equal(BodyReader(SCHEMA).read(body, kind).values, CLEAN[:3])


@SEEDED
@given(st.floats(width=32), st.sampled_from(["{!r}", "{:.9E}", "{:.17g}"]))
def test_every_number_reads_alike_in_csv_and_json(number, spelling):
    text = spelling.format(number)
    rows = with_cell("idle_max", text, row=0)[:1]
    body = json.dumps(dict(zip(HEADER, rows[0], strict=True)) | {"idle_max": number}).encode()
    reader = BodyReader(SCHEMA)
    for flows in (reader.read(as_csv(HEADER, rows), "csv"), reader.read(body, "json")):
        np.testing.assert_equal(flows.values[0, FEATURES.index("idle_max")], np.float32(number))


@settings(SEEDED, max_examples=400)
@given(
    st.sampled_from(["clean", "quoted", "semicolons", "json", "ndjson", "arrow stream"]),
    st.lists(st.tuples(st.floats(0, 1), st.integers(0, 30), st.binary(max_size=6)), max_size=4),
)
def test_damage_gives_flows_or_a_message_and_never_a_crash(name, edits):
    content, kind = VARIANTS[name]
    for where, length, replacement in edits:
        at = int(where * len(content))
        content = content[:at] + replacement + content[at + length :]
    try:
        flows = BodyReader(SCHEMA).read(content, kind)
    except FlowsieveError as error:
        assert len(str(error)) > 20
    else:
        assert flows.endpoints().height == len(flows)
        assert np.isnan(flows.values[list(flows.errors)]).all()


def test_the_sample_reads_as_an_independent_parser_reads_it():
    rows = list(csv.DictReader(io.StringIO(gzip.decompress(demo.FLOWS.read_bytes()).decode())))
    flows = Flows.concat(list(read_flows(demo.FLOWS, SCHEMA, labels=True)))
    expected = np.array([[float(row[name]) for name in FEATURES] for row in rows], np.float32)
    np.testing.assert_array_equal(flows.values, expected)
    assert flows.labels.equals(pl.Series([row["label"] for row in rows]))


def test_keys_that_pandas_escapes_take_the_typed_decoder(monkeypatch):
    monkeypatch.delattr(ObjectReader, "_sift_each")
    names = {"flow_byts_s": "Flow Bytes/s", "down_up_ratio": "Down/Up Ratio"}
    body = json.dumps(pl.read_csv(VARIANTS["clean"][0]).rename(names).to_dicts()).replace(
        "/", "\\/"
    )
    np.testing.assert_array_equal(BodyReader(SCHEMA).read(body.encode(), "json").values, CLEAN)


def test_with_no_model_a_small_table_does_not_decide_what_later_flows_are():
    decoder = Decoder()

    def read(body, kind):
        return decoder.decode(body, kind, "sensor")[2:]

    assert read(b'{"flow_duration": 5, "tot_fwd_pkts": 2}', "json")[0].meter == "table"
    schema, flows = read(VARIANTS["json"][0], "json")
    assert schema == SCHEMA
    np.testing.assert_array_equal(flows.values, CLEAN)
    assert read(b"a,b,c\n1,2,\n", "csv")[0].features == ("a", "b")
    assert read(b"a,b,c\n1,2,3\n", "csv")[0].features == ("a", "b", "c")


def test_text_that_looks_like_the_end_of_a_flow_does_not_cut_a_long_array():
    flows = [dict(zip(HEADER, row, strict=True)) | {"src_ip": '}, {"a'} for row in ROWS] * 5
    read = BodyReader(SCHEMA).read(json.dumps(flows).encode(), "json")
    np.testing.assert_array_equal(read.values, np.tile(CLEAN, (5, 1)))
    assert set(read.text("src_ip")) == {'}, {"a'}


@pytest.mark.parametrize("kind", ["json", "ndjson"])
def test_odd_rows_anywhere_in_a_long_body_keep_their_places(kind):
    flows = [dict(zip(HEADER, row, strict=True)) for row in ROWS * (600 // len(ROWS))]
    expected = np.tile(CLEAN, (600 // len(ROWS), 1))
    for row, flow in enumerate(flows):
        flow["src_port"] = row
    bad = [*range(120), 333, len(flows) - 1]
    for row in bad:
        flows[row] = {**flows[row], "flow_duration": "?"} if row % 2 else {"note": row}
    flows[200]["flow_byts_s"], flows[400]["flow_byts_s"] = None, np.inf
    flows[450] = {name.upper(): cell for name, cell in flows[450].items()}
    expected[bad], expected[[200, 400], FEATURES.index("flow_byts_s")] = np.nan, (np.nan, np.inf)
    body = json.dumps(flows) if kind == "json" else "\n".join(map(json.dumps, flows))
    read = BodyReader(SCHEMA).read(body.encode(), kind)
    assert list(read.errors) == bad
    np.testing.assert_array_equal(read.values, expected)
    ports = read.accepted().endpoints()["src_port"].to_list()
    assert ports == sorted(set(range(len(flows))) - set(bad))


def test_an_arrow_stream_is_read_in_pieces_that_keep_their_dictionaries(tmp_path, monkeypatch):
    monkeypatch.setattr(arrow, "_PIECE_BYTES", 1)
    table = pl.read_csv(VARIANTS["clean"][0]).drop("src_ip").to_arrow()
    sources = ["10.0.0.1", "10.0.0.1", "10.0.0.2", "10.0.0.2"]
    parts = [
        table.append_column("src_ip", pyarrow.array([source] * len(table)).dictionary_encode())
        for source in sources
    ]
    with pyarrow.ipc.new_stream(str(path := tmp_path / "flows"), parts[0].schema) as writer:
        for part in parts:
            writer.write_table(part)
    pieces = list(read_flows(path, SCHEMA))
    assert [set(piece.text("src_ip")) for piece in pieces] == [{source} for source in sources]
    np.testing.assert_array_equal(Flows.concat(pieces).values, np.tile(CLEAN, (4, 1)))
    path.write_bytes(path.read_bytes()[:-100])
    with pytest.raises(UnreadableFlows, match="not readable Arrow"):
        list(read_flows(path, SCHEMA))


def test_a_long_array_is_cut_between_flows_whatever_they_hold(read, monkeypatch):
    monkeypatch.setattr(files, "_BLOCK_CHARS", 7_001)
    odd = {"src_ip": '}, {"a', "tags": [{"a": 1}, {"b": 2}]}
    flows = read(json.dumps([dict(zip(HEADER, row, strict=True)) | odd for row in ROWS]).encode())
    np.testing.assert_array_equal(flows.values, CLEAN)


def test_a_small_arrow_body_that_claims_too_much_is_refused_unopened(monkeypatch):
    packed, options = io.BytesIO(), pyarrow.ipc.IpcWriteOptions(compression="zstd")
    table = pyarrow.table({"a": ["x" * (MAX_BODY_BYTES + 1)]})
    with pyarrow.ipc.new_stream(packed, table.schema, options=options) as writer:
        writer.write_table(table)
    monkeypatch.delattr(pl, "read_ipc_stream")
    assert packed.tell() < 10_000
    with pytest.raises(TooLarge):
        arrow.read_arrow(packed.getvalue())

from datetime import UTC, datetime

import numpy as np
import polars as pl
import pytest

from flowsieve.errors import WrongColumns
from flowsieve.flows.labels import read_labels
from flowsieve.flows.times import epoch_seconds
from flowsieve.lifecycle import training_set
from flowsieve.lifecycle.training_set import load_training_set
from flowsieve.sources.formats.bodies import BodyReader
from tests.sources.variants import HEADER, ROWS, VARIANTS, as_csv
from tests.support import shared


@pytest.mark.parametrize(
    ("labels", "meaning"),
    [
        (["BENIGN", "Benign", " normal", "normal.", "0", "0.0"], "benign"),
        (["", None, "No Label", "NeedManualLabel", "needmanuallabel"], None),
        (["1", "1.0"], "attack"),
        (["Web Attack \ufffd XSS", "Web Attack – XSS", "Web Attack - XSS"], "Web Attack XSS"),
    ],
)
def test_labels(labels, meaning):
    assert read_labels(pl.Series(labels)).to_list() == [meaning] * len(labels)


@pytest.mark.parametrize(
    "stamp",
    [
        "2017-07-06 14:00:00", "2017-07-06 14:00:00.000", "06/07/2017 14:00:00", "6/7/2017 14:00",
        "06/07/2017 02:00:00 PM", "06/07/2017 02:00:00 p.m.", "06/07/2017 02:00:00 下午",
        "2017-07-06T14:00:00Z", "2017-07-06T16:00:00+02:00", "2017-07-06T14:00:00",
        "1499349600", "1499349600000", "06.07.2017 14:00", "2017/07/06 14:00:00",
        "2017-07-06 16:00:00.000000+02:00",
    ],
)  # fmt: skip
def test_timestamps(stamp):
    expected = datetime(2017, 7, 6, 14, tzinfo=UTC).timestamp()
    stamps = pl.Series([stamp, "10/01/1970 03:04:26", "soon", None])
    assert epoch_seconds(stamps).to_list() == [expected, None, None, None]


@pytest.mark.parametrize("name", VARIANTS)
def test_every_variant_trains_on_the_same_rows(name, tmp_path):
    (clean := tmp_path / "clean").write_bytes(VARIANTS["clean"][0])
    (variant := tmp_path / "variant").write_bytes(VARIANTS[name][0])
    expected, found = load_training_set([clean]), load_training_set([variant])
    assert found.schema == expected.schema
    np.testing.assert_array_equal(found.unlabelled.values, expected.unlabelled.values)


def test_a_rows_own_label_wins_over_the_option_and_case_does_not_split_a_family(tmp_path):
    labels = ["BENIGN", "Scan", "SCAN", ""]
    rows = [[*row, label] for row, label in zip(ROWS, labels, strict=False)]
    (path := tmp_path / "flows.csv").write_bytes(as_csv([*HEADER, "Label"], rows))
    data = load_training_set([path], attacks=[path], benign=[path])
    assert (len(data.benign), len(data.unlabelled)) == (4, 1)
    assert data.attack_names == ["Scan"] * 6 + ["attack"]


def test_a_long_input_is_sampled_evenly_and_a_rare_family_is_kept_whole(tmp_path, monkeypatch):
    monkeypatch.setattr(training_set, "MAX_ROWS_KEPT", 1_000)
    label = pl.Series(["", "flood"] * 10_000).scatter([1, 3, 5], "rare")
    table = pl.DataFrame({"a": range(20_000), "b": 1, "label": label})
    table.write_csv(path := tmp_path / "flows.csv")
    data = load_training_set([path])
    assert (len(data.unlabelled), data.unlabelled.seen) == (1_000, 10_000)
    assert 9_000 < data.unlabelled.values[:, 0].mean() < 11_000
    assert (data.attack_names.count("flood"), data.attack_names.count("rare")) == (500, 3)


def test_a_table_trains_on_its_own_columns_without_those_that_leak(tmp_path):
    (path := tmp_path / "flows.csv").write_text(
        "id,ts,src_ip,proto,% Time,Bytes,label,type\n"
        + "".join(
            f"{n},{n},10.0.0.{n},{'TCP' if n else 'udp'},{n or ' '},9,1,xss\n" for n in range(9)
        )
    )
    data = load_training_set([path])
    assert data.schema.features == ("Bytes", "% Time", "proto")
    assert data.schema.categories == {"proto": ("tcp", "udp")}
    assert set(data.left_out) == {"id", "ts", "src_ip", "label", "type"}
    assert data.attack_names == ["xss"] * 9
    body = b'[{"proto":"UDP","bytes":1,"% Time":2},{"proto":"gre","bytes":1,"% Time":null}]'
    values = BodyReader(data.schema).read(body, "json").values
    np.testing.assert_array_equal(values, [[1, 2, 1], [1, np.nan, -1]])


def test_files_that_do_not_share_their_columns_are_refused(tmp_path):
    (flows := tmp_path / "flows.csv").write_bytes(VARIANTS["clean"][0])
    (other := tmp_path / "other.csv").write_text("a,b\n1,2\n")
    with pytest.raises(WrongColumns, match=r"other\.csv"):
        load_training_set([flows], attacks=[other])


@pytest.mark.parametrize(
    ("path", "features", "left_out"),
    [
        ("nsl-kdd/KDDTest+.txt.gz", 41, {"label", "difficulty"}),
        ("unsw-nb15/testing-set.csv.gz", 42, {"id", "label", "attack_cat"}),
    ],
)
def test_publishers_tables_work_as_they_come(path, features, left_out):
    data = load_training_set([shared("data", path)])
    assert (len(data.schema.features), set(data.left_out)) == (features, left_out)
    assert len(data.schema.categories) == 3
    assert len(data.benign) > 9_000
    assert len(set(data.attack_names)) >= 9

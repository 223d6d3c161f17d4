"""However a file is written and wherever it is cut, the service reads the same flows."""

import gzip
import io
import json

import numpy as np
import polars as pl
import pytest

from flowsieve.agent.batches import Lines
from flowsieve.agent.replay import file_batches
from flowsieve.flows import Flows
from flowsieve.sources.formats.bodies import BodyReader
from flowsieve.sources.formats.files import read_flows, read_tables
from flowsieve.sources.registry import infer_schema
from tests.support import shared


def read(batches, schema):
    reader = BodyReader(schema)
    parts = [reader.read(batch.body, batch.kind) for batch in batches]
    assert [len(part) for part in parts] == [len(batch.places) for batch in batches]
    return Flows.concat(parts)


def trickled(content, size):
    lines = Lines()
    pieces = (content[at : at + size] for at in range(0, len(content), size))
    return [batch for piece in pieces for batch in lines.feed(piece)] + lines.feed(b"", last=True)


def reordered(rows):
    return [",".join(row.split(",")[::-1]) for row in rows]


def frame(rows):
    return pl.read_csv("\n".join(rows).encode())


def packed(rows, write):
    write(frame(rows), file := io.BytesIO())
    return file.getvalue()


TEXTS = {
    "clean": lambda rows: "\n".join(rows) + "\n",
    "no last newline": lambda rows: "\n".join(rows),
    "bom and crlf": lambda rows: "\ufeff" + "\r\n".join(rows) + "\r\n",
    "cr": lambda rows: "\r".join(rows) + "\r",
    "title": lambda rows: "\n".join(["Office flows", "Exported,Tuesday", "", *rows]),
    "tabs": lambda rows: "\n".join(rows).replace(",", "\t"),
    "decimal commas": lambda rows: "\n".join(rows).replace(",", ";").replace(".", ","),
    "empty rows": lambda rows: "\n".join([*rows[:5], *[",," * 41] * 9, "", *rows[5:]]),
    "repeated header": lambda rows: "\n".join([*rows[:5], rows[0], rows[0], *rows[5:]]),
    "changed header": lambda rows: "\n".join([*rows[:5], *reordered([rows[0], *rows[5:]])]),
    "upper case": lambda rows: "\n".join([rows[0].upper().replace(",", ", "), *rows[1:]]),
    "ndjson": lambda rows: "\ufeff" + frame(rows).write_ndjson().replace("\n", "\r\n\n"),
}
FINISHED = {
    "gzip": lambda rows: gzip.compress(TEXTS["clean"](rows).encode()),
    "json": lambda rows: json.dumps(frame(rows).to_dicts(), indent=1).encode(),
    "parquet": lambda rows: packed(rows, pl.DataFrame.write_parquet),
    "gzip parquet": lambda rows: gzip.compress(packed(rows, pl.DataFrame.write_parquet)),
    "arrow": lambda rows: packed(rows, pl.DataFrame.write_ipc),
}


@pytest.fixture(scope="module")
def rows(sample):
    return sample.csv(0, 12).splitlines()


@pytest.fixture(scope="module")
def clean(rows, demo_model):
    return BodyReader(demo_model.schema).read("\n".join(rows).encode(), "csv").values


@pytest.mark.parametrize("size", [23, 1_500, 10**6])
@pytest.mark.parametrize("form", TEXTS)
def test_text_in_any_form_and_cut_anywhere(rows, clean, demo_model, form, size):
    flows = read(trickled(TEXTS[form](rows).encode(), size), demo_model.schema)
    assert flows.errors == {}
    np.testing.assert_array_equal(flows.values, clean)


@pytest.mark.parametrize("form", FINISHED)
def test_finished_files(rows, clean, demo_model, tmp_path, form):
    (path := tmp_path / "flows").write_bytes(FINISHED[form](rows))
    batches = list(file_batches(path, rows=5))
    assert [len(batch.places) for batch in batches] == [5, 5, 2]
    np.testing.assert_array_equal(read(batches, demo_model.schema).values, clean)


@pytest.mark.parametrize("size", [23, 10**6])
def test_bad_rows_are_traced_to_their_lines(rows, demo_model, size):
    text = ["Title", *rows[:3], "", rows[3] + ",1", rows[0], rows[4], rows[5][:90]]
    batches = trickled("\n".join(text).encode().replace(b"benign", b"\x96"), size)
    places = [place for batch in batches for place in batch.places]
    assert places == [3, 4, 6, 8, 9]
    assert [places[row] for row in read(batches, demo_model.schema).errors] == [6, 9]


def test_real_files_read_as_they_do_whole(tmp_path):
    datasets = [min(one.glob("*.gz"), default=None) for one in shared("data").iterdir()]
    paths = [*shared("meters", "output").glob("*.csv"), *filter(None, datasets)]
    assert any("kdd" in str(path).lower() for path in paths)
    for path in paths:
        with (gzip.open if path.suffix == ".gz" else open)(path, "rb") as file:
            content = b"".join(file.readlines(12_000))
        (head := tmp_path / "head").write_bytes(content)
        schema = infer_schema(list(read_tables(head)))[0]
        whole = Flows.concat(list(read_flows(head, schema)))
        cut = read(trickled(content, 1_000), schema)
        np.testing.assert_array_equal(cut.values, whole.values, str(path))

"""Real meters' output and the published datasets."""

import itertools
import json

import numpy as np
import polars as pl
import pytest

from flowsieve.errors import WrongColumns, WrongMeter
from flowsieve.flows import Flows, Schema
from flowsieve.flows.columns import FEATURES, GAPS, RATES
from flowsieve.flows.meters import METERS
from flowsieve.sources.formats.bodies import BodyReader
from flowsieve.sources.formats.files import read_flows, read_tables
from flowsieve.sources.registry import infer_schema
from tests.support import shared

OUTPUTS = {
    "java-2018-04.csv": "legacy",
    "java-2018-04-jnetpcap13.csv": "legacy",
    "java-2018-07.csv": "legacy",
    "java-2020-06.csv": "v4",
    "java-v4-master.csv": "v4",
    "java-engelen.csv": "engelen",
    "py-0.2.0.csv": "python",
    "py-datthinh.csv": "python",
    "py-0.4.2.csv": "python-seconds",
    "py-0.5.0.csv": "python-seconds",
    "nfstream-6.6.0.csv": "nfstream",
}
DATASETS = {
    "ids2017": "legacy",
    "ids2017-addresses": "legacy",
    "ids2018": "legacy",
    "ids2017-corrected": "engelen",
    "nsl-kdd": "table",
    "unsw-nb15": "table",
}


def cic(meter):
    return Schema(meter, FEATURES, may_be_blank=RATES + GAPS)


def read(path, schema):
    return Flows.concat(list(read_flows(path, schema)))


def test_every_published_header_holds_each_feature_once():
    headers = sorted(shared("meters", "headers").iterdir())
    assert len(headers) >= 13
    for path in headers:
        layout = cic("legacy").locate(tuple(path.read_text().strip("\r\n").split(",")))
        assert len(set(layout.features)) == len(FEATURES), path.name


@pytest.mark.parametrize(("name", "meter"), OUTPUTS.items())
def test_each_meter_is_recognised_and_read_whole(name, meter):
    path = shared("meters", "output", name)
    schema, _ = infer_schema(list(read_tables(path)))
    flows = read(path, schema)
    assert (schema.meter, flows.errors) == (meter, {})
    assert len(flows) == len(path.read_text().splitlines()) - 1
    assert flows.endpoints().null_count().sum_horizontal().item() == 0
    for row in range(len(flows)):  # The Python meter posts them one at a time.
        schema.check_meter(flows.values[row : row + 1])


@pytest.mark.parametrize(("folder", "meter"), DATASETS.items())
def test_each_dataset_is_read_whole_and_no_single_row_is_refused(folder, meter):
    for path in sorted(shared("data", folder).iterdir()):
        schema, _ = infer_schema([next(read_tables(path))])
        flows = read(path, schema)
        assert schema.meter in (meter, "unknown"), path.name
        assert len(flows), path.name
        assert flows.errors == {}, path.name
        if schema.is_cicflowmeter:
            test = schema.meter_test
            assert not any(test.contradicts(row[None], meter) for row in flows.values), path.name


def test_another_meters_flows_are_refused_with_both_names():
    for (name, found), expected in itertools.product(OUTPUTS.items(), set(OUTPUTS.values())):
        if "nfstream" not in (found, expected) and found != expected:
            with pytest.raises(WrongMeter, match="flowsieve train") as refusal:
                read(shared("meters", "output", name), cic(expected))
            assert METERS[found] in str(refusal.value)
            assert METERS[expected] in str(refusal.value)


def test_nfstream_flows_are_named_when_a_cicflowmeter_model_refuses_them():
    with pytest.raises(WrongColumns, match=r"legacy.*NFStream"):
        read(shared("meters", "output", "nfstream-6.6.0.csv"), cic("legacy"))


def test_legacy_flows_under_the_python_meters_names_are_still_legacy():
    values = read(shared("meters", "output", "java-2018-04.csv"), cic("legacy")).values
    renamed = pl.DataFrame(values, FEATURES, orient="row").write_csv().encode()
    np.testing.assert_array_equal(BodyReader(cic("legacy")).read(renamed, "csv").values, values)


@pytest.mark.parametrize(("version", "meter"), [("0.2.0", "python"), ("0.5.0", "python-seconds")])
def test_the_python_meters_requests_are_read(version, meter):
    reader = BodyReader(cic(meter))
    for line in shared("meters", "output", f"requests-{version}.jsonl").read_text().splitlines():
        body = json.loads(line)["body"]
        flows = reader.read(body.encode(), "json")
        assert flows.values[0, 0] == np.float32(json.loads(body)["flow_duration"])

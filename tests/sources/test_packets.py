import gzip
import sys

import numpy as np
import pytest

from flowsieve.errors import FlowsieveError, UnreadableFlows, WrongColumns
from flowsieve.flows import Flows
from flowsieve.sources.formats.files import read_flows, read_tables
from flowsieve.sources.registry import infer_schema
from tests.support import shared


@pytest.fixture
def capture():
    return shared("meters", "output", "sample.pcap")


@pytest.fixture
def reference():
    return shared("meters", "output", "nfstream-6.6.0.csv")


def test_a_capture_gives_what_nfstream_itself_writes(capture, reference, tmp_path):
    (zipped := tmp_path / "capture").write_bytes(gzip.compress(capture.read_bytes()))
    (own,), (theirs,) = read_tables(zipped), read_tables(reference)
    assert own.header == theirs.header
    schema = infer_schema([own])[0]
    assert schema.meter == "nfstream"
    assert not [name for name in schema.features if name.endswith(("seen_ms", "_port", "_mac"))]

    def values(path):
        flows = Flows.concat(list(read_flows(path, schema)))
        return flows.values[np.lexsort(flows.values.T)]

    np.testing.assert_array_equal(values(capture), values(reference))


def test_another_meters_model_is_named(capture, demo_model):
    with pytest.raises(WrongColumns, match=r"Python cicflowmeter.*NFStream.*flowsieve train"):
        list(read_flows(capture, demo_model.schema))


def test_the_missing_extra_is_named(capture, monkeypatch):
    monkeypatch.setitem(sys.modules, "nfstream", None)
    with pytest.raises(FlowsieveError, match="pcap extra"):
        list(read_tables(capture))


@pytest.mark.parametrize(("size", "reason"), [(10, "truncated"), (24, "no IP packet")])
def test_a_capture_with_nothing_to_read_says_why(capture, tmp_path, size, reason):
    (cut := tmp_path / "cut.pcap").write_bytes(capture.read_bytes()[:size])
    with pytest.raises(UnreadableFlows, match=reason):
        list(read_tables(cut))

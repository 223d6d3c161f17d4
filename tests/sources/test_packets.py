import gzip
import sys

import numpy as np
import pytest

import flowsieve
from flowsieve.errors import FlowsieveError, UnreadableFlows, WrongColumns
from flowsieve.flows import Flows
from flowsieve.flows.table import START
from flowsieve.sources.formats.files import read_flows, read_tables
from flowsieve.sources.registry import infer_schema
from tests.sources.frames import ethernet, pcap, pcapng, tcp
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


def connections(numbers, frame):
    """Three packets each. `frame` is given the packet, and whether it is the server's."""
    for number in numbers:
        time, ports = 1_700_000_000.25 + number, (40_000 + number, 80)
        yield time, frame(tcp("10.0.0.1", "10.0.0.2", *ports, 0x02), False)
        yield time + 0.125, frame(tcp("10.0.0.2", "10.0.0.1", *ports[::-1], 0x12), True)
        yield time + 0.25, frame(tcp("10.0.0.1", "10.0.0.2", *ports, 0x18, 100), False)


LINKS = {
    "ethernet": (1, lambda packet, _: ethernet(packet)),
    "802.1ad": (1, lambda packet, _: ethernet(packet, b"\x88\xa8\0\x05\x81\0\0\x07")),
    "tagged one way": (1, lambda packet, back: ethernet(packet, b"\x81\0\0\x07" * back)),
    "raw": (101, lambda packet, _: packet),
    "loopback": (0, lambda packet, _: b"\x02\0\0\0" + packet),
    "cooked": (113, lambda packet, _: bytes(14) + b"\x08\0" + packet),
    "tcpdump -i any": (276, lambda packet, _: b"\x08\0" + bytes(18) + packet),
    "nflog": (
        239,
        lambda packet, _: b"\x02\0\0\0\x05\0\x0a\0x\0\0\0%c\0\x09\0" % (len(packet) + 4) + packet,
    ),
}


def read_capture(tmp_path, content):
    (path := tmp_path / "capture").write_bytes(content)
    flows = flowsieve.read(path).sort("start")
    assert flows.select(START).to_series().to_list() == [
        1_700_000_000.25 + port - 40_000 for port in flows["src_port"]
    ]
    return flows.select("src_packets", "dst_packets", "src_bytes").rows()


def test_every_kind_of_link_in_one_capture_of_joined_files(tmp_path, caplog):
    parts = [
        (link, list(connections(range(5 * at, 5 * at + 5), frame)))
        for at, (link, frame) in enumerate(LINKS.values())
    ]
    joined = pcap(parts[0][1], order=">", ticks=10**9) + pcap(parts[1][1]) + pcapng(parts[2:])
    assert read_capture(tmp_path, joined) == [(2, 1, 100)] * 40
    assert caplog.text == ""


@pytest.mark.parametrize("pack", [bytes, lambda whole: gzip.compress(whole, 0)])
def test_a_capture_that_is_cut_short_is_read_that_far_and_says_so(pack, tmp_path, caplog):
    whole = pack(pcap(connections(range(40), LINKS["ethernet"][1])))
    assert len(read_capture(tmp_path, whole[: len(whole) // 2])) == 20
    assert caplog.text.count("truncated or damaged after 59 packets") == 1


def test_an_unknown_link_type_is_counted_and_named(tmp_path, caplog):
    known, unknown = (1, list(connections([0], LINKS["ethernet"][1]))), (147, [(1, b"?" * 60)] * 2)
    assert len(read_capture(tmp_path, pcapng([known, unknown]))) == 1
    assert "2 of its 5 packets have link type 147" in caplog.text
    with pytest.raises(UnreadableFlows, match=r"link type 147.*editcap"):
        read_capture(tmp_path, pcapng([unknown]))

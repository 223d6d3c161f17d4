import gzip
import os
import subprocess
import sys

import numpy as np
import polars as pl
import pytest

from flowsieve.errors import FlowsieveError, UnreadableFlows, WrongColumns
from flowsieve.flows import Flows
from flowsieve.flows.files import read_flows, read_tables
from flowsieve.flows.inference import infer_schema
from flowsieve.stream.names import STREAM
from tests.stream.sample import logged
from tests.support import FLOWSIEVE, Redis, Server, program, run, shared

# Runs in a network namespace that has only its own loopback. Redis is on a Unix socket.
LIVE = """
import fcntl, socket, struct, subprocess, sys
SET_FLAGS, UP = 0x8914, 0x41
fcntl.ioctl(socket.socket(), SET_FLAGS, struct.pack("16sH14x", b"lo", UP))
watch = subprocess.Popen(sys.argv[1:], stderr=subprocess.PIPE, text=True)
assert any("Capturing" in line for line in watch.stderr)
with socket.socket(type=socket.SOCK_DGRAM) as udp:
    udp.bind(("127.0.0.1", 9999))
    for _ in range(3):
        udp.sendto(b"x" * 40, ("127.0.0.1", 9999))
watch.terminate()
sys.exit(watch.wait(30))
"""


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


def test_captures_train_a_model_and_are_scored_with_one_command(tmp_path):
    captures, model = sorted(shared("data", "pcap").iterdir()), tmp_path / "model"
    trained = run("train", *captures, "--out", model)
    assert trained.returncode == 0, trained.stderr
    scored = run("score", *captures, "--model", model)
    scores = pl.read_csv(scored.stdout.encode())
    assert scores.height == sum(t.cells.height for path in captures for t in read_tables(path))
    assert scores["score"].is_finite().sum() == scores.height
    with Server(tmp_path / "server", "--model", model) as server:
        assert run("watch", captures[0], "--to", server.url).returncode == 0
        served = sorted(flow["flowsieve_score"] for flow in logged(server))
    assert len(served) > 100
    assert served == pytest.approx(sorted(scores["score"][: len(served)]), rel=1e-5)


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


def test_live_capture_sends_the_open_flows_when_it_is_stopped(tmp_path):
    isolated = [program("unshare"), "--net", *([] if os.geteuid() == 0 else ["--map-root-user"])]
    if subprocess.run([*isolated, "true"]).returncode:
        program("network namespaces")
    socket = tmp_path / "r"
    with Redis(tmp_path, "--unixsocket", socket) as broker:
        watch = [FLOWSIEVE, "watch", "lo", "--to", f"unix://{socket}"]
        subprocess.run([*isolated, sys.executable, "-c", LIVE, *watch], check=True, timeout=60)
        ((_, entry),) = broker.client.xrange(STREAM)
    flows = pl.read_csv(entry[b"body"])
    assert flows.select("dst_port", "bidirectional_bytes").rows() == [(9999, 120)]

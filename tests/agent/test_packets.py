import os
import subprocess
import sys

import polars as pl
import pytest

from flowsieve.sources.formats.files import read_tables
from flowsieve.store.streams import STREAM
from tests.agent.sample import logged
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

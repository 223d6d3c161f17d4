"""What a sender tells its destination, and passes on from it."""

import json
import threading
import time
from datetime import UTC, datetime
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from flowsieve.store.streams import STREAM
from tests.support import FLOWSIEVE, Process, Server, eventually, run


@pytest.fixture
def flows(tmp_path):
    (path := tmp_path / "flows.csv").write_text("src_ip,a,b\n10.0.0.1,1,2\n")
    return path


def test_the_site_is_sent_only_when_given_and_each_notice_is_logged_once(flows):
    sites, notices = [], iter(["No model.", "No model.", "Something else.", None])

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            self.rfile.read(int(self.headers["Content-Length"]))
            sites.append(self.headers["X-Flowsieve-Site"])
            self.send_response(200)
            self.end_headers()
            reply = {"model": None, "is_anomaly": [None], "rejected": [], "notice": next(notices)}
            self.wfile.write(json.dumps(reply).encode())

    with HTTPServer(("127.0.0.1", 0), Handler) as service:
        threading.Thread(target=service.serve_forever, daemon=True).start()
        to = f"http://127.0.0.1:{service.server_port}"
        said = run("send", flows, flows, flows, "--to", to, "--site", "leeds").stderr
        run("send", flows, "--to", to)
        service.shutdown()
    assert sites == ["leeds", "leeds", "leeds", None]
    assert (said.count("No model."), said.count("Something else.")) == (1, 1)


def test_a_stream_entry_carries_the_site(flows, redis_server):
    run("send", flows, "--to", redis_server.url, "--site", "leeds")
    assert "site's name" in run("send", flows, "--to", redis_server.url, "--site", "a b").stderr
    assert [entry[b"site"] for _, entry in redis_server.client.xrange(STREAM)] == [b"leeds"]


def test_a_worker_takes_the_senders_options_and_clock(redis_server, tmp_path):
    (path := tmp_path / "flows.csv").write_text("who,when,a,b\n10.0.0.1,3/5/2024 6:00,1,2\n")
    options = ("--column", "src_ip=who", "--column", "timestamp=when", "--time-format", "day-first")
    run("send", path, "--to", redis_server.url, "--sensor", "edge", *options)
    ((_, entry),) = redis_server.client.xrange(STREAM)
    slow = entry | {b"sensor": b"slow", b"clock": float(entry[b"clock"]) - 600}
    redis_server.client.xadd(STREAM, slow)
    command = [FLOWSIEVE, "worker", "--redis", redis_server.url, "--data", tmp_path / "worker"]
    with (
        Process(command, tmp_path / "log"),
        Server(tmp_path, "--redis", redis_server.url) as server,
    ):
        eventually(lambda: len(server.http.get("/status").json()["sensors"]) == 2)
        edge, slow = server.http.get("/status").json()["sensors"]
        assert server.metric('flowsieve_sensor_clock_error_seconds{sensor="slow"}') < -590
    assert abs(edge["clock_error"]) < 5
    age = time.time() - datetime(2024, 5, 3, 6, tzinfo=UTC).timestamp()
    assert (edge["delay"], slow["delay"]) == pytest.approx((age, age - 600), abs=60)

"""Faults, with real processes."""

import json
import resource
import signal
import socket
import threading
from contextlib import contextmanager, suppress

import httpx
import pytest

from flowsieve import demo
from tests.server.calls import flagged, incidents, labelled, score, verdict, verdict_ids
from tests.support import Server, eventually, stopped


@contextmanager
def killed(redis):
    redis.kill()
    yield
    redis.start()


@contextmanager
def full(redis):
    redis.client.config_set("maxmemory", 1)
    yield
    redis.client.config_set("maxmemory", 0)


@pytest.fixture
def on_redis(tmp_path, redis_server):
    with Server(tmp_path, "--model", demo.MODEL, "--redis", redis_server.url) as server:
        yield server


def store_state(server):
    return server.http.get("/healthz").json()["store"]


@pytest.mark.parametrize("fault", [killed, stopped, full])
def test_scoring_goes_on_without_redis_and_everything_recovers(
    fault, on_redis, redis_server, beacon, demo_flows
):
    server, scan = on_redis, labelled(demo_flows, "Port scan")
    kept = verdict(server, "attack", beacon.head(5)).json()["id"]
    with fault(redis_server):
        caught = flagged(server, beacon)
        assert caught > 0.95 * len(beacon)
        eventually(lambda: store_state(server) == "down")
        assert server.metric("flowsieve_store_up") == 0
        assert server.http.get("/readyz").status_code == 200
        refused = verdict(server, "attack", scan.head(1))
        assert (refused.status_code, refused.headers["Retry-After"]) == (503, "1")
        caught += flagged(server, scan)
        if fault is full:
            assert server.http.get("/incidents").status_code == 200
    eventually(lambda: store_state(server) == "up")
    assert verdict_ids(server) == [kept]
    assert sum(one["flows"] for one in incidents(server)) == caught
    assert verdict(server, "attack", scan.head(1)).status_code == 201


def test_an_emptied_redis_is_noticed_and_refilled(on_redis, redis_server, beacon, tmp_path):
    kept, undone = (verdict(on_redis, "attack", beacon.head(5)).json()["id"] for _ in range(2))
    on_redis.http.delete(f"/verdicts/{undone}").raise_for_status()
    on_redis.http.put("/model", content=on_redis.http.get("/model/bundle").content)
    redis_server.client.flushall()
    assert flagged(on_redis, beacon) > 0.95 * len(beacon)
    eventually(lambda: on_redis.metric("flowsieve_store_losses_total") == 1)
    with Server(tmp_path / "newcomer", "--redis", redis_server.url) as newcomer:
        assert verdict_ids(newcomer) == [kept]
        eventually(lambda: newcomer.http.get("/healthz").json()["mode"] == "scoring")
        assert flagged(newcomer, beacon) > 0.95 * len(beacon)


def test_a_service_started_before_redis_finds_it(on_redis, redis_server, beacon):
    kept = verdict(on_redis, "attack", beacon.head(5)).json()["id"]
    on_redis.kill()
    with killed(redis_server):
        assert store_state(on_redis.start()) == "down"
        assert len(score(on_redis, beacon)["scores"]) == len(beacon)
    eventually(lambda: verdict_ids(on_redis) == [kept])


def test_no_acknowledged_verdict_is_lost_when_the_service_is_killed(server, beacon):
    acknowledged = []

    def give():
        with suppress(httpx.TransportError):
            for _ in range(2_000):
                acknowledged.append(verdict(server, "attack", beacon.head(1)).json()["id"])

    for round_ in range(1, 4):
        (analyst := threading.Thread(target=give)).start()
        eventually(lambda round_=round_: len(acknowledged) > 7 * round_)
        server.kill()
        analyst.join()
        assert set(acknowledged) <= set(verdict_ids(server.start()))


@pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="needs Linux's prlimit")
def test_a_full_disk_stops_neither_scoring_nor_recovery(server, beacon, demo_flows):
    def allow_files_of(size):
        # Writes then fail as they do on a full disk, without needing the right to mount one.
        resource.prlimit(server.popen.pid, resource.RLIMIT_FSIZE, (size, resource.RLIM_INFINITY))

    kept = verdict(server, "attack", beacon.head(5)).json()["id"]
    allow_files_of(1_000)
    caught = flagged(server, demo_flows)
    eventually(
        lambda: server.metric("flowsieve_flow_log_up") == 0 and store_state(server) == "down"
    )
    assert verdict(server, "benign", beacon.head(1)).status_code == 503
    assert server.metric('flowsieve_dropped_total{what="logged_flows"}') == len(demo_flows)
    allow_files_of(resource.RLIM_INFINITY)
    caught += flagged(server, demo_flows)
    eventually(lambda: server.metric("flowsieve_flow_log_up") == 1 and store_state(server) == "up")
    assert sum(one["flows"] for one in incidents(server)) == caught
    server.kill()
    assert verdict_ids(server.start()) == [kept]


def test_sigterm_finishes_the_request_in_flight_and_flushes_incidents(server, demo_flows):
    body = json.dumps(labelled(demo_flows, "Port scan").to_dicts()).encode()
    head = f"POST /score HTTP/1.1\r\nHost: localhost\r\nContent-Length: {len(body)}\r\n"
    with socket.create_connection(("127.0.0.1", server.port)) as sender:
        sender.sendall(f"{head}Expect: 100-continue\r\n\r\n".encode())
        assert sender.recv(100).startswith(b"HTTP/1.1 100")
        server.popen.send_signal(signal.SIGTERM)
        eventually(lambda: socket.socket().connect_ex(("127.0.0.1", server.port)) != 0)
        sender.sendall(body)
        answer = json.loads(sender.makefile("rb").read().partition(b"\r\n\r\n")[2])
    assert server.popen.wait(30) == 0
    assert [one["flows"] for one in incidents(server.start())] == [sum(answer["is_anomaly"])]

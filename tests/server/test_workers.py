"""Workers, sensors and replicas on a real Redis."""

import threading
import time
from contextlib import ExitStack, contextmanager, suppress

import httpx
import pytest
import redis

from flowsieve import demo
from flowsieve.agent.batches import Lines
from flowsieve.agent.destinations import RedisDestination, StreamFull
from flowsieve.agent.sender import Sender
from flowsieve.engine import Engine
from flowsieve.errors import FlowsieveError, StoreUnavailable
from flowsieve.server.stream.entries import Entries
from flowsieve.server.stream.worker import MAX_DELIVERIES, Worker
from flowsieve.stop import Stop
from flowsieve.store.streams import DEAD_LETTERS, GROUP, MAX_DEAD_LETTERS, MAX_ENTRIES, STREAM
from tests.agent.sample import append, arrived, flows_in_incidents, incidents, watch
from tests.server.driven import Driven
from tests.support import (
    FLOWSIEVE,
    SENSOR_ACL,
    Process,
    Redis,
    Server,
    eventually,
    free_port,
    stopped,
)

CSV = {"Content-Type": "text/csv"}


class WorkerProcess(Process):
    def __init__(self, log, *options, env=None):
        command = [FLOWSIEVE, "worker", "--data", log.parent / "data", "--claim-after", 1]
        super().__init__([*command, *options], log, env)

    def ready(self):
        return f"Reading {STREAM}" in self.log.read_text()


@pytest.fixture
def broker(tmp_path_factory):
    with Redis(tmp_path_factory.mktemp("redis"), "--user", *SENSOR_ACL.split()[1:]) as server:
        server.sensor_url = server.url.replace("//", "//sensor:PASSWORD@")
        yield server


def enqueue(broker, text, rows=1_000):
    sender = Sender(RedisDestination(broker.sensor_url), "test", Stop())
    for batch in Lines(rows).feed(text.encode(), last=True):
        sender.send(batch, "flows")


def pending(broker):
    return sum(group["pending"] for group in broker.client.xinfo_groups(STREAM))


@contextmanager
def working(broker, entries=None):
    service, stop = Driven(broker.log.parent / "data", redis=broker.url), Stop()
    worker = Worker(service, entries or Entries(broker.url), stop, claim_after=0.1)
    (thread := threading.Thread(target=worker.run)).start()
    try:
        yield service
    finally:
        stop.requested = True
        thread.join()


def recorded(service):
    with suppress(StoreUnavailable):  # A full Redis can still be read.
        service.detect()
    return service.flows_in_incidents()


def test_three_workers_through_a_kill_and_a_redis_restart(broker, sample, tmp_path):
    options, path = ("--model", demo.MODEL, "--redis", broker.url), tmp_path / "flows.csv"
    with ExitStack() as stack:
        server = stack.enter_context(Server(tmp_path / "server", *options))
        workers = [WorkerProcess(tmp_path / f"worker-{n}.log", *options) for n in range(3)]
        for worker in workers:
            stack.enter_context(worker)
        with stopped(workers[1]), stopped(workers[2]):
            # Once their reads have timed out, whatever is pending is the first worker's.
            eventually(lambda: broker.client.info("clients")["blocked_clients"] <= 1)
            written = 0
            while workers[0].popen.poll() is None:
                enqueue(broker, sample.csv(written, written := written + 2_000), rows=50)
                with stopped(workers[0]):
                    if pending(broker):
                        workers[0].popen.kill()
                        workers[0].popen.wait()
            assert pending(broker)
            enqueue(broker, sample.csv(written, written := written + 10_000), rows=50)
        path.write_text(sample.csv(written, written := written + 2_000))
        stack.enter_context(watch(path, broker.sensor_url, tmp_path))
        eventually(lambda: broker.client.xlen(STREAM) < 150)
        broker.kill()
        append(path, sample.lines(written, written := written + 2_000))
        eventually(lambda: "Trying again" in (tmp_path / "watch.log").read_text())
        broker.start()
        eventually(lambda: flows_in_incidents(server) >= written // 10, 60)
        eventually(lambda: broker.client.xlen(STREAM) == pending(broker) == 0)
        assert [worker.stop() for worker in workers[1:]] == [0, 0]
        # Every batch holds flagged flows, so an exact count shows that each was scored.
        assert flows_in_incidents(server) == written // 10
        assert not broker.client.exists(DEAD_LETTERS)


def test_an_entry_that_was_recorded_but_never_acknowledged_counts_once(broker, sample):
    class Unheard(Entries):
        def finish(self, entries):
            raise StoreUnavailable("Lost.")

    enqueue(broker, sample.csv(0, 200), rows=100)
    with working(broker, Unheard(broker.url)) as first:
        eventually(lambda: recorded(first) == 20)
    assert pending(broker) == 2
    with working(broker) as second:
        eventually(lambda: broker.client.xlen(STREAM) == 0)
    assert (second.intake.counts["scored"], recorded(second)) == (200, 20)


def test_nothing_is_acknowledged_or_dropped_while_incidents_cannot_be_written(
    broker, sample, monkeypatch
):
    monkeypatch.setattr("flowsieve.server.intake.MAX_WAITING_ROWS", 1)
    enqueue(broker, sample.csv(0, 10))
    with working(broker) as service:
        eventually(lambda: broker.client.xlen(STREAM) == 0)
    recorded(service)
    service.leader.leave(time.time())
    enqueue(broker, sample.csv(10, 410), rows=100)
    broker.client.config_set("maxmemory", 1)
    with working(broker) as service:
        eventually(lambda: broker.client.info("errorstats").get("errorstat_OOM", {}).get("count"))
        eventually(lambda: service.intake.counts["scored"] == 400)
        assert (broker.client.xlen(STREAM), recorded(service)) == (4, 1)
        broker.client.config_set("maxmemory", 0)
        eventually(lambda: broker.client.xlen(STREAM) == 0)
    assert (service.intake.counts["scored"], recorded(service)) == (400, 41)


def test_a_batch_lost_to_a_fault_in_the_background_is_taken_again(broker, sample, monkeypatch):
    flush = Driven.flush

    def after_a_fault(service):
        with monkeypatch.context() as patch:
            patch.setattr(Engine, "record", lambda *_: 1 / 0)
            service.intake.record()
        monkeypatch.setattr(Driven, "flush", flush)
        flush(service)

    monkeypatch.setattr(Driven, "flush", after_a_fault)
    enqueue(broker, sample.csv(0, 50))
    with working(broker) as service:
        eventually(lambda: broker.client.xlen(STREAM) == 0)
    assert (service.intake.counts["scored"], recorded(service)) == (100, 5)
    assert service.activity.histogram.sum() == 50


def test_unreadable_entries_go_to_a_bounded_dead_letter_stream(broker, sample):
    client = broker.client
    client.xgroup_create(STREAM, GROUP, "0", mkstream=True)
    deadly = client.xadd(STREAM, {"body": sample.csv(0, 10), "format": "csv"})
    client.xreadgroup(GROUP, "gone", {STREAM: ">"})
    client.xclaim(STREAM, GROUP, "gone", 0, [deadly], retrycount=MAX_DELIVERIES)
    with working(broker) as service:
        eventually(lambda: client.xlen(STREAM) == 0)
        assert b"never finished" in client.xrange(DEAD_LETTERS)[0][1][b"reason"]
        for _ in range(MAX_DEAD_LETTERS):
            client.xadd(STREAM, {"hello": b"\xff"})
        enqueue(broker, "a,b,c\n1,2,3\n")
        client.xadd(STREAM, {"body": sample.csv(0, 10), "format": "csv"})
        eventually(lambda: client.xlen(STREAM) == 0)
    assert (client.xlen(DEAD_LETTERS), recorded(service)) == (MAX_DEAD_LETTERS, 1)
    assert Entries(broker.url).backlog().dead_letters == MAX_DEAD_LETTERS + 2
    letter = client.xrevrange(DEAD_LETTERS, count=1)[0][1]
    assert (b"lack columns" in letter[b"reason"], letter[b"body"]) == (True, b"a,b,c\n1,2,3\n")


def test_a_worker_goes_on_after_redis_is_emptied(broker, sample):
    with working(broker) as service:
        eventually(lambda: broker.client.info("clients")["blocked_clients"])
        broker.client.flushall()
        enqueue(broker, sample.csv(0, 50))
        eventually(lambda: recorded(service) == 5)


def test_a_full_stream_makes_the_sender_wait(broker, sample):
    with broker.client.pipeline() as pipe:
        for number in range(MAX_ENTRIES):
            pipe.xadd(STREAM, {"number": number})
        ids = pipe.execute()
    with pytest.raises(StreamFull):
        RedisDestination(broker.sensor_url).take(*Lines().feed(sample.csv(0, 5).encode()), "test")
    (sending := threading.Thread(target=enqueue, args=(broker, sample.csv(0, 5)))).start()
    eventually(lambda: broker.client.info("commandstats")["cmdstat_xlen"]["calls"] > 3)
    assert [entry for entry, _ in broker.client.xrange(STREAM)] == ids
    broker.client.xdel(STREAM, ids[0])
    sending.join(30)
    assert broker.client.xrevrange(STREAM, count=1)[0][1][b"body"].decode() == sample.csv(0, 5)


def test_the_sensor_user_can_only_append(broker, sample):
    enqueue(broker, sample.csv(0, 5))
    sensor = redis.Redis.from_url(broker.sensor_url)
    for command in (
        f"XRANGE {STREAM} - +",
        f"XDEL {STREAM} 1-1",
        f"DEL {STREAM}",
        "XADD other * a b",
        "HGETALL flowsieve:verdicts",
    ):
        with pytest.raises(redis.exceptions.NoPermissionError):
            sensor.execute_command(*command.split())
    broker.sensor_url = broker.sensor_url.replace("PASSWORD", "wrong-secret")
    with pytest.raises(FlowsieveError, match="user and password") as refusal:
        enqueue(broker, sample.csv(0, 5))
    assert "wrong-secret" not in str(refusal.value)


def test_lag_metrics_and_a_worker_that_learns_then_follows_an_install(
    broker, sample, demo_model, tmp_path
):
    port, tokens = free_port(), {"FLOWSIEVE_METRICS_TOKEN": "metrics-secret"}
    with Server(tmp_path, "--redis", broker.url) as server:
        enqueue(broker, sample.csv(0, 30), rows=10)
        eventually(lambda: server.metric("flowsieve_stream_lag_entries") == 3)
        assert server.metric("flowsieve_stream_oldest_entry_seconds") > 0
        broker.client.xgroup_create(STREAM, GROUP, "0")
        broker.client.xreadgroup(GROUP, "gone", {STREAM: ">"}, count=1)
        eventually(lambda: server.metric("flowsieve_stream_pending_entries") == 1)
        assert server.metric("flowsieve_stream_lag_entries") == 2

        log = tmp_path / "worker.log"
        with WorkerProcess(log, "--redis", broker.url, "--port", port, env=tokens) as worker:
            eventually(lambda: arrived(server) == list(range(30)))
            server.http.put("/model", content=demo_model.bundle.zipped()).raise_for_status()
            enqueue(broker, sample.csv(30, 80))
            eventually(lambda: flows_in_incidents(server) == 5)

            http = httpx.Client(base_url=f"http://127.0.0.1:{port}", trust_env=False)
            assert http.get("/healthz").json()["mode"] == "scoring"
            assert http.get("/healthz", headers={"Host": "evil.example"}).status_code == 403
            assert http.get("/metrics").status_code == 401
            http.headers["Authorization"] = "Bearer metrics-secret"
            eventually(lambda: "flowsieve_stream_lag_entries 0.0" in http.get("/metrics").text)
            assert "flowsieve_stream_dead_letters_total 0.0" in http.get("/metrics").text
            with stopped(broker):
                assert "flowsieve_flows_scored_total 50.0" in http.get("/metrics").text
            assert worker.stop() == 0


def test_two_services_agree_on_incidents_threshold_and_bank(broker, sample, demo_flows, tmp_path):
    options = ("--model", demo.MODEL, "--redis", broker.url)

    def agreed(name):
        return (value := one.metric(name)) == other.metric(name) and value

    with Server(tmp_path / "one", *options) as one, Server(tmp_path / "other", *options) as other:
        for number, server in enumerate([one, other, one, other]):
            headers = CSV | {"Idempotency-Key": str(number % 3)}
            body = sample.csv(number % 3 * 100, number % 3 * 100 + 100)
            server.http.post("/score", content=body, headers=headers).raise_for_status()
        eventually(lambda: flows_in_incidents(one) == 30)
        assert incidents(one) == incidents(other)

        anchor, size = one.metric("flowsieve_threshold"), one.metric("flowsieve_bank_size")
        drifted = drifted_traffic(one, demo_flows)
        for _ in range(10):
            one.http.post("/score", content=drifted, headers=CSV).raise_for_status()
        eventually(lambda: agreed("flowsieve_threshold") not in (False, anchor))

        flows = demo_flows.filter(label="Beacon").head(3).to_dicts()
        verdict = {"verdict": "attack", "name": "Beacon", "flows": flows}
        other.http.post("/verdicts", json=verdict).raise_for_status()
        eventually(lambda: agreed("flowsieve_bank_size") > size)


def drifted_traffic(server, flows):
    """The more unusual benign flows, as a network that has changed would send them."""
    benign = flows.filter(label="benign")
    scores = server.http.post("/score", content=benign.write_csv(), headers=CSV).json()["scores"]
    unusual = benign.filter([score > 0.7 for score in scores])
    return unusual.sample(5_000, with_replacement=True, seed=0).write_csv()

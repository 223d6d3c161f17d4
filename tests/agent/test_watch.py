"""`watch` and `send` as processes, against a real service."""

import gzip
import socket
import stat
import time

import pytest

from flowsieve import demo
from flowsieve.agent.batches import Lines
from flowsieve.agent.destinations import HttpDestination
from flowsieve.agent.progress import progress_file
from flowsieve.agent.sender import Sender
from flowsieve.agent.watcher import Watcher
from flowsieve.client import Unreachable
from flowsieve.sensors import host_sensor
from flowsieve.stop import Stop
from tests.agent.sample import append, arrived, flows_in_incidents, watch
from tests.support import Server, eventually, run, stopped

SCORED = "flowsieve_flows_scored_total"
TOKENS = {"FLOWSIEVE_SENSOR_TOKEN": "sensor-secret", "FLOWSIEVE_ANALYST_TOKEN": "analyst-secret"}


@pytest.fixture
def path(tmp_path):
    (tmp_path / "meter").mkdir()
    return tmp_path / "meter" / "flows.csv"


@pytest.fixture(scope="module")
def guarded(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("guarded"), "--model", demo.MODEL, env=TOKENS) as server:
        server.http.headers["Authorization"] = "Bearer analyst-secret"
        server.sensor_url = server.url.replace("//", "//sensor:sensor-secret@")
        yield server


@pytest.fixture
def scored(guarded):
    """How many flows the shared service has scored during this test."""
    before = guarded.metric(SCORED)
    return lambda: guarded.metric(SCORED) - before


def test_every_line_once_across_a_stop_and_a_rotation(server, sample, path, tmp_path, state_home):
    half = sample.lines(300, 301)
    with watch(path, server.url, tmp_path) as watcher:
        eventually(lambda: "Waiting for" in watcher.log.read_text())
        path.write_text(sample.csv(0, 300) + half[:100])
        eventually(lambda: server.metric(SCORED) == 300)
        assert watcher.stop() == 0
        append(path, half[100:] + sample.lines(301, 2_000))
        path.rename(path.with_name("flows.csv.1"))
        path.write_text(sample.csv(2_000, 2_500))
        watcher.start()
        eventually(lambda: server.metric(SCORED) >= 2_500)
        second = run("watch", path, "--to", server.url + "/score")
        assert (second.returncode, "Another watch" in second.stderr) == (1, True)
        assert watcher.stop() == 0
    assert arrived(server) == list(range(2_500))
    eventually(lambda: flows_in_incidents(server) == 250)
    assert server.http.get("/status").json()["sensors"][0]["name"] == host_sensor()
    (state,) = (state_home / "flowsieve").iterdir()
    assert stat.S_IMODE(state.stat().st_mode) == 0o600


def test_nothing_is_lost_to_a_kill_or_a_service_restart(server, sample, path, tmp_path):
    path.write_text(sample.csv(0, 100))
    state = tmp_path / "kept"
    with watch(path, server.url, tmp_path, "--state", state) as watcher:
        eventually(lambda: server.metric(SCORED) == 100)
        # The batch reaches the frozen service, and its sender dies without hearing back.
        with stopped(server):
            append(path, sample.lines(100, 150))
            last = sample.lines(149, 150).encode()
            eventually(lambda: any(last in file.read_bytes() for file in state.iterdir()))
            time.sleep(0.3)
            watcher.kill()
        append(path, sample.lines(150, 200))
        watcher.start()
        eventually(lambda: set(arrived(server)) == set(range(200)))
        assert server.stop() == 0
        append(path, sample.lines(200, 300))
        eventually(lambda: "Trying again" in watcher.log.read_text())
        server.start()
        eventually(lambda: set(arrived(server)) == set(range(300)))
    eventually(lambda: flows_in_incidents(server) == 30)


class KilledError(Exception):
    pass


class Recording(HttpDestination):
    def __init__(self, url, then):
        super().__init__(url)
        self.batches, self._then = [], then

    def take(self, batch, sensor):
        receipt = super().take(batch, sensor)
        self.batches.append(batch)
        self._then()
        return receipt


def test_a_batch_in_doubt_is_resent_as_it_was_even_if_the_file_is_gone(
    guarded, sample, path, tmp_path
):
    stop = Stop()

    def die():
        raise KilledError

    def follow(destination):
        with progress_file(tmp_path, path, destination.url) as saved:
            Watcher(Sender(destination, "test", stop), saved).watch(path)

    path.write_text(sample.csv(0, 20))
    with pytest.raises(KilledError):
        follow(first := Recording(guarded.sensor_url, die))
    path.write_text("")
    follow(second := Recording(guarded.sensor_url, lambda: setattr(stop, "requested", True)))
    assert second.batches == first.batches
    assert first.batches[0].body.decode() == sample.csv(0, 20)


def test_the_daily_folder(guarded, scored, sample, path, tmp_path):
    days = [path.with_name(f"2026-03-0{day}_Flow.csv") for day in (1, 2, 3)]
    path.with_name("notes.txt").write_text("not flows\n" * 500)
    days[0].write_text(sample.csv(0, 10))
    with watch(path.parent, guarded.url, tmp_path, env=TOKENS) as watcher:
        eventually(lambda: scored() == 10)
        days[1].write_text(sample.csv(10, 20))
        eventually(lambda: scored() == 20)
        append(days[0], sample.lines(20, 25))
        eventually(lambda: scored() == 25)
        assert watcher.stop() == 0
        append(days[1], sample.lines(25, 30))
        days[2].write_text(sample.csv(30, 40))
        watcher.start()
        eventually(lambda: scored() >= 40)
        assert watcher.stop() == 0
    assert scored() == 40


def test_a_refusal_stops_it_and_nothing_is_skipped(guarded, scored, sample, path, tmp_path):
    path.write_text(sample.csv(0, 30).replace("idle_min", "other"))
    refused = run("watch", path, "--to", guarded.sensor_url)
    assert refused.returncode == 1
    assert "idle_min" in refused.stderr and "Python cicflowmeter" in refused.stderr
    path.write_text(sample.csv(0, 30))
    denied = run("watch", path, "--to", guarded.url.replace("//", "//sensor:wrong-secret@"))
    assert (denied.returncode, "FLOWSIEVE_SENSOR_TOKEN" in denied.stderr) == (1, True)
    with watch(path, guarded.sensor_url, tmp_path) as watcher:
        eventually(lambda: scored() == 30)
        assert watcher.stop() == 0
    assert "secret" not in refused.stderr + denied.stderr + watcher.log.read_text()


def test_a_finished_file_is_sent_once(guarded, scored, sample, path):
    path.write_bytes(gzip.compress(sample.csv(0, 2_500).encode()))
    first, second = (run("watch", path, "--to", guarded.sensor_url) for _ in range(2))
    assert (first.returncode, second.returncode, scored()) == (0, 0, 2_500)
    assert "has been sent before" in second.stderr


def test_standard_input_with_a_bad_row(guarded, scored, sample):
    text = sample.csv(0, 20) + "1,2,3\n" + sample.lines(20, 30).rstrip()
    done = run("watch", "-", "--to", guarded.sensor_url, "--sensor", "lab-1", input=text)
    assert (done.returncode, scored()) == (0, 30)
    assert "Rejected line 22 of standard input: the row has 3 fields" in done.stderr
    eventually(lambda: "lab-1" in guarded.http.get("/status").text)


def test_a_lone_bad_json_line_is_only_a_rejected_row(guarded, demo_flows):
    lines, sender = Lines(), Sender(HttpDestination(guarded.sensor_url), "test", Stop())
    for line in (demo_flows.head(1).write_ndjson(), '{"src_ip": "10.\n'):
        sender.send(*lines.feed(line.encode()), "flows.ndjson")
    assert (sender.sent, sender.rejected) == (2, 1)


def test_send_replays_files_no_faster_than_the_rate(guarded, scored, sample, path):
    path.write_text(sample.csv(0, 50))
    began = time.monotonic()
    done = run("send", path, path, "--to", guarded.sensor_url, "--rate", 50)
    assert time.monotonic() - began > 1.7
    assert (done.returncode, scored()) == (0, 100)
    assert f"Sent 100 flows to {guarded.url}: 10 flagged." in done.stderr


def test_a_sender_with_limited_patience_gives_up(sample):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        nowhere = HttpDestination(f"127.0.0.1:{closed.getsockname()[1]}")
        sender = Sender(nowhere, "test", Stop(), patience=0.2)
        with pytest.raises(Unreachable, match="Is it running"):
            sender.send(*Lines().feed(sample.csv(0, 5).encode()), "flows.csv")
    assert sender.sent == 0


def test_send_checks_every_name_before_it_begins(guarded, scored, sample, path):
    path.write_text(sample.csv(0, 5))
    done = run("send", path, path.with_name("absent.csv"), "--to", guarded.sensor_url)
    assert (done.returncode, scored()) == (1, 0)
    assert "absent.csv is not a file" in done.stderr


@pytest.mark.parametrize(
    ("host", "name"), [("gw.example", "gw.example"), ("Büro PC", "B-ro-PC"), ("_", "default")]
)
def test_the_host_name_is_made_a_valid_sensor_name(monkeypatch, host, name):
    monkeypatch.setattr("socket.gethostname", lambda: host)
    assert host_sensor() == name

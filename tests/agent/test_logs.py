"""`watch` follows the logs of other meters through their own rotation."""

import gzip
import os
import time

import msgspec
import pytest

from flowsieve.agent import folder
from flowsieve.agent.destinations import Receipt
from flowsieve.agent.follower import Follower, Position
from flowsieve.agent.progress import progress_file
from flowsieve.agent.sender import Sender
from flowsieve.agent.watcher import Watcher
from flowsieve.sources.decoder import Decoder
from flowsieve.stop import Stop
from tests.agent.sample import append
from tests.sources import logs


def numbered(start, stop):
    return [
        logs.Connection(logs.START + n, "10.0.0.1", n, "10.0.0.2", 80) for n in range(start, stop)
    ]


class Zeekctl:
    """Writes logs/current/conn.log, and rotates it as Zeek and zeekctl do."""

    def __init__(self, root):
        self.logs, self.hour = root / "logs", 0
        (self.logs / "2025-03-05").mkdir(parents=True)
        (root / "spool").mkdir()
        (self.logs / "current").symlink_to(root / "spool")
        self.path = self.logs / "current" / "conn.log"
        self.day = self.logs / time.strftime("%Y-%m-%d")
        self.day.mkdir()

    def write(self, connections):
        time.sleep(0.01)
        append(
            self.path, logs.ZEEK_HEADER * (not self.path.exists()) + logs.zeek_lines(connections)
        )

    def rotate(self):
        append(self.path, logs.ZEEK_CLOSE)
        self.hour += 1
        return self.path.rename(self.path.with_name(f"conn.2025-03-05-{self.hour:02}-00-00.log"))

    def archive(self, rotated):
        time.sleep(0.01)
        name = f"conn.{self.hour - 1:02}:00:00-{self.hour:02}:00:00.log.gz"
        (self.day / name).write_bytes(gzip.compress(rotated.read_bytes()))
        rotated.unlink()


def ports(batches):
    flows = [Decoder().decode(one.body, one.kind).flows for one in batches]
    assert [one.errors for one in flows if one.errors] == []
    return [port for one in flows for port in one.endpoints()["src_port"]]


@pytest.mark.parametrize("restarts", [False, True])
@pytest.mark.parametrize("looks", range(16))
def test_each_line_once_whenever_zeekctl_rotates(tmp_path, looks, restarts):
    """The bits of `looks` say at which steps of a rotation the follower gets to run."""
    zeek, sent = Zeekctl(tmp_path), []
    zeek.write(numbered(900, 903))
    zeek.archive(zeek.rotate())
    follower = Follower(zeek.path, None)

    def look(step=None):
        nonlocal follower
        if step is not None and not looks >> step & 1:
            return
        if restarts:
            follower.close()
            saved = msgspec.msgpack.encode(follower.position)
            follower = Follower(zeek.path, msgspec.msgpack.decode(saved, type=Position))
        sent.extend(follower.read())
        while follower.behind:
            sent.extend(follower.read())

    zeek.write(numbered(0, 2))
    look()
    for hour in range(3):
        zeek.write(numbered(4 * hour + 2, 4 * hour + 4))
        look(0)
        rotated = zeek.rotate()
        zeek.write([])
        look(1)
        zeek.write(numbered(4 * hour + 4, 4 * hour + 6))
        look(2)
        zeek.archive(rotated)
        look(3)
    look()
    follower.close()
    assert ports(sent) == list(range(14))


class Collector:
    url = "nowhere"

    def __init__(self):
        self.batches = []

    def take(self, batch, sensor):
        self.batches.append(batch)
        return Receipt()


@pytest.fixture
def watch(tmp_path, monkeypatch):
    """Runs `watch` on a path, doing one of `steps` between each look and the next."""
    monkeypatch.setattr(folder, "_WALK_SECONDS", 0)

    def watch(path, *steps):
        collector, stop, steps = Collector(), Stop(), list(steps)

        def wait(seconds):
            time.sleep(0.05)
            stop.requested = not steps
            if steps:
                steps.pop(0)()

        stop.wait = wait
        with progress_file(tmp_path / "state", path, "nowhere") as saved:
            Watcher(Sender(collector, "sensor", stop), saved).watch(path)
        return collector.batches

    return watch


@pytest.mark.parametrize("within", [".", "current"])
def test_a_folder_with_only_zeeks_logs(tmp_path, watch, within):
    zeek = Zeekctl(tmp_path)
    zeek.write(numbered(0, 3))
    zeek.path.with_name("dns.log").write_text(logs.zeek(numbered(900, 901)))

    def rotate():
        zeek.write(numbered(3, 5))
        zeek.archive(zeek.rotate())
        zeek.write(numbered(5, 7))

    assert ports(watch(zeek.logs / within, rotate)) == list(range(7))


def test_catching_up_from_archive_days_that_are_dated_long_ago(tmp_path, watch):
    zeek = Zeekctl(tmp_path)
    for day in (zeek.day, zeek.logs / "2025-03-05"):
        zeek.day = day
        zeek.write(numbered(900, 903))
        zeek.archive(zeek.rotate())
    zeek.write([])
    assert watch(zeek.path) == []
    zeek.write(numbered(0, 2))
    batches = watch(zeek.path)
    for start in (2, 4):
        zeek.write(numbered(start, start + 2))
        zeek.archive(zeek.rotate())
    zeek.write(numbered(6, 8))
    assert ports(batches + watch(zeek.path)) == list(range(8))


def test_a_log_that_is_gone_says_where_sending_stopped(tmp_path, watch, caplog):
    (path := tmp_path / "conn.log").write_text(logs.ZEEK_HEADER + logs.zeek_lines(numbered(0, 3)))
    watch(path)
    path.write_text(logs.zeek(numbered(5, 7)))
    assert ports(watch(path)) == [5, 6]
    assert "Any flows after its line 11 were not sent" in caplog.text


def test_eve_json_through_logrotate(tmp_path, watch):
    (path := tmp_path / "eve.json").write_text(logs.eve(numbered(0, 3)))

    def rotate():
        append(path, logs.eve(numbered(3, 5)))
        path.rename(tmp_path / "eve.json.1")
        path.write_text(logs.eve(numbered(5, 7)))

    assert ports(watch(tmp_path, rotate)) == list(range(7))


def test_finished_files_are_sent_once_and_a_damaged_one_holds_none_up(tmp_path, watch, caplog):
    (day := tmp_path / "bucket/2025/03/05").mkdir(parents=True)

    def deliver(minute, content):
        name = f"123_vpcflowlogs_eu-west-1_fl-1_20250305T13{minute}Z_{99 - minute}.log.gz"
        (day / name).write_bytes(content)
        os.utime(day / name, (minute, minute))

    deliver(45, gzip.compress(logs.vpc(numbered(2_002, 2_004)).encode()))
    deliver(40, gzip.compress(logs.vpc(numbered(2_000, 2_002)).encode()))
    deliver(42, b"\x1f\x8b damaged")
    (day / "nfcapd.current.77").write_text("still being written")
    late = gzip.compress(logs.vpc(numbered(2_004, 2_005)).encode())
    assert ports(watch(tmp_path / "bucket", lambda: deliver(50, late))) == [*range(2_000, 2_005)]
    assert "Skipped" in caplog.text and "T1342Z" in caplog.text
    assert watch(tmp_path / "bucket") == []


def test_a_folder_with_nothing_to_follow_says_so_once(tmp_path, watch, caplog):
    (tmp_path / "notes.txt").write_text("a,b\n1,2\n")
    assert watch(tmp_path, lambda: None, lambda: None) == []
    assert caplog.text.count("holds nothing to follow yet") == 1


@pytest.mark.parametrize("zeros", [50, 2**21])
def test_zeros_in_the_middle_of_a_file_are_one_bad_row(tmp_path, watch, zeros):
    text = logs.ZEEK_HEADER + logs.zeek_lines(numbered(0, 2)) + "\0" * zeros
    (path := tmp_path / "conn.log").write_text(text)
    batches = watch(path)
    append(path, logs.zeek_lines(numbered(2, 5)))
    batches += watch(path)
    flows = [Decoder().decode(one.body, one.kind).flows for one in batches]
    assert [port for one in flows for port in one.accepted().endpoints()["src_port"]] == [
        0,
        1,
        3,
        4,
    ]
    assert sum(len(one.errors) for one in flows) == 1

import gzip
import os
import random

import msgspec
import pytest

from flowsieve.agent.follower import Follower, Position
from flowsieve.errors import TooLarge, UnreadableFlows
from tests.agent.sample import append

HEADER = "number,bytes,packets\n"


def lines(start, stop):
    return "".join(f"{number},{number * 7},3\n" for number in range(start, stop))


class Reader:
    """A follower that either keeps running, or is started again for each look."""

    def __init__(self, path, restarts):
        self.path, self.restarts = path, restarts
        self.follower, self.bodies = Follower(path, None), []

    def look(self):
        if self.restarts:
            self.follower.close()
            saved = msgspec.msgpack.encode(self.follower.position)
            self.follower = Follower(self.path, msgspec.msgpack.decode(saved, type=Position))
        batches = self.follower.read()
        while self.follower.behind:
            batches += self.follower.read()
        self.bodies = [batch.body.decode() for batch in batches]
        return "".join(body.split("\n", 1)[1] for body in self.bodies)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "flows.csv"


@pytest.fixture(params=["running", "stopped"])
def reader(request, path):
    reader = Reader(path, request.param == "stopped")
    yield reader
    reader.follower.close()


@pytest.fixture
def begun(reader, path):
    """Ten lines are read, and ten more are not."""
    path.write_text(HEADER + lines(0, 10))
    assert reader.look() == lines(0, 10)
    append(path, lines(10, 20))
    return reader


def rotate(path, how):
    """As logrotate does it, with numbered names."""
    for number in range(200, 0, -1):
        for suffix in ("", ".gz"):
            if (old := path.with_name(f"{path.name}.{number}{suffix}")).exists():
                old.rename(path.with_name(f"{path.name}.{number + 1}{suffix}"))
    first = path.with_name(f"{path.name}.1")
    if "copy" in how:
        first.write_bytes(path.read_bytes())
        path.write_text("")
    else:
        path.rename(first)
        path.write_text(HEADER)
    if "gzip" in how:
        zipped = first.with_name(f"{first.name}.gz")
        zipped.write_bytes(gzip.compress(first.read_bytes()))
        os.utime(zipped, ns=(0, first.stat().st_mtime_ns))
        first.unlink()


def test_waits_for_the_file_and_for_whole_lines(reader, path):
    assert reader.look() == ""
    seen = ""
    for character in "Flows of the office,by day\n\n" + HEADER + lines(0, 3):
        append(path, character)
        seen += reader.look()
    assert seen == lines(0, 3)
    assert reader.bodies == [HEADER + lines(2, 3)]


@pytest.mark.parametrize("how", ["rename", "copy", "rename gzip", "copy gzip"])
@pytest.mark.parametrize("times", [1, 3])
def test_rotation_loses_and_repeats_nothing(begun, path, how, times):
    for start in range(20, 20 + 10 * times, 10):
        rotate(path, how)
        append(path, lines(start, start + 10))
    assert begun.look() == lines(10, 20 + 10 * times)
    assert all(body.startswith(HEADER) for body in begun.bodies)
    assert begun.look() == ""


def test_a_renamed_file_is_followed_until_the_writer_leaves_it(begun, path):
    old = path.rename(path.with_name("yesterday"))
    path.touch()
    append(old, "20,14")
    assert begun.look() == lines(10, 20)
    append(old, "0,3\n21,1")
    assert begun.look() == lines(20, 21)
    append(path, HEADER + lines(22, 23))
    assert begun.look() == "21,1\n" + lines(22, 23)


def test_a_new_file_with_the_same_lines_is_new(begun, path):
    rotate(path, "rename")
    append(path, lines(0, 20))
    assert begun.look() == lines(10, 20) + lines(0, 20)


@pytest.mark.parametrize("count", [2, 10, 50])
def test_a_meter_that_starts_its_file_again(begun, path, count):
    begun.look()
    path.write_text("b,a,c\n" + lines(100, 100 + count))
    assert begun.look() == lines(100, 100 + count)
    assert begun.bodies[0].startswith("b,a,c\n")


def test_truncation_under_a_writer_that_does_not_append(reader, path):
    with path.open("w") as meter:
        meter.write(HEADER + lines(0, 50_000))
        meter.flush()
        assert reader.look() == lines(0, 50_000)
        rotate(path, "copy")
        meter.write(lines(50_000, 50_002))
    assert reader.look() == lines(50_000, 50_002)


def test_a_file_swapped_for_a_longer_copy_goes_on(begun, path):
    begun.look()
    (copy := path.with_name(".copy")).write_text(HEADER + lines(0, 25))
    copy.replace(path)
    assert begun.look() == lines(20, 25)


def test_a_deleted_file_is_finished_while_running(path):
    path.write_text(HEADER + lines(0, 10))
    reader = Reader(path, restarts=False)
    reader.look()
    append(path, lines(10, 20))
    path.unlink()
    path.write_text(HEADER + lines(20, 30))
    assert reader.look() == lines(10, 30)
    reader.follower.close()


def test_rotations_from_before_the_first_start_are_left(path):
    path.write_text(HEADER + lines(0, 10))
    rotate(path, "rename")
    append(path, lines(10, 20))
    reader = Reader(path, restarts=False)
    assert reader.look() == lines(10, 20)
    reader.follower.close()


@pytest.mark.parametrize("how", ["rename", "copy"])
def test_rotation_before_the_first_flow(reader, path, how):
    path.write_text(HEADER)
    assert reader.look() == ""
    append(path, lines(0, 5))
    rotate(path, how)
    append(path, lines(5, 9))
    assert reader.look() == lines(0, 9)


def test_a_changed_header_holds_from_there_on(begun, path):
    append(path, "packets,number,bytes\n3,20,140\n")
    begun.look()
    append(path, "3,21,147\n")
    begun.look()
    assert begun.bodies == ["packets,number,bytes\n3,21,147\n"]


@pytest.mark.parametrize("seed", range(4))
def test_any_order_of_writes_rotations_and_looks(reader, path, seed):
    chance, seen, written = random.Random(seed), "", 0
    how = ["rename", "copy", "rename gzip", "copy gzip"][seed]
    path.write_text(HEADER + lines(0, written := 1))
    for _ in range(80):
        action = chance.random()
        if action < 0.5:
            append(path, lines(written, written := written + chance.randint(1, 400)))
        elif action < 0.7:
            rotate(path, how)
        else:
            seen += reader.look()
    assert (seen + reader.look()).splitlines() == lines(0, written).splitlines()


@pytest.mark.parametrize(
    ("text", "error", "message"),
    [
        (lines(0, 500), UnreadableFlows, "No header line"),
        (HEADER + lines(0, 1) + "1" * 2**21, TooLarge, "longer than the limit"),
    ],
    ids=["no header", "endless line"],
)
def test_what_cannot_be_followed_says_why(reader, path, text, error, message):
    path.write_text(text)
    with pytest.raises(error, match=message):
        reader.look()

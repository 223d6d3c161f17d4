"""The same flows give the same pages, with the same counts, whatever they are sent through."""

import json
import random
from contextlib import ExitStack
from datetime import timedelta

import polars as pl
import pytest

import flowsieve
from flowsieve import demo
from flowsieve.agent.batches import Lines
from flowsieve.agent.destinations import RedisDestination
from flowsieve.store.streams import STREAM
from tests.server.calls import incidents, labelled, score
from tests.server.test_workers import WorkerProcess
from tests.support import Server, eventually, run

MODEL = ("--model", demo.MODEL)


@pytest.fixture(scope="module")
def traffic(demo_flows):
    """The demo's ten minutes over and over, across three windows, with a guesser that runs on."""
    flows = demo_flows.with_columns(pl.col("timestamp").str.to_datetime())
    guessing = labelled(flows, "SSH brute force").head(1).with_columns(src_ip=pl.lit("10.20.7.7"))
    parts = [(flows, 8), (labelled(flows, "benign"), 18), (labelled(flows, "benign"), 28)]
    parts += [(guessing, seconds / 60) for seconds in range(600, 2_000)]
    later = (one.with_columns(pl.col("timestamp") + timedelta(minutes=n)) for one, n in parts)
    stamps = pl.col("timestamp").dt.strftime("%Y-%m-%d %H:%M:%S")
    return pl.concat(later).sort("timestamp").with_columns(stamps).drop("label")


@pytest.fixture(scope="module")
def hunted(traffic, tmp_path_factory):
    folder = tmp_path_factory.mktemp("hunt")
    traffic.write_csv(folder / "flows.csv")
    done = run("hunt", folder / "flows.csv", *MODEL, "--out", folder / "found.json")
    assert done.returncode == 0, done.stderr
    found = json.loads((folder / "found.json").read_text())
    assert (found["flows"], found["rejected"]) == (traffic.height, 0)
    expected = pages(found["incidents"])
    kinds = {(one["kind"], one["src_ip"]): one["flows"] + one["related"] for one in expected}
    assert kinds.items() >= {(("scan", "10.20.2.66"), 200), (("flood", None), 300)}
    assert (kinds["guessing", "10.20.7.7"], kinds["anomaly", "198.51.100.77"]) == (1_400, 70)
    return expected


def pages(found):
    """All but what is particular to one process: ids and wall-clock times, and float rounding."""
    own = ("id", "merged", "updated_at", "top_score")
    severe = ({k: v for k, v in one.items() if k not in own} for one in found)
    return sorted(
        (one for one in severe if one["severity"] == "high"), key=lambda one: one["title"]
    )


def batches(traffic, seed):
    """Of very different sizes, with each flow up to some minutes late."""
    draw = random.Random(seed)
    late = [row + draw.uniform(0, 1_500) for row in range(traffic.height)]
    flows, start = traffic.sort(pl.Series(late)), 0
    while start < flows.height:
        yield flows.slice(start, size := draw.choice([1, 10, 90, 700]))
        start += size


def paged(paths):
    events = [json.loads(line) for path in paths for line in path.read_text().splitlines()]
    return sum(event["alert"]["severity"] == 1 for event in events)


def test_the_python_api(traffic, hunted):
    shuffled = traffic.sample(fraction=1, shuffle=True, seed=0)
    assert pages(flowsieve.hunt(flowsieve.read(shuffled), flowsieve.load(demo.MODEL))) == hunted


@pytest.mark.parametrize("count", [1, 3])
def test_replicas_with_their_own_folders(count, traffic, hunted, redis_server, tmp_path):
    store = ("--redis", redis_server.url) if count > 1 else ()
    events = [tmp_path / f"{n}.eve" for n in range(count)]
    with ExitStack() as stack:
        replicas = [
            stack.enter_context(Server(tmp_path / str(n), *MODEL, *store, "--eve", events[n]))
            for n in range(count)
        ]
        for number, batch in enumerate(batches(traffic, count)):
            for turn in range(2 if number % 5 == 0 else 1):
                score(replicas[(number + turn) % count], batch, {"Idempotency-Key": str(number)})
            if number % 6 == 0:
                incidents(replicas[number % count])
        for replica in replicas:
            incidents(replica)
        assert pages(incidents(replicas[0])) == hunted
    assert paged(events) == len(hunted)


def test_workers_when_the_one_that_runs_the_detections_is_killed(
    traffic, hunted, redis_server, tmp_path
):
    options, stream = (*MODEL, "--redis", redis_server.url), RedisDestination(redis_server.url)
    folders = [tmp_path / str(n) for n in range(3)]
    with ExitStack() as stack:
        workers = []
        for folder in folders:
            folder.mkdir()
            worker = WorkerProcess(folder / "log", *options, "--eve", folder / "eve")
            workers.append(stack.enter_context(worker))
        server = stack.enter_context(Server(tmp_path, *options, "--eve", tmp_path / "eve"))
        parts = list(batches(traffic, seed=0))
        for number, flows in enumerate(parts):
            for batch in Lines().feed(flows.write_csv().encode(), last=True):
                for _ in range(2 if number % 5 == 0 else 1):
                    stream.take(batch, "edge")
            if number == len(parts) // 2:
                eventually(lambda: incidents(server, severity="high"))
                eventually(lambda: redis_server.client.xlen(STREAM) == 0)
                incidents(server)
                assert "now runs the detections" in workers[0].log.read_text()
            if number == len(parts) // 2 + 3:
                workers[0].kill()
        eventually(lambda: redis_server.client.xlen(STREAM) == 0)
        eventually(lambda: pages(incidents(server)) == hunted)
        assert server.http.get("/status").json()["history"]["problem"] is None
    assert paged([folder / "eve" for folder in (*folders, tmp_path)]) == len(hunted)

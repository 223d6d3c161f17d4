"""Training, installing and rolling back where sensors use several meters."""

import json
import shlex
import shutil
from contextlib import closing

import numpy as np
import polars as pl
import pytest
from typer.testing import CliRunner

import flowsieve
from flowsieve import demo
from flowsieve.cli import app
from flowsieve.lifecycle import retraining
from flowsieve.lifecycle.remote import Remote
from flowsieve.lifecycle.retraining import plan
from flowsieve.lifecycle.training import TrainingInputs, gather
from flowsieve.model.bundle import Bundle
from flowsieve.model.folders import load_models, save_models
from flowsieve.store.protocol import META
from flowsieve.store.sqlite import SqliteStore
from tests.server.calls import incidents, labelled, score
from tests.server.test_install import variant
from tests.support import ROOT, Server, eventually

OLD, NEW = "python", "python-seconds"
FORMATS = ROOT / "tests/formats/v1"
TINY = pl.DataFrame({"src_ip": "192.0.2.1", "bytes": range(10), "packets": range(10)})


def in_seconds(flows):
    """As the Python meter's later releases write them: the same columns, in another unit."""
    return flows.with_columns(pl.col("flow_duration") / 1e6)


def for_new_meter(folder=None, **calibration):
    schema = Bundle.load(demo.MODEL).manifest.schema.of_meter(NEW)
    return variant(folder, schema, **calibration)


def command(*words):
    """In this process, so that TensorFlow is loaded only once."""
    return CliRunner().invoke(app, [*map(str, words)], catch_exceptions=False).stdout


def models(server):
    return {one["source"]: one["id"] for one in server.http.get("/model").json()["models"]}


@pytest.fixture(scope="module")
def benign(demo_flows):
    return labelled(demo_flows, "benign").drop("label").head(300)


@pytest.fixture(scope="module")
def two_meters(tmp_path_factory, benign, demo_flows):
    """A service that only the first test installs anything on."""
    with Server(tmp_path_factory.mktemp("two")) as server:
        score(server, benign, sensor="old")
        score(server, in_seconds(benign.head(200)), sensor="new")
        score(server, TINY, sensor="tiny")
        yield server


def test_learning_from_two_meters_gives_a_model_for_each(two_meters, benign, tmp_path):
    server, out = two_meters, tmp_path / "my models"
    said = command("train", "--from", server.url, "--out", out)
    trained = {path.name: Bundle.load(path) for path in out.iterdir()}
    rows = {source: one.manifest.summary["unlabelled_rows"] for source, one in trained.items()}
    assert rows == {OLD: 300, NEW: 200}
    assert "No model for table-" in said and "inputs hold 10" in said

    command(*shlex.split(said.split("To put them in service: flowsieve ")[1]))
    assert models(server) == {source: one.id for source, one in trained.items()}
    assert score(server, benign, sensor="old")["model"] == trained[OLD].id
    assert score(server, in_seconds(benign), sensor="new")["model"] == trained[NEW].id
    with pytest.raises(flowsieve.FlowsieveError, match="something other than a model"):
        command("train", "--from", server.url, "--out", out, "--source", NEW)


def test_files_go_to_their_own_source(two_meters, demo_flows, tmp_path):
    beacon, remote = labelled(demo_flows, "Beacon"), Remote(two_meters.url)
    in_seconds(beacon).write_csv(attacks := tmp_path / "attacks.csv")
    jobs = plan(remote, TrainingInputs(attacks=[attacks]))
    assert {job.source: job.inputs.attacks for job in jobs if job.inputs.attacks} == {
        NEW: [attacks]
    }
    assert [job.source for job in plan(remote, TrainingInputs(), NEW)] == [NEW]

    pl.DataFrame({"src_ip": "192.0.2.1", "a": [1], "b": [2]}).write_csv(attacks)
    with pytest.raises(flowsieve.FlowsieveError, match=r"attacks\.csv holds flows of table-"):
        plan(remote, TrainingInputs(attacks=[attacks]))
    with pytest.raises(flowsieve.FlowsieveError, match="no flows of legacy, only of: python"):
        plan(remote, TrainingInputs(), "legacy")


def test_each_source_has_its_own_rate_verdicts_comparison_and_rollback(
    server, benign, demo_flows, demo_model, tmp_path
):
    first = for_new_meter(tmp_path / "first", false_alert_rate=0.01)
    second = for_new_meter(tmp_path / "second", false_alert_rate=0.02)
    score(server, benign, sensor="old")
    assert set(score(server, in_seconds(benign.head(200)), sensor="new")["scores"]) == {None}
    assert "Running: none" in command("install", tmp_path / "first", "--to", server.url)

    # These rows do not show their dialect, so only the verdict's source keeps them apart.
    vague = labelled(demo_flows, "Beacon").head(4).with_columns(pkt_size_avg=0, flow_pkts_s=0)
    body = {"verdict": "attack", "name": "Vague", "source": NEW, "flows": vague.to_dicts()}
    server.http.post("/verdicts", json=body).raise_for_status()
    undated = labelled(demo_flows, "Beacon").tail(3).with_columns(timestamp=pl.lit("3/5/2024 9:00"))
    undated.write_csv(plain := tmp_path / "plain.csv")
    command("verdicts", "add", "attack", plain, "--name", "Plain", "--to", server.url)
    listed = command("verdicts", "list", "--to", server.url).splitlines()
    assert [line.split()[-1] for line in listed] == [OLD, NEW]
    in_seconds(benign).write_csv(other := tmp_path / "other.csv")
    with pytest.raises(flowsieve.FlowsieveError, match="one verdict for each"):
        command("verdicts", "add", "attack", plain, other, "--to", server.url)
    learnt = {}
    for job in plan(Remote(server.url), TrainingInputs(), carry_over=False):
        learnt[job.source] = job.rate, gather(job.inputs, 0)[0].data.attack_names
    assert learnt == {OLD: (0.001, ["Plain"] * 3), NEW: (0.01, ["Vague"] * 4)}

    (export := tmp_path / "export.json").write_bytes(server.http.get("/verdicts/export").content)
    for folder, applied in ((demo.MODEL, ["Plain"]), (tmp_path / "first", ["Vague"])):
        assert [one.name for one in flowsieve.load(folder, export).bank.attacks] == applied

    said = command("install", tmp_path / "second", "--to", server.url)
    assert f"Running: {first.id}" in said and " of 200 " in said and " of 4 " in said
    again = variant(tmp_path / "again", false_alert_rate=0.03)
    command("install", tmp_path / "again", "--to", server.url)
    assert models(server) == {OLD: again.id, NEW: second.id}
    assert first.id in command("install", "--rollback", "--source", NEW, "--to", server.url)
    assert models(server) == {OLD: again.id, NEW: first.id}
    assert np.isfinite(score(server, benign, sensor="old")["scores"]).all()


def test_a_model_that_is_worse_does_not_hold_back_the_others(server, benign, monkeypatch, tmp_path):
    score(server, benign, sensor="old")
    score(server, in_seconds(benign.head(200)), sensor="new")
    before, sound = models(server), for_new_meter()
    # In the order of their flows' numbers. The first flags far more of them than the running one.
    made = iter([variant(false_alert_rate=0.49), sound])
    monkeypatch.setattr(retraining, "train_model", lambda *given: (next(made), []))
    with pytest.raises(flowsieve.FlowsieveError, match=f"for {OLD} is clearly worse"):
        command("train", "--from", server.url, "--out", tmp_path / "models", "--install")
    assert models(server) == before | {NEW: sound.id}


def test_rolling_back_to_another_meters_model_refuses_no_flows(tmp_path, demo_flows):
    """The first release ran one model, so the one before it could be another meter's."""
    server, running, earlier = Server(tmp_path), Bundle.load(FORMATS / "model"), for_new_meter()
    server.data.mkdir()
    shutil.copy(FORMATS / "store.sqlite", server.data)

    def as_released(transaction):
        pointer = {"serial": "1", "current": running.id, "previous": earlier.id, "over": []}
        transaction.put(META, "model", json.dumps(pointer).encode())
        for bundle in (running, earlier):
            transaction.put("models", bundle.id, bundle.zipped())

    with closing(SqliteStore(server.data / "store.sqlite")) as store:
        store.transact("models", as_released)
    with server:
        assert earlier.id in command("install", "--rollback", "--source", NEW, "--to", server.url)
        assert set(models(server).values()) == {running.id, earlier.id}
        assert score(server, pl.read_csv(FORMATS / "flows.csv"))["model"] == running.id

        scan = labelled(demo_flows, "Port scan")
        assert set(score(server, scan, sensor="third")["scores"]) == {None}
        assert len(server.http.get("/flows", params={"address": scan["src_ip"][0]}).json()["flows"])
        (paged,) = incidents(server, q=scan["src_ip"][0])
        assert (paged["kind"], paged["severity"]) == ("scan", "high")
        eventually(lambda: server.metric('flowsieve_sensor_unscored{sensor="third"}') == 1)


def test_a_replica_that_sees_only_its_own_flows_says_so(tmp_path, redis_server, benign):
    options = ("--redis", redis_server.url)
    with Server(tmp_path / "a", *options) as first, Server(tmp_path / "b", *options) as second:
        score(first, benign.head(20))
        score(second, benign.tail(20))
        notice = eventually(lambda: first.http.get("/flows").json().get("notice"))
        assert notice in command("install", demo.MODEL, "--dry-run", "--to", first.url)
        trained = CliRunner().invoke(app, ["train", "--from", first.url, "--out", f"{tmp_path}/m"])
        assert notice in trained.stdout and "inputs hold 20" in str(trained.exception)


def test_a_folder_of_models_is_replaced_whole_and_nothing_else_is(tmp_path, demo_model):
    out, old = tmp_path / "out", demo_model.bundle
    assert save_models([old], out) == [out]
    assert save_models([old, for_new_meter()], out) == [out / OLD, out / NEW]
    assert [one.id for one in load_models(out)] == [old.id, for_new_meter().id]
    with pytest.raises(flowsieve.FlowsieveError, match=f"Give one of them: .*{OLD}, .*{NEW}"):
        flowsieve.load(out)
    for stray in (out / "notes.txt", out / NEW / "notes.txt"):
        stray.touch()
        with pytest.raises(flowsieve.FlowsieveError, match="something other than a model"):
            save_models([old], out)
        stray.unlink()
    save_models([old], out)
    assert [one.id for one in load_models(out)] == [old.id] and not (out / NEW).exists()

"""What a release stored opens whole in every later one. The samples are never regenerated.

Each holds made-up flows of four columns, and `flows.csv` has the scores that they were given.
`redis.rdb` and `flow-log` are from one service, which first took 125 of the demo's flows unscored.
"""

import shutil
from pathlib import Path

import numpy as np
import polars as pl
import pytest

from flowsieve.agent.progress import progress_file
from tests.agent.sample import watch
from tests.server.calls import incidents, labelled, score
from tests.support import FLOWSIEVE, Process, Redis, Server, eventually, run

VERSIONS = sorted(Path(__file__).parent.glob("v*"))


@pytest.fixture(params=VERSIONS, ids=lambda folder: folder.name)
def sample(request):
    return request.param


def test_a_bundle_and_exported_verdicts_score_as_they_did(sample):
    options = ("--model", sample / "model", "--verdicts", sample / "verdicts.json")
    scores = pl.read_csv(run("score", sample / "flows.csv", *options).stdout.encode())["score"]
    np.testing.assert_allclose(scores, pl.read_csv(sample / "flows.csv")["score"], atol=0.01)


def test_a_store_opens_with_its_model_verdicts_suppressions_and_incidents(sample, tmp_path):
    server, flows = Server(tmp_path), pl.read_csv(sample / "flows.csv")
    server.data.mkdir()
    shutil.copy(sample / "store.sqlite", server.data)
    with server:
        (verdict,) = server.http.get("/verdicts").json()["verdicts"]
        assert (verdict["name"], verdict["author"], verdict["flows"]) == ("Upload", "on-call", 4)
        (rule,) = server.http.get("/suppressions").json()["suppressions"]
        assert (rule["source"], rule["hits"]) == ("192.0.2.7/32", 3)
        (incident,) = incidents(server, q="192.0.2.9")
        assert (incident["state"], incident["flows"]) == ("open", 12)
        assert [one["name"] for one in incidents(server, state="acknowledged")] == ["Upload"]
        assert server.http.get(f"/incidents/{incident['id']}").json()["sample"][0]["explanation"]
        np.testing.assert_allclose(score(server, flows)["scores"], flows["score"], atol=0.01)
        assert incidents(server, q="192.0.2.9")[0]["flows"] == 24
    assert "Traceback" not in server.log.read_text()


def test_a_redis_opens_whole_and_its_waiting_batch_is_scored(sample, tmp_path, demo_flows):
    flows = pl.read_csv(sample / "flows.csv")
    shutil.copy(sample / "redis.rdb", tmp_path / "dump.rdb")
    with (
        Redis(tmp_path, "--appendonly", "no") as redis,
        Server(tmp_path, "--redis", redis.url) as server,
    ):
        assert [one["name"] for one in server.http.get("/verdicts").json()["verdicts"]] == [
            "Upload"
        ]
        (rule,) = server.http.get("/suppressions").json()["suppressions"]
        assert (rule["source"], rule["hits"]) == ("192.0.2.7/32", 3)
        scan, flood = incidents(server)
        assert (scan["src_ip"], scan["severity"], scan["related"]) == ("10.20.2.66", "high", 120)
        assert (scan["kind"], flood["kind"]) == ("scan", "anomaly")
        assert len(server.http.get(f"/incidents/{scan['id']}").json()["sample"]) == 12

        resent = score(server, flows, {"Idempotency-Key": "released"}, sensor="edge")
        np.testing.assert_allclose(resent["scores"], flows["score"], atol=0.01)
        assert incidents(server)[1]["flows"] == flood["flows"] == 12
        command = [FLOWSIEVE, "worker", "--redis", redis.url, "--data", server.data]
        with Process(command, tmp_path / "worker.log"):
            eventually(lambda: incidents(server, q="192.0.2.9")[0]["flows"] == 24)

        again = labelled(demo_flows, "Port scan").drop("label")
        score(server, again, sensor="lab")
        assert [(one["id"], one["related"]) for one in incidents(server, severity="high")] == [
            (scan["id"], 120 + len(again))
        ]

        earlier = server.http.get("/model").json()["model"]["previous"]
        assert server.http.post("/model/rollback").json()["model"]["id"] == earlier
    assert "Traceback" not in server.log.read_text()


def test_a_flow_log_opens_whole(sample, tmp_path):
    server = Server(tmp_path)
    shutil.copytree(sample / "flow-log", server.data / "flows", copy_function=shutil.copy)

    def logged(**query):
        return server.http.get("/flows", params=query).json()["flows"]

    with server:
        assert len(logged()) == 145
        assert server.http.get("/status").json()["flow_log"]["sample_flows"] == 145
        assert {flow["flowsieve_sensor"] for flow in logged(address="10.20.2.66")} == {"lab"}
        assert sorted(flow["packets"] for flow in logged(address="192.0.2.9")) == sorted(
            pl.read_csv(sample / "flows.csv").filter(src_ip="192.0.2.9")["packets"]
        )
        assert len(logged(address="2001:0DB8:0:0:0:0:0:1")) == 5
        assert len(logged(address="2001:db8::1")) == 5


def test_watch_goes_on_from_its_saved_state(sample, tmp_path):
    """Eight flows had been sent, and the next five were read and still unsent."""
    path, state = Path(shutil.copy(sample / "flows.csv", tmp_path)), tmp_path / "state"
    with Server(tmp_path) as server:
        with progress_file(state, path, server.url):
            pass
        (saved,) = state.iterdir()
        shutil.copy(sample / "watch.sqlite", saved)
        with watch(path, server.url, tmp_path, "--state", state) as watcher:
            eventually(lambda: server.metric("flowsieve_flows_unscored_total") >= 12)
            assert watcher.stop() == 0
        sent = [flow["bytes"] for flow in server.http.get("/flows").json()["flows"]]
    assert sorted(sent) == sorted(pl.read_csv(path)["bytes"][8:])

"""The main job on real flows, and the demo with the real Python meter."""

import subprocess

import numpy as np
import polars as pl
from sklearn.metrics import roc_auc_score

from tests.server.calls import incidents
from tests.support import FLOWSIEVE, Server, eventually, program, run, shared


def test_real_flows_from_training_to_scores_over_http_with_redis(ids2017, redis_server, tmp_path):
    model, test = ids2017 / "model", ids2017 / "test.csv"
    is_attack = pl.read_csv(ids2017 / "truth.csv")["Label"] != "BENIGN"
    with Server(tmp_path, "--model", model, "--redis", redis_server.url) as server:
        headers = {"Content-Type": "text/csv"}
        answer = server.http.post("/score", content=test.read_bytes(), headers=headers).json()
        flows = pl.read_csv(test, infer_schema=False).head(300).to_dicts()
        alone = [server.http.post("/score", json=flow).json()["scores"][0] for flow in flows]
    from_file = pl.read_csv(run("score", test, "--model", model).stdout.encode())["score"]
    assert answer["rejected"] == []
    assert roc_auc_score(is_attack, answer["scores"]) >= 0.97
    np.testing.assert_allclose(from_file, answer["scores"], atol=1e-6)
    np.testing.assert_allclose(alone, answer["scores"][:300], atol=1e-4)


def test_the_demo_shows_alerts_and_scores_all_that_the_real_python_meter_posts(tmp_path):
    meter, capture = program("cicflowmeter"), shared("meters", "output", "sample.pcap")
    demo = Server(tmp_path)
    demo.command = [FLOWSIEVE, "demo", "--port", str(demo.port)]

    def sensors():
        return {one["name"]: one["flows"] for one in demo.http.get("/status").json()["sensors"]}

    with demo:
        subprocess.run([meter, "-f", capture, "-u", f"{demo.url}/score"], check=True, timeout=120)
        eventually(lambda: sensors().get("default") == 18)
        assert demo.metric("flowsieve_flows_rejected_total") == 0
        eventually(lambda: incidents(demo, severity="high"))
        eventually(lambda: "high  Unusual flows from" in demo.log.read_text())
        eventually(lambda: {"beacon", "exfiltration"} <= {one["kind"] for one in incidents(demo)})
        assert demo.stop() == 0
    assert "simulated" in demo.log.read_text()

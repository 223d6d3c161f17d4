"""A new site's first day, by the commands that the docs give and with no file made by hand."""

import shlex
from datetime import UTC, datetime

import msgspec
import numpy as np
import polars as pl

from flowsieve import demo
from flowsieve.api import read_exports
from flowsieve.feedback.verdicts import FORMAT_VERSION, Verdict, VerdictFile
from flowsieve.lifecycle.training import TrainingInputs, gather
from flowsieve.model.bundle import Bundle
from tests.server.calls import labelled, score
from tests.support import Server, run


def succeeds(*command, **options):
    result = run(*command, **options)
    assert result.returncode == 0, result.stderr
    return result.stdout


def train_and_install(server, folder, name):
    said = succeeds("train", "--from", f"{server.url}/score", "--out", name, cwd=folder)
    assert "Logged flows" in said
    succeeds(*shlex.split(said.split("To put it in service: flowsieve ")[1]), cwd=folder)
    return said


def test_from_an_empty_folder_to_a_model_that_knows_an_attack(tmp_path, demo_flows):
    attack = labelled(demo_flows, "SSH brute force").drop("label")
    benign = labelled(demo_flows, "benign").drop("label")
    traffic, unseen = pl.concat([benign, attack[::2]]), attack[1::2]
    with Server(tmp_path) as server:
        early = run("train", "--from", server.url, "--out", tmp_path / "early")
        assert early.returncode == 1 and "No flows have been gathered" in early.stderr
        assert set(score(server, traffic)["scores"]) == {None}
        queue = server.http.get("/review")
        assert queue.status_code == 409 and "train --from" in queue.json()["detail"]

        assert "a week" in train_and_install(server, tmp_path, "first model")
        assert server.stop() == 0
        server.start()
        answer = score(server, benign.head(500))
        assert answer["model"] == Bundle.load(tmp_path / "first model").id
        assert np.isfinite(answer["scores"]).all() and np.mean(answer["is_anomaly"]) < 0.02

        attacker = attack["src_ip"][0], attack["dst_ip"][0]
        for item in server.http.get("/review", params={"limit": 15}).json()["items"]:
            bad = all((flow["src_ip"], flow["dst_ip"]) == attacker for flow in item["flows"])
            verdict = {"verdict": "attack", "name": "Guessing"} if bad else {"verdict": "benign"}
            server.http.post(
                "/verdicts", json=verdict | {"flows": item["flows"]}
            ).raise_for_status()

        assert "Confirmed attacks" in train_and_install(server, tmp_path, "second")
        model = server.http.get("/model").json()["model"]
        assert list(model["seed_attacks"]) == ["Guessing"]
        assert model["summary"]["benign_rows"] == 0
        assert np.mean(score(server, unseen)["is_anomaly"]) > 0.8
        assert np.mean(score(server, benign)["is_anomaly"]) < 0.02

        succeeds("install", "--rollback", "--to", server.url)
        assert score(server, unseen)["model"] == answer["model"]


def test_exported_verdicts_become_labels_once_and_only_attacks_do(tmp_path, demo_flows):
    def verdict(number, kind, name, flows):
        objects = tuple(msgspec.Raw(msgspec.json.encode(flow)) for flow in flows)
        return Verdict(f"{number:016x}", kind, name, objects, datetime.now(UTC), "analyst")

    plain = demo_flows.drop("label")
    plain.write_csv(tmp_path / "flows.csv")
    verdicts = [
        verdict(1, "attack", "Beacon", plain.head(3).to_dicts()),
        verdict(2, "attack", "Benign", plain.head(2).to_dicts()),
        verdict(3, "attack", "Other meter", [{"sbytes": 1}]),
        verdict(4, "benign", "Backup", plain.tail(7).to_dicts()),
    ]
    export = tmp_path / "verdicts.json"
    export.write_bytes(msgspec.json.encode(VerdictFile(FORMAT_VERSION, verdicts)))
    given = TrainingInputs([tmp_path / "flows.csv"], exported=read_exports([export, export]))
    inputs, notes = gather(given, 0)
    data = inputs.data
    assert data.attack_names == ["Beacon"] * 3 + ["attack"] * 2
    assert (len(data.benign), len(data.unlabelled)) == (0, plain.height)
    assert notes[0] == "Attack verdicts learnt from: 2 of 3."
    assert notes[1].startswith("Skipped verdict 0000000000000003 (Other meter).")


def test_train_says_what_it_needs(tmp_path):
    nothing = run("train", "--out", tmp_path / "model")
    assert nothing.returncode == 1 and "--from URL" in nothing.stderr
    wrong = run("train", demo.FLOWS, "--verdicts", demo.FLOWS, "--out", tmp_path / "model")
    assert wrong.returncode == 1 and "not a file of exported verdicts" in wrong.stderr

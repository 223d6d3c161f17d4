"""Retraining from a service keeps what the running model had learnt."""

import os
import subprocess
from collections import Counter
from dataclasses import replace
from pathlib import Path

import msgspec
import numpy as np
import polars as pl
import pytest

from flowsieve.api import read_exports
from flowsieve.lifecycle.remote import Remote
from flowsieve.lifecycle.retraining import plan
from flowsieve.lifecycle.training import TrainingInputs, gather
from flowsieve.model.bundle import Bundle
from tests.server.calls import flagged, labelled, score, verdict
from tests.server.test_install import model_of, variant
from tests.support import FLOWSIEVE, ROOT


def retrain(server, folder, *options):
    path = f"{Path(FLOWSIEVE).parent}{os.pathsep}{os.environ['PATH']}"
    command = [ROOT / "deploy/retrain", server.url, *options]
    settings = os.environ | {"PATH": path, "TMPDIR": str(folder)}
    return subprocess.run(command, env=settings, capture_output=True, text=True, timeout=600)


def test_an_unattended_retrain_keeps_the_labels_and_the_rate_or_installs_nothing(
    server, tmp_path, demo_flows
):
    running = variant(false_alert_rate=0.002)
    server.http.put("/model", content=running.zipped()).raise_for_status()
    attacks = demo_flows.filter(pl.col("label").is_in(running.manifest.attack_names)).drop("label")
    score(server, labelled(demo_flows, "benign").drop("label"))
    score(server, attacks[::4])

    worse = retrain(server, tmp_path, "--drop-seed-attacks")
    assert worse.returncode == 1 and "--even-if-worse" in worse.stderr
    assert "clearly worse on the running model's seed attacks" in worse.stdout
    assert model_of(server) == running.id

    done = retrain(server, tmp_path)
    assert done.returncode == 0, done.stderr
    assert done.stdout.count("Flagged among") == 1
    assert "carried over" in done.stdout and "0.002, is the running model's" in done.stdout
    model = server.http.get("/model").json()["model"]
    assert model["id"] != running.id
    assert model["seed_attacks"] == Counter(running.manifest.attack_names)
    assert model["false_alert_rate"] == 0.002
    assert flagged(server, attacks[1::4]) > 0.8 * len(attacks[1::4])


@pytest.fixture
def successor(server, demo_flows):
    """The labels of a model's successor, without the training, and the notes on them."""
    score(server, labelled(demo_flows, "benign").head(200).drop("label"))

    def of(running, attacks=(), exports=()):
        given = TrainingInputs(attacks=attacks, exported=read_exports(exports))
        (job,) = plan(Remote(server.url), given)
        inputs, notes = gather(replace(job.inputs, running=running), 0)
        data = inputs.data
        assert data.attacks.seen == len(data.attacks) == len(data.attack_names)
        names = tuple(data.attack_names)
        manifest = msgspec.structs.replace(running.manifest, attack_names=names, summary={})
        trained = replace(running, manifest=manifest, attacks=data.attacks.values)
        return Bundle.from_zip(inputs.marked(trained).zipped()), " ".join(notes)

    return of


def labels(bundle):
    return Counter(bundle.manifest.attack_names)


def test_a_verdict_counts_once_and_leaves_with_its_undo_unless_it_was_exported(
    server, successor, demo_model, demo_flows, tmp_path
):
    first, beacon = demo_model.bundle, labelled(demo_flows, "Beacon")
    ids = [verdict(server, "attack", beacon.head(4), "Kept").json()["id"]]
    (export := tmp_path / "export.json").write_bytes(server.http.get("/verdicts/export").content)
    ids.append(verdict(server, "attack", beacon.tail(3), "Mistake").json()["id"])
    second = successor(first, exports=[export])[0]
    third = successor(second)[0]
    assert labels(second) == labels(third) == labels(first) + Counter(Kept=4, Mistake=3)
    for one in ids:
        server.http.delete(f"/verdicts/{one}").raise_for_status()
    fourth, said = successor(third)
    assert labels(fourth) == labels(first) + Counter(Kept=4)
    assert "no longer stored: 3." in said


def test_a_training_attack_counts_once_and_yields_to_a_benign_verdict(
    server, successor, demo_model, tmp_path
):
    first = demo_model.bundle
    flows = pl.DataFrame([demo_model.schema.named(row) for row in first.attacks], strict=False)
    flows.head(10).write_csv(again := tmp_path / "attacks.csv")
    assert len(successor(first, attacks=[again])[0].attacks) == len(first.attacks)
    verdict(server, "benign", flows.head(1)).raise_for_status()
    second, said = successor(first)
    others = (first.attacks != first.attacks[0]).any(axis=1)
    np.testing.assert_array_equal(second.attacks, first.attacks[others])
    assert "benign verdicts contradict" in said


def test_another_meters_training_attacks_are_left_out(successor, demo_model):
    other = variant(schema=msgspec.structs.replace(demo_model.schema, meter="legacy"))
    second, said = successor(other)
    assert not labels(second) and "left out. They are from legacy" in said

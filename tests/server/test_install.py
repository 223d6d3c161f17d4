import dataclasses
import threading

import msgspec
import pytest

from flowsieve import demo
from flowsieve.model.bundle import Bundle
from tests.server.calls import flagged, score, verdict
from tests.support import Server, eventually, run


def variant(folder=None, schema=None, **calibration):
    """The demo model with another calibration, and so another id."""
    bundle = Bundle.load(demo.MODEL)
    changed = msgspec.structs.replace(bundle.manifest.calibration, **calibration)
    manifest = msgspec.structs.replace(
        bundle.manifest, calibration=changed, schema=schema or bundle.manifest.schema
    )
    bundle = dataclasses.replace(bundle, manifest=manifest)
    if folder is not None:
        bundle.save(folder)
    return bundle


def model_of(server):
    return server.http.post("/score", json=[]).json()["model"]


def test_every_replica_swaps_under_load_keeps_it_and_rolls_back(replicas, beacon, tmp_path):
    first, second = replicas
    old, new = model_of(first), variant(tmp_path / "new", false_alert_rate=0.0001).id
    verdict(first, "attack", beacon.head(5)).raise_for_status()
    seen, stop = [], threading.Event()

    def load():
        while not stop.wait(0.005):
            response = second.http.post("/score", json=beacon.head(3).to_dicts())
            seen.append((response.status_code, response.json().get("model")))

    (sender := threading.Thread(target=load)).start()
    try:
        result = run("install", tmp_path / "new", "--to", first.url)
        eventually(lambda: (200, new) in seen)
    finally:
        stop.set()
        sender.join()
    assert result.returncode == 0, result.stderr
    assert "Confirmed attacks" in result.stdout
    assert set(seen) == {(200, old), (200, new)}
    assert flagged(second, beacon) > 0.95 * len(beacon)

    second.stop()
    assert model_of(second.start()) == new
    assert run("install", "--rollback", "--to", second.url).returncode == 0
    assert model_of(first) == model_of(second) == old


def test_an_install_and_a_rollback_outlive_a_restart_but_not_a_new_model_option(server, tmp_path):
    installed = variant(false_alert_rate=0.01)
    server.http.put("/model", content=installed.zipped()).raise_for_status()
    server.kill()
    assert model_of(server.start()) == installed.id
    server.http.post("/model/rollback").raise_for_status()
    server.stop()
    installed.save(tmp_path / "retrained")
    with Server(server.data.parent, "--model", tmp_path / "retrained") as again:
        assert model_of(again) == Bundle.load(demo.MODEL).id
    chosen = variant(tmp_path / "chosen", false_alert_rate=0.02)
    with Server(server.data.parent, "--model", tmp_path / "chosen") as again:
        assert model_of(again) == chosen.id


@pytest.mark.parametrize(
    "content",
    [
        lambda: b"not a zip",
        lambda: variant().zipped()[:-500],
        lambda: dataclasses.replace(variant(), graph=b"not a graph").zipped(),
        lambda: variant(fused=(-1e9, 1e9), scores=(9.0, 10.0)).zipped(),
    ],
    ids=["not a zip", "cut short", "no graph", "flags everything"],
)
def test_a_bad_bundle_leaves_the_old_model_in_service(shared_server, content):
    before = model_of(shared_server)
    assert shared_server.http.put("/model", content=content()).status_code == 422
    assert model_of(shared_server) == before
    assert shared_server.http.post("/model/rollback").status_code == 409


def test_a_model_that_would_score_none_of_the_live_sensors_needs_force(
    server, demo_flows, demo_model
):
    score(server, demo_flows.head(50))
    other = variant(schema=msgspec.structs.replace(demo_model.schema, meter="legacy")).zipped()
    assert "--force" in server.http.put("/model", content=other).json()["detail"]
    assert server.http.put("/model?force=true", content=other).status_code == 200

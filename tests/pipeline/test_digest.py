import pytest

from flowsieve.pipeline.service import Service
from flowsieve.server.activity import Activity
from flowsieve.store.sqlite import SqliteStore


@pytest.fixture
def service(tmp_path, demo_model):
    return Service(SqliteStore(tmp_path / "store.sqlite"), demo_model)


@pytest.fixture
def body(demo_flows):
    return demo_flows.sample(1_000, seed=0).write_csv().encode()


def recorded(service):
    service.settle()
    return sum(incident.flows for incident in service.incidents.search(limit=10_000)[0])


def test_batches_with_and_without_ids_each_count_once_in_one_digest(service, body):
    for batch_id in ("a", None, "b", "a", None, "a"):
        flagged = service.score(body, "csv", batch_id=batch_id).decision.flagged.sum()
    assert recorded(service) == 4 * flagged > 0
    assert service.activity.histogram.sum() == 4_000


def test_a_fault_in_one_sensors_flows_costs_no_other_sensor_its_incidents(
    service, body, monkeypatch
):
    add = Activity.add
    monkeypatch.setattr(Activity, "add", lambda *given: 1 / 0 if "bad" in given[1] else add(*given))
    for sensor in ("first", "bad", "last"):
        flagged = service.score(body, "csv", sensor).decision.flagged.sum()
    assert recorded(service) == 2 * flagged > 0
    assert service.failed_digests == 1

import pytest

from flowsieve.server.activity import Activity
from tests.server.driven import Driven


@pytest.fixture
def service(tmp_path):
    return Driven(tmp_path)


@pytest.fixture
def body(demo_flows):
    return demo_flows.sample(1_000, seed=0).write_csv()


def recorded(service):
    service.settle()
    return service.flows_in_incidents()


def test_batches_with_and_without_ids_each_count_once_when_recorded_together(service, body):
    for batch_id in ("a", None, "b", "a", None, "a"):
        flagged = service.score(body, batch_id=batch_id).decision.flagged.sum()
    assert recorded(service) == 4 * flagged > 0
    assert service.activity.histogram.sum() == 4_000


def test_a_fault_in_one_sensors_flows_costs_no_other_sensor_its_incidents(
    service, body, monkeypatch
):
    add = Activity.add
    monkeypatch.setattr(
        Activity, "add", lambda *given: 1 / 0 if given[1][0].origin.sensor == "bad" else add(*given)
    )
    for sensor in ("first", "bad", "last"):
        flagged = service.score(body, sensor).decision.flagged.sum()
    assert recorded(service) == 2 * flagged > 0
    assert service.intake.dropped["groups"] == 1

import pytest

from flowsieve import demo
from tests.server.calls import labelled
from tests.support import Server


@pytest.fixture(scope="module")
def shared_server(tmp_path_factory):
    """For tests that store no verdicts."""
    with Server(tmp_path_factory.mktemp("server"), "--model", demo.MODEL) as running:
        yield running


@pytest.fixture
def replicas(tmp_path, redis_server):
    options = ("--model", demo.MODEL, "--redis", redis_server.url)
    with Server(tmp_path / "a", *options) as first, Server(tmp_path / "b", *options) as second:
        yield first, second


@pytest.fixture(scope="session")
def beacon(demo_flows):
    """An attack that the demo model was not taught."""
    return labelled(demo_flows, "Beacon")

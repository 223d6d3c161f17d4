import polars as pl
import pytest

from flowsieve import demo
from flowsieve.scoring.bundle import Bundle
from flowsieve.scoring.model import Model
from tests.support import Redis, Server


@pytest.fixture
def redis_server(tmp_path_factory):
    with Redis(tmp_path_factory.mktemp("redis")) as server:
        yield server


@pytest.fixture(scope="session")
def demo_model():
    return Model(Bundle.load(demo.MODEL))


@pytest.fixture(scope="session")
def demo_flows():
    """The simulated sample, with its `label` column."""
    return pl.read_csv(demo.FLOWS, infer_schema_length=None)


@pytest.fixture
def server(tmp_path):
    """A fresh service with the demo model, on SQLite."""
    with Server(tmp_path / "server", "--model", demo.MODEL) as running:
        yield running

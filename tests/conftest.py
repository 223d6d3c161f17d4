import subprocess
import sys

import polars as pl
import pytest

from flowsieve import demo
from flowsieve.scoring.bundle import Bundle
from flowsieve.scoring.model import Model
from tests.support import Redis, Server, run, shared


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


@pytest.fixture(scope="session")
def ids2017(tmp_path_factory):
    """A folder with the benchmark split of real flows, and `model` trained on it."""
    folder = tmp_path_factory.mktemp("ids2017")
    subprocess.run([sys.executable, "-B", shared("splits.py"), "ids2017", folder], check=True)
    files = (folder / "unlabelled.csv", "--attacks", folder / "attacks.csv")
    trained = run("train", *files, "--out", folder / "model")
    assert trained.returncode == 0, trained.stderr
    return folder

import gzip
import subprocess
import sys

import numpy as np
import polars as pl
import pytest

from flowsieve import demo
from flowsieve.feedback.bank import Bank
from flowsieve.model.bundle import Bundle
from flowsieve.model.model import Model
from flowsieve.sources.formats.bodies import BodyReader
from tests.agent.sample import Sample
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


@pytest.fixture(autouse=True)
def state_home(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))
    return tmp_path / "state"


@pytest.fixture(scope="session")
def sample(demo_model):
    body = gzip.decompress(demo.FLOWS.read_bytes())
    header, *lines = body.decode().splitlines()
    scores = Bank(demo_model).score(BodyReader(demo_model.schema).read(body, "csv").values).scores
    # Far enough from the threshold that its adapting changes no decision.
    margin = scores - demo_model.calibration.threshold
    attacks, benign = np.flatnonzero(margin > 0.7), np.flatnonzero(margin < -1.5)
    return Sample(header, [lines[i] for i in attacks], [lines[i] for i in benign])

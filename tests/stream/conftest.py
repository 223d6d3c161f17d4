import gzip

import numpy as np
import pytest

from flowsieve import demo
from flowsieve.flows.bodies import BodyReader
from flowsieve.scoring.bank import Bank
from tests.stream.sample import Sample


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

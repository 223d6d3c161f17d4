"""What a release stored opens whole in every later one. The samples are never regenerated.

Each holds made-up flows of four columns, and `flows.csv` has the scores that they were given.
"""

import shutil
from pathlib import Path

import numpy as np
import polars as pl
import pytest

from tests.api.calls import incidents, score
from tests.support import Server, run

VERSIONS = sorted(Path(__file__).parent.glob("v*"))


@pytest.fixture(params=VERSIONS, ids=lambda folder: folder.name)
def sample(request):
    return request.param


def test_a_bundle_and_exported_verdicts_score_as_they_did(sample):
    options = ("--model", sample / "model", "--verdicts", sample / "verdicts.json")
    scores = pl.read_csv(run("score", sample / "flows.csv", *options).stdout.encode())["score"]
    np.testing.assert_allclose(scores, pl.read_csv(sample / "flows.csv")["score"], atol=0.01)


def test_a_store_opens_with_its_model_verdicts_suppressions_and_incidents(sample, tmp_path):
    server, flows = Server(tmp_path), pl.read_csv(sample / "flows.csv")
    server.data.mkdir()
    shutil.copy(sample / "store.sqlite", server.data)
    with server:
        (verdict,) = server.http.get("/verdicts").json()["verdicts"]
        assert (verdict["name"], verdict["author"], verdict["flows"]) == ("Upload", "on-call", 4)
        (rule,) = server.http.get("/suppressions").json()["suppressions"]
        assert (rule["source"], rule["hits"]) == ("192.0.2.7/32", 3)
        (incident,) = incidents(server, q="192.0.2.9")
        assert (incident["state"], incident["flows"]) == ("open", 12)
        assert [one["name"] for one in incidents(server, state="acknowledged")] == ["Upload"]
        assert server.http.get(f"/incidents/{incident['id']}").json()["sample"][0]["explanation"]
        np.testing.assert_allclose(score(server, flows)["scores"], flows["score"], atol=0.01)
        assert incidents(server, q="192.0.2.9")[0]["flows"] == 24
    assert "Traceback" not in server.log.read_text()

"""The Python API, by the examples in its docs, beside the commands."""

import re
from contextlib import chdir

import numpy as np
import pandas as pd
import polars as pl
import pytest

import flowsieve
from flowsieve import demo
from flowsieve.cli.train import train
from tests.support import ROOT, run


@pytest.fixture(scope="module")
def examples(tmp_path_factory):
    """The names that the examples leave behind, and the folder that they ran in."""
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / "docs/python.md").read_text(), re.DOTALL)
    names = {"folder": tmp_path_factory.mktemp("examples")}
    with chdir(names["folder"]):
        exec("\n".join(blocks), names)
    return names


def test_the_examples_train_a_model_that_catches_its_attack(examples):
    caught, present = (
        dict(examples[one]["label"].value_counts().rows()) for one in ("flagged", "later")
    )
    assert caught["SSH brute force"] > 0.9 * present["SSH brute force"]
    assert caught.get("benign", 0) < 0.02 * present["benign"]


def test_the_examples_hunt_a_frame_as_its_file(examples):
    def described(incidents):
        return [(one["kind"], one["title"], one["first_seen"], one["related"]) for one in incidents]

    assert "scan" in {one["kind"] for one in examples["incidents"]}
    assert described(examples["incidents"]) == described(flowsieve.hunt(demo.FLOWS))


def test_the_command_trains_the_same_model_from_files(examples, demo_flows):
    folder, learning = examples["folder"], demo_flows[::2]
    learning.filter(label="benign").drop("label").write_csv(folder / "flows.csv")
    learning.filter(label="SSH brute force").head(30).write_csv(folder / "attacks.csv")
    # In this process, where TensorFlow is already loaded.
    train(folder / "same", [folder / "flows.csv"], attacks=[folder / "attacks.csv"])
    assert flowsieve.load(folder / "same").id == examples["model"].id


def test_every_form_scores_as_the_command_does(tmp_path):
    written = pl.read_csv(run("score", demo.FLOWS, "--model", demo.MODEL).stdout.encode())
    model = flowsieve.load(str(demo.MODEL))
    (tmp_path / "flows.csv.gz").write_bytes(demo.FLOWS.read_bytes())
    raw = pd.read_csv(demo.FLOWS, float_precision="round_trip")
    for flows in (tmp_path, flowsieve.read(demo.FLOWS), raw, [raw[:10], raw[10:]]):
        np.testing.assert_allclose(model.score(flows), written["score"], atol=1e-4)
    assert model.table(raw).columns == written.columns == model.table([]).columns
    assert len(model.score(flowsieve.read(demo.FLOWS).clear())) == 0


def test_a_row_that_cannot_be_read_keeps_its_place(demo_flows):
    flows = demo_flows.head(3).with_columns(idle_max=pl.Series(["0", "oops", "0"]))
    model = flowsieve.load(demo.MODEL)
    assert np.isnan(model.score(flows)).tolist() == [False, True, False]
    assert "oops" in model.table(flows)["error"][1]


def test_mistakes_are_named(demo_flows):
    with pytest.raises(flowsieve.FlowsieveError, match="ordinary traffic"):
        flowsieve.train(attacks=demo_flows)
    with pytest.raises(flowsieve.FlowsieveError, match="is not a model"):
        flowsieve.load(ROOT / "docs")
    assert not hasattr(flowsieve, "fit")

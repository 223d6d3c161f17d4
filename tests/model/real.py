"""Real flows, as a model's input."""

import polars as pl

from flowsieve.flows import Flows
from flowsieve.model.bundle import Bundle
from flowsieve.model.model import Model
from flowsieve.sources.formats.files import read_flows


def values_of(path, model):
    return Flows.concat(list(read_flows(path, model.schema))).values


def unseen(folder):
    """The model in the `ids2017` fixture's folder, its benign test flows, and its attacks."""
    model = Model(Bundle.load(folder / "model"))
    values = values_of(folder / "test.csv", model)
    is_benign = (pl.read_csv(folder / "truth.csv")["Label"] == "BENIGN").to_numpy()
    return model, values[is_benign], values[~is_benign]

"""What the console says about the demo."""

from functools import cache

import polars as pl

from flowsieve.demo import FLOWS, MODEL
from flowsieve.model.bundle import Bundle


@cache
def model_id() -> str:
    return Bundle.load(MODEL).id


@cache
def untaught_attack() -> dict[str, str]:
    """The attack in the demo's traffic that its model was not taught, for the user to confirm."""
    taught = {*Bundle.load(MODEL).manifest.attack_names}
    flows = pl.read_csv(FLOWS, columns=["label", "src_ip"], infer_schema=False)
    label = pl.col("label")
    untaught = flows.filter(~label.is_in(taught), label.str.to_lowercase() != "benign")
    return {"name": untaught["label"][0], "source": untaught["src_ip"][0]}

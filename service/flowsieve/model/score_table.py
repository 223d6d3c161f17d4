"""Scores as a table with one row for each flow."""

import numpy as np
import polars as pl

from flowsieve.feedback.bank import Bank
from flowsieve.flows import Flows
from flowsieve.flows.columns import IDENTITY


def score_table(bank: Bank, flows: Flows) -> pl.DataFrame:
    """At the calibrated threshold, so that a flow's answer never depends on its neighbours."""
    members = bank.model.members(flows.values, bank.triplet_constant)
    scores = bank.score(flows.values).scores if bank.verdicts else members.score
    errors = pl.repeat(None, len(flows), dtype=pl.String, eager=True)
    if flows.errors:
        errors.scatter(np.fromiter(flows.errors, np.int64), list(flows.errors.values()))
    table = pl.DataFrame(
        {
            "score": scores,
            "is_anomaly": scores >= bank.model.calibration.threshold,
            "triplet": errors.clear(len(flows)) if members.triplet is None else members.triplet,
            "eanet": members.eanet,
        }
    )
    if flows.errors:
        table = table.select(pl.when(pl.lit(errors).is_null()).then(pl.all()).name.keep())
    return table.with_columns(errors.alias("error"), *map(flows.text, IDENTITY))

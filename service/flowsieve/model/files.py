"""Score files into a table with one row for each flow."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import polars as pl

from flowsieve.feedback.bank import Bank
from flowsieve.flows import Flows
from flowsieve.flows.columns import IDENTITY
from flowsieve.sources.formats.files import read_flows


def score_files(bank: Bank, paths: Sequence[Path]) -> Iterator[pl.DataFrame]:
    """Files use the calibrated threshold, so a flow's answer never depends on its neighbours."""
    for path in paths:
        for flows in read_flows(path, bank.model.schema):
            yield _score(bank, flows)


def _score(bank: Bank, flows: Flows) -> pl.DataFrame:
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

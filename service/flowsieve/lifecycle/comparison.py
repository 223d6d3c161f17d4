"""How a new model would differ from the running one, on logged flows and on what is labelled."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl
from numpy.typing import NDArray

from flowsieve.errors import FlowsieveError
from flowsieve.feedback.bank import Bank
from flowsieve.feedback.verdicts import Verdict, judged
from flowsieve.flows import Matrix, Schema
from flowsieve.inputs import read_as
from flowsieve.lifecycle.carryover import attacks_for, cleared
from flowsieve.model.bundle import Bundle
from flowsieve.model.model import Model

Alerts = NDArray[np.bool_]

# Two trainings on the same labels differ by a few flows, which must not count as a setback.
_LEAST_SHARE_LOST, _LEAST_FLOWS_LOST = 1 / 3, 5


@dataclass
class Row:
    """Which flows of one kind each model flags. None where it cannot read them."""

    title: str
    should_alert: bool
    old: Alerts | None
    new: Alerts | None

    @property
    def clearly_worse(self) -> bool:
        if self.old is None or self.new is None or len(self.old) != len(self.new):
            return False
        before, after = (int((one == self.should_alert).sum()) for one in (self.old, self.new))
        return before - after >= max(_LEAST_SHARE_LOST * before, _LEAST_FLOWS_LOST)


def compare(
    running: Bundle | None, new: Bundle, log: pl.DataFrame | None, verdicts: Sequence[Verdict]
) -> list[Row]:
    """The logged flows come first. Verdicts are applied as they would be in service."""
    banks = [Bank(Model(bundle), verdicts) if bundle else None for bundle in (running, new)]

    def logged(schema: Schema) -> Iterable[Matrix]:
        return (flows.values for flows in read_as(log, schema))

    def trained_on(schema: Schema) -> Iterable[Matrix]:
        if running is not None and len(running.attacks):
            values = attacks_for(schema, running)
            yield values[~cleared(values, verdicts, schema)]

    kinds: tuple[tuple[str, bool, Callable[[Schema], Iterable[Matrix]]], ...] = (
        ("Logged flows", False, logged),
        ("Running model's seed attacks", True, trained_on),
        ("Confirmed attacks", True, lambda schema: [judged(verdicts, "attack", schema)]),
        ("Confirmed benign", False, lambda schema: [judged(verdicts, "benign", schema)]),
    )
    return [
        Row(title, should_alert, *(_alerts(bank, read) for bank in banks))
        for title, should_alert, read in kinds
    ]


def _alerts(bank: Bank | None, read: Callable[[Schema], Iterable[Matrix]]) -> Alerts | None:
    if bank is None:
        return None
    try:
        scores = [bank.score(values).scores for values in read(bank.model.schema) if len(values)]
    except FlowsieveError:
        return None
    return np.concatenate([[], *scores]) >= bank.model.calibration.threshold

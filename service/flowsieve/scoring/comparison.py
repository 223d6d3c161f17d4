"""How a new model would differ from the running one, on logged flows and on the verdicts."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from flowsieve.errors import FlowsieveError
from flowsieve.flows import Matrix
from flowsieve.flows.files import read_flows
from flowsieve.flows.objects import ObjectReader
from flowsieve.scoring.bank import Bank
from flowsieve.scoring.model import Model
from flowsieve.scoring.verdicts import Verdict

Alerts = NDArray[np.bool_]


@dataclass
class Answers:
    """Which flows a model flags, with the verdicts applied as they would be in service."""

    #: None where the model cannot read the flows.
    logged: Alerts | None
    attacks: Alerts
    benign: Alerts


def answers(model: Model, log: Path | None, verdicts: Sequence[Verdict]) -> Answers:
    bank, reader = Bank(model, verdicts), ObjectReader(model.schema)

    def alerts(parts: Iterable[Matrix]) -> Alerts:
        scores = [bank.score(values).scores for values in parts]
        return np.concatenate([[], *scores]) >= model.calibration.threshold

    def judged(kind: str) -> Iterator[Matrix]:
        for verdict in verdicts:
            if verdict.verdict == kind:
                with suppress(FlowsieveError):
                    yield verdict.values(reader, model.schema)

    logged = None
    if log is not None:
        with suppress(FlowsieveError):
            logged = alerts(flows.values for flows in read_flows(log, model.schema))
    return Answers(logged, alerts(judged("attack")), alerts(judged("benign")))

"""What became of one batch."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from flowsieve.feedback.bank import Bank, Scored
from flowsieve.flows import Flows, Schema
from flowsieve.model.scorer import Scorer


@dataclass(slots=True)
class Decision:
    detector: Scorer
    #: The bank and threshold as they were when the batch was scored.
    bank: Bank
    threshold: float
    scored: Scored
    flagged: NDArray[np.bool_]


@dataclass(slots=True)
class Outcome:
    schema: Schema
    #: The rows that were not rejected.
    flows: Flows
    #: Why each of the others was, by its row in the input.
    errors: dict[int, str]
    #: None in learning mode.
    decision: Decision | None
    sensor: str
    batch_id: str | None
    received: float

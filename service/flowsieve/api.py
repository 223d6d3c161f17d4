"""Training and scoring from Python. `flowsieve` exports these, and its commands use them too."""

import logging
import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias

import numpy as np
import polars as pl

from flowsieve.errors import FlowsieveError
from flowsieve.feedback.bank import Bank
from flowsieve.feedback.verdicts import Verdict, load_verdicts
from flowsieve.flows import Flows
from flowsieve.flows.options import DEFAULT_OPTIONS, ReadOptions
from flowsieve.flows.padding import PaddingCheck
from flowsieve.inputs import Given, read_as
from flowsieve.lifecycle.training import TrainingInputs, check_extra, train_model
from flowsieve.model.bundle import Bundle
from flowsieve.model.calibration import Scores
from flowsieve.model.model import Model
from flowsieve.model.score_table import score_table
from flowsieve.model.session import Device

if TYPE_CHECKING:
    from flowsieve_training.evaluation import Evaluation

AnyPath: TypeAlias = str | os.PathLike[str]
#: A file from `flowsieve verdicts export`, or several.
Verdicts: TypeAlias = AnyPath | Iterable[AnyPath | Verdict] | None

log = logging.getLogger(__name__)


class TrainedModel:
    """One source's model. A flow's score never depends on the flows around it."""

    def __init__(self, bundle: Bundle, verdicts: Verdicts = None, device: Device = "cpu") -> None:
        self.bundle = bundle
        self.bank = Bank(Model(bundle, device), read_exports(verdicts))
        self.id, self.source = bundle.id, bundle.manifest.schema.source
        #: A flow that scores this or more is flagged.
        self.threshold = bundle.manifest.calibration.threshold
        #: What training said that the model can and cannot be expected to catch.
        self.notes = bundle.manifest.notes

    def __repr__(self) -> str:
        return f"<Flowsieve model {self.id} for {self.source}, threshold {self.threshold:.3g}>"

    def score(self, flows: Given) -> Scores:
        """One score for each flow, in order. A row that cannot be read scores NaN."""
        return np.concatenate([[], *(table["score"].to_numpy() for table in self.tables(flows))])

    def table(self, flows: Given) -> pl.DataFrame:
        """What `flowsieve score` writes: each row's score, its members, and any error."""
        nothing = Flows(self.bundle.references[:0])
        return pl.concat([*self.tables(flows)] or [score_table(self.bank, nothing)])

    def tables(
        self, flows: Given, reading: ReadOptions = DEFAULT_OPTIONS
    ) -> Iterator[pl.DataFrame]:
        """The same in pieces, so that memory does not grow with the length of a file."""
        for batch in self._read(flows, False, reading):
            yield score_table(self.bank, batch)

    def evaluate(
        self, flows: Given, flows_per_second: float = 100, reading: ReadOptions = DEFAULT_OPTIONS
    ) -> "Evaluation":
        """Measure the model alone, without verdicts, on labelled flows."""
        from flowsieve_training.evaluation import evaluate

        return evaluate(self.bank.model, self._read(flows, True, reading), flows_per_second)

    def _read(self, flows: Given, labels: bool, reading: ReadOptions) -> Iterator[Flows]:
        schema = self.bank.model.schema
        padding = PaddingCheck(schema, self.bundle.references, self.bundle.attacks)
        for batch in read_as(flows, schema, labels, reading):
            if difference := padding.difference(batch.values):
                log.warning("%s", difference)
            yield batch

    def save(self, folder: AnyPath) -> None:
        self.bundle.save(Path(folder))


def load(folder: AnyPath, verdicts: Verdicts = None, device: Device = "cpu") -> TrainedModel:
    """A saved model. `verdicts` are applied as the service would apply them."""
    return TrainedModel(Bundle.load(Path(folder)), verdicts, device)


def train(
    flows: Given = None,
    attacks: Given = None,
    benign: Given = None,
    *,
    verdicts: Verdicts = None,
    false_alert_rate: float = 0.001,
    seed: int = 0,
    as_published: bool = False,
) -> TrainedModel:
    """Train on one source's flows. A row's own label wins over the argument that it came in."""
    from flowsieve_training.options import Options

    options = Options(false_alert_rate, seed, as_published)
    inputs = TrainingInputs.of(flows, attacks, benign, read_exports(verdicts))
    if not inputs.flows and not inputs.benign:
        raise FlowsieveError("Training needs ordinary traffic. Give flows, or benign ones.")
    check_extra()
    bundle, notes = train_model(inputs, options)
    for note in notes:
        log.warning("%s", note)
    return TrainedModel(bundle)


def read_exports(verdicts: Verdicts) -> list[Verdict]:
    given = [verdicts] if isinstance(verdicts, str | os.PathLike) else verdicts or ()
    return [
        verdict
        for one in given
        for verdict in ([one] if isinstance(one, Verdict) else load_verdicts(Path(one)))
    ]

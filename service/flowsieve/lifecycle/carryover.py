"""Carrying the attacks that a model was trained on over to the model that replaces it.

An attack that was learnt from a stored verdict is *borrowed*. The next model learns it from
the verdict again, or not at all, so undoing a verdict takes it out of later models too.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace

import msgspec
import numpy as np
from numpy.typing import NDArray

from flowsieve.errors import FlowsieveError, WrongMeter
from flowsieve.feedback.verdicts import Verdict, judged
from flowsieve.flows import Matrix, Schema
from flowsieve.flows.meters import METERS
from flowsieve.lifecycle.training_set import TrainingSet
from flowsieve.model.bundle import Bundle
from flowsieve.sources.formats.objects import ObjectReader

#: In a model's summary: the positions of its borrowed attacks.
_BORROWED = "seeds_from_verdicts"


def attacks_for(schema: Schema, bundle: Bundle) -> Matrix:
    """A bundle's training attacks as another model's input. Raises if that cannot use them."""
    own = bundle.manifest.schema
    if own.meter != schema.meter and "unknown" not in (own.meter, schema.meter):
        raise WrongMeter(f"They are from {METERS[own.meter]}, not {METERS[schema.meter]}.")
    objects = [own.named(row) for row in bundle.attacks]
    flows = ObjectReader(schema).read_json(msgspec.json.encode(objects))
    for reason in flows.errors.values():
        raise FlowsieveError(f"One cannot be read: {reason}.")
    schema.check_meter(flows.values)
    return flows.values


def cleared(earlier: Matrix, verdicts: Sequence[Verdict], schema: Schema) -> NDArray[np.bool_]:
    """Which of them a benign verdict contradicts."""
    benign = set(_keys(judged(verdicts, "benign", schema)))
    return np.array([key in benign for key in _keys(earlier)], np.bool_)


class Carryover:
    """`stored` are the service's verdicts, and `exported` those that were given as files."""

    def __init__(
        self, data: TrainingSet, stored: Sequence[Verdict], exported: Sequence[Verdict]
    ) -> None:
        #: What to train on.
        self.data = data
        self.notes: list[str] = []
        self._verdicts = [*exported, *stored]
        # Training with an export is how verdicts are made lasting, so that old ones can be undone.
        in_files = {verdict.id for verdict in exported}
        lent = judged((one for one in stored if one.id not in in_files), "attack", data.schema)
        self._lasting = set(Counter(_keys(data.attacks.values)) - Counter(_keys(lent)))

    def take(self, running: Bundle) -> None:
        """Add the running model's training attacks to `data`."""
        if not len(running.attacks):
            return
        data = self.data
        try:
            earlier = attacks_for(data.schema, running)
        except FlowsieveError as error:
            self.notes.append(f"The running model's training attacks are left out. {error}")
            return
        borrowed = np.isin(np.arange(len(earlier)), running.manifest.summary.get(_BORROWED, []))
        contradicted = cleared(earlier, self._verdicts, data.schema)
        self._lasting.update(_keys(earlier[~borrowed & ~contradicted]))
        absent = ~_paired(earlier, data.attacks.values)
        rows = np.flatnonzero(absent & ~borrowed & ~contradicted)
        names = [running.manifest.attack_names[row] for row in rows]
        attacks = replace(
            data.attacks,
            values=np.concatenate([data.attacks.values, earlier[rows]]),
            times=np.append(data.attacks.times, np.full(len(rows), np.nan)),
            seen=data.attacks.seen + len(rows),
        )
        self.data = replace(data, attacks=attacks, attack_names=[*data.attack_names, *names])
        others = {
            "Already among the labels": ~absent,
            "Left out, as their verdicts are no longer stored": absent & borrowed,
            "Left out, as benign verdicts contradict them": absent & ~borrowed & contradicted,
        }
        self.notes.append(
            f"Attacks carried over from the running model: {len(rows):,} of {len(earlier):,}."
            + "".join(f" {fate}: {some.sum():,}." for fate, some in others.items() if some.any())
        )

    def marked(self, trained: Bundle) -> Bundle:
        """The new model, with a record of which training attacks it only borrows."""
        keys = enumerate(_keys(trained.attacks))
        if not (borrowed := [row for row, key in keys if key not in self._lasting]):
            return trained
        summary = trained.manifest.summary | {_BORROWED: borrowed}
        return replace(trained, manifest=msgspec.structs.replace(trained.manifest, summary=summary))


def _keys(rows: Matrix) -> Iterator[bytes]:
    # Zero and NaN each have several bit patterns.
    return (row.tobytes() for row in np.where(np.isnan(rows), np.float32("nan"), rows + 0))


def _paired(rows: Matrix, others: Matrix) -> NDArray[np.bool_]:
    """Which rows have a twin in `others`. Attack tools repeat themselves, so each counts once."""
    spare, paired = Counter(_keys(others)), np.zeros(len(rows), np.bool_)
    for row, key in enumerate(_keys(rows)):
        paired[row] = spare[key] > 0
        spare[key] -= 1
    return paired

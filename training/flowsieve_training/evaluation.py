"""Measure a model on labelled flows. This module loads without the train extra."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl
from numpy.typing import NDArray

from flowsieve.errors import FlowsieveError
from flowsieve.flows import Flows
from flowsieve.flows.labels import BENIGN
from flowsieve.model.model import Model

Values = NDArray[np.floating]

MAX_FAMILIES_SHOWN = 50
_DAY = 86_400


class Curve:
    """How benign flows and attacks are ranked by one score."""

    def __init__(self, scores: Values, is_attack: NDArray[np.bool_]) -> None:
        self.benign, self.attacks = np.sort(scores[~is_attack]), np.sort(scores[is_attack])

    def false_positive_rate(self, threshold: Values | float) -> Values:
        return _share_from(self.benign, threshold)

    def recall(self, threshold: Values | float) -> Values:
        return _share_from(self.attacks, threshold)

    def precision(self, threshold: Values | float) -> Values:
        """NaN where nothing is flagged."""
        caught = self.recall(threshold) * len(self.attacks)
        flagged = caught + self.false_positive_rate(threshold) * len(self.benign)
        return np.asarray(caught / np.where(flagged > 0, flagged, np.nan))

    @cached_property
    def auroc(self) -> float:
        """The chance that an attack outscores a benign flow. A tie counts as half."""
        below = np.searchsorted(self.benign, self.attacks, "left")
        up_to = np.searchsorted(self.benign, self.attacks, "right")
        return float((below + up_to).mean() / 2 / len(self.benign))

    @cached_property
    def average_precision(self) -> float:
        return float(self.precision(self.attacks).mean())

    def threshold_at(self, rate: float) -> float:
        """The lowest threshold that flags no more than this share of the benign flows."""
        highest_spared = self.benign[-1 - int(rate * len(self.benign) + 1e-9)]
        return float(np.nextafter(highest_spared, np.inf))

    def recall_at(self, rate: float) -> float:
        return float(self.recall(self.threshold_at(rate)))


def _share_from(ordered: Values, threshold: Values | float) -> Values:
    return np.asarray(1 - np.searchsorted(ordered, threshold) / len(ordered))


@dataclass(frozen=True)
class Table:
    title: str
    header: tuple[str, ...]
    rows: Sequence[tuple[str, ...]]


@dataclass(frozen=True)
class Evaluation:
    model: Model
    #: Of the score, under the name "score", and of each member.
    curves: dict[str, Curve]
    #: The scores of each kind of attack, commonest first.
    families: dict[str, Values]
    skipped: Counter[str]
    flows_per_second: float

    @property
    def curve(self) -> Curve:
        return self.curves["score"]

    @property
    def threshold(self) -> float:
        return self.model.calibration.threshold

    def false_alerts_per_day(self, threshold: float) -> float:
        return float(self.curve.false_positive_rate(threshold)) * self.flows_per_second * _DAY

    def headline(self) -> dict[str, str]:
        curve, threshold = self.curve, self.threshold
        by_family = np.mean([(scores >= threshold).mean() for scores in self.families.values()])
        return {
            "Recall": _percent(curve.recall(threshold)),
            "Recall, mean over families": _percent(by_family),
            "False-positive rate": _percent(curve.false_positive_rate(threshold), 3),
            "Precision": _percent(curve.precision(threshold)),
            "AUROC": f"{curve.auroc:.4f}",
        }

    def tables(self) -> list[Table]:
        return [self._thresholds(), self._by_family(), self._members()]

    def _thresholds(self) -> Table:
        curve = self.curve
        rows = [
            (
                f"{threshold:.3g}" + (" (the model's)" if threshold == self.threshold else ""),
                f"{100 * 10**-threshold:.3g}%",
                _percent(curve.false_positive_rate(threshold), 3),
                _percent(curve.recall(threshold)),
                f"{self.false_alerts_per_day(threshold):,.0f}",
            )
            for threshold in sorted({2.0, 3.0, 4.0, self.threshold})
        ]
        header = "Threshold", "Rate asked", "False positives", "Recall", "False alerts a day"
        return Table(
            f"Thresholds, at {self.flows_per_second:,g} benign flows a second", header, rows
        )

    def _by_family(self) -> Table:
        cuts = self.threshold, self.curve.threshold_at(0.001), self.curve.threshold_at(0.01)
        rows = [
            (name, f"{len(scores):,}", *(_percent((scores >= cut).mean()) for cut in cuts))
            for name, scores in list(self.families.items())[:MAX_FAMILIES_SHOWN]
        ]
        header = "Family", "Flows", "At the threshold", "At 0.1% FP", "At 1% FP"
        return Table("Recall by family", header, rows)

    def _members(self) -> Table:
        rows = [
            (
                name,
                f"{curve.auroc:.4f}",
                f"{curve.average_precision:.4f}",
                _percent(curve.recall_at(0.001)),
                _percent(curve.recall_at(0.01)),
            )
            for name, curve in self.curves.items()
        ]
        header = "Output", "AUROC", "Average precision", "Recall at 0.1% FP", "At 1% FP"
        return Table("The score and its members", header, rows)

    def notes(self) -> list[str]:
        benign, attacks = len(self.curve.benign), len(self.curve.attacks)
        notes = [
            f"Measured on {benign:,} benign flows and {attacks:,} attacks, at the model's "
            f"threshold of {self.threshold:.3g}. Precision depends on that mix. Flows that the "
            "model was trained on flatter every figure."
        ]
        if benign * self.model.calibration.false_alert_rate < 10:
            notes.append("So few benign flows give only a rough false-positive rate.")
        if len(self.families) > MAX_FAMILIES_SHOWN:
            notes.append(
                f"The commonest {MAX_FAMILIES_SHOWN} of {len(self.families):,} families are shown."
            )
        notes += [
            f"Skipped {count:,} {kind} rows." for kind, count in self.skipped.items() if count
        ]
        return notes


def _percent(share: Values | np.floating | float, digits: int = 1) -> str:
    return "n/a" if np.isnan(share) else f"{float(share):.{digits}%}"


def evaluate(model: Model, batches: Iterable[Flows], flows_per_second: float = 100) -> Evaluation:
    """Only scores and labels are kept, about 30 bytes a flow."""
    parts: list[pl.DataFrame] = []
    skipped: Counter[str] = Counter()
    for batch in batches:
        flows = batch.accepted()
        labels = (
            pl.repeat(None, len(flows), dtype=pl.String, eager=True)
            if flows.labels is None
            else flows.labels
        )
        skipped.update(unreadable=len(batch.errors), unlabelled=labels.null_count())
        members = model.members(flows.values[labels.is_not_null().to_numpy()])
        columns = members.by_name()
        parts.append(
            pl.DataFrame(columns).with_columns(label=labels.drop_nulls().cast(pl.Categorical))
        )
    table = pl.concat(parts) if parts else pl.DataFrame(schema={"label": pl.String})
    is_attack = (table["label"] != BENIGN).to_numpy()
    if is_attack.all() or not is_attack.any():
        raise FlowsieveError(
            f"Evaluation needs both benign flows and attacks, named in a Label column. These files "
            f"hold {(~is_attack).sum():,} benign, {is_attack.sum():,} attack, "
            f"{skipped['unlabelled']:,} unlabelled and {skipped['unreadable']:,} unreadable rows. "
            "To score flows without labels, use flowsieve score."
        )
    curves = {name: Curve(table[name].to_numpy(), is_attack) for name in table.columns[:-1]}
    names = pl.col("label").cast(pl.String)
    groups = table.filter(is_attack).group_by(key=names.str.to_lowercase(), maintain_order=True)
    by_size = groups.agg(names.first(), "score", pl.len()).sort(
        "len", descending=True, maintain_order=True
    )
    families = {
        name: scores.to_numpy()
        for name, scores in zip(by_size["label"], by_size["score"], strict=True)
    }
    return Evaluation(model, curves, families, skipped, flows_per_second)

"""What training saw, and in plain words what the model can be expected to do."""

import math
from collections import Counter
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from flowsieve.flows.labels import UNNAMED_ATTACK
from flowsieve.lifecycle.training_set import TrainingSet
from flowsieve_training.ensemble import Ensemble
from flowsieve_training.fusion import Fusion
from flowsieve_training.hidden import MAX_HIDDEN_SHARE
from flowsieve_training.options import Options

#: With fewer labelled attacks than this, the hidden share cannot be estimated.
FEW_LABELS = 20
#: A rate counts as measured when this many held-out flows are expected to alert.
_ALERTS_TO_MEASURE = 3
_DAY = 86_400


@dataclass(frozen=True)
class Summary:
    preset: str
    false_alert_rate: float
    unlabelled_rows: int
    benign_rows: int
    attack_rows: int
    #: Labelled attacks that were kept, by name.
    families: dict[str, int]
    rejected: dict[str, int]
    left_out: dict[str, str]
    #: From the first ordinary flow to the last. None where flows have no times.
    days: float | None
    hidden_share: float | None
    calibration_rows: int
    calibrated_on_trusted: bool
    verified: bool
    detector_weights: dict[str, float]
    #: EA-NET's own cross-validated threshold, on the `eanet` output.
    eanet_threshold: float | None
    fusion: Fusion
    export_error: float

    @staticmethod
    def of(
        data: TrainingSet,
        options: Options,
        ensemble: Ensemble,
        calibration_rows: int,
        calibrated_on_trusted: bool,
        verified: bool,
        export_error: float,
    ) -> "Summary":
        times = np.concatenate([data.benign.times, data.unlabelled.times])
        times = times[np.isfinite(times)]
        first, second = ensemble.first_level, ensemble.second_level
        return Summary(
            preset="as published" if options.as_published else "default",
            false_alert_rate=options.false_alert_rate,
            unlabelled_rows=data.unlabelled.seen,
            benign_rows=data.benign.seen,
            attack_rows=data.attacks.seen,
            families=dict(Counter(data.attack_names).most_common()),
            rejected=dict(data.rejected),
            left_out=data.left_out,
            days=float(np.ptp(times)) / _DAY if len(times) else None,
            hidden_share=ensemble.hidden_share if len(data.unlabelled) else None,
            calibration_rows=calibration_rows,
            calibrated_on_trusted=calibrated_on_trusted,
            verified=verified,
            detector_weights=dict(zip(first.detectors, first.weights.tolist(), strict=True)),
            eanet_threshold=second.threshold if second else None,
            fusion=ensemble.fusion,
            export_error=export_error,
        )

    def as_json(self) -> dict[str, Any]:
        return asdict(self)

    def notes(self) -> tuple[str, ...]:
        return (*self._on_attacks(), *self._on_threshold(), *self._on_data())

    def _on_attacks(self) -> Iterator[str]:
        if not self.attack_rows:
            yield (
                "With no labelled attack, the model flags only what is unlike the training "
                "traffic. Expect it to miss most attacks at this threshold, above all any that "
                "were already in that traffic. Confirm a few attacks and retrain: even five help."
            )
            return
        if self.attack_rows < FEW_LABELS:
            yield (
                f"With {_count(self.attack_rows, 'labelled attack')}, expect the model to catch "
                "flows that closely resemble those, and little else. About 60, of as many kinds "
                "as you have, make a far better model."
            )
            return
        kinds = "" if list(self.families) == [UNNAMED_ATTACK] else f" ({_some(self.families)})"
        yield (
            f"Expect the model to catch attacks like the labelled ones{kinds}. "
            "It will miss most attacks of other kinds until you confirm a few of their flows."
        )
        if thin := {name: count for name, count in self.families.items() if count < 3}:
            yield f"These kinds have under 3 examples and may well be missed: {_some(thin)}."

    def _on_threshold(self) -> Iterator[str]:
        rows = f"{self.calibration_rows:,} held-out"
        if self.calibrated_on_trusted:
            yield f"The threshold was calibrated on {rows} trusted benign flows."
        elif self.verified:
            yield (
                f"About {self.hidden_share:.1%} of the unlabelled flows seem to be attacks. The "
                f"threshold was calibrated on {rows} flows, with the suspected attacks set aside. "
                "Benign flows that look just like attacks are set aside too, so the real rate may "
                "be higher. Flows from a known-quiet period (--benign) would measure it."
            )
        else:
            yield (
                f"The calibration is unverified: under {FEW_LABELS} labelled attacks cannot show "
                "how many more hide in the unlabelled flows, so the real false-alert rate may be "
                "far from the one asked for. Add flows from a known-quiet period with --benign."
            )
        needed = math.ceil(_ALERTS_TO_MEASURE / self.false_alert_rate)
        if self.calibration_rows < needed:
            kind = "trusted benign" if self.calibrated_on_trusted else "ordinary"
            yield (
                f"There is too little data for a false-alert rate of {self.false_alert_rate:g}: "
                "the threshold is extrapolated, and the real rate may be several times higher or "
                f"lower. Train on {4 * needed:,} {kind} flows or more."
            )
        # The share is the mean of two capped estimates, so this catches either reaching its cap.
        if (self.hidden_share or 0) >= MAX_HIDDEN_SHARE / 2:
            yield (
                "Too many of the unlabelled flows look like the labelled attacks to count them. "
                "Either the labels are wrong or this traffic is largely attacks. Do not trust the "
                "model until you have checked the labels or trained on calmer traffic."
            )

    def _on_data(self) -> Iterator[str]:
        if self.days is not None and self.days < 7:
            span = f"{self.days:.1f} days" if self.days >= 1 else f"{24 * self.days:.1f} hours"
            yield (
                f"The flows cover {span}. Traffic differs from day to day, so expect more false "
                "alerts than asked until you retrain on a week or more."
            )
        if self.rejected:
            rows = _count(sum(self.rejected.values()), "row")
            yield f"{rows} could not be read: {_some(self.rejected)}."
        for reason in dict.fromkeys(self.left_out.values()):
            names = [name or "(unnamed)" for name, why in self.left_out.items() if why == reason]
            yield f"Left out ({reason}): {', '.join(names)}."


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def _some(counts: dict[str, int]) -> str:
    names = list(counts)
    return ", ".join(names[:6]) + (f" and {len(names) - 6} more" if len(names) > 6 else "")

"""The anomaly bank: a model, its training attacks, and what the verdicts have taught it."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import msgspec
import numpy as np
from numpy.typing import NDArray

from flowsieve.errors import FlowsieveError
from flowsieve.feedback.exceptions import Exceptions, choose_exceptions
from flowsieve.feedback.identity import Identity
from flowsieve.feedback.matchers import Confirmed, Matchers, choose_matchers
from flowsieve.feedback.verdicts import Verdict
from flowsieve.flows import Matrix
from flowsieve.model.calibration import Scores
from flowsieve.model.model import Model
from flowsieve.model.normal import Normal
from flowsieve.model.threshold import CAP
from flowsieve.sources.formats.objects import ObjectReader

NO_MATCH = -1
_CHUNK = 1_024


@dataclass(slots=True)
class Matches:
    #: The attack verdict that each flow matches, as a position in `Bank.attacks`, and how well.
    verdicts: NDArray[np.intp]
    similarities: Matrix


@dataclass(slots=True)
class Scored:
    scores: Scores
    #: None when the bank has no matcher.
    matches: Matches | None = None


class Effect(msgspec.Struct):
    """What a verdict does under the running model."""

    #: Of its flows: those that now get the answer that the analyst gave.
    effective: int
    #: The share of ordinary traffic whose answer it changes, measured on the references.
    ordinary_share: float
    note: str


class Bank:
    """One version of the bank. It never changes: `with_verdicts` makes the next."""

    def __init__(
        self, model: Model, verdicts: Sequence[Verdict] = (), earlier: "Bank | None" = None
    ) -> None:
        self.model, self.verdicts = model, tuple(verdicts)
        self._threshold = model.calibration.threshold
        self._cleared_score = self._threshold - min(1, self._threshold / 2)
        self._first: Bank = earlier._first if earlier else self
        self._flows: dict[str, Confirmed] = {}
        self._unusable: dict[str, str] = {}
        self._effects: dict[str, Effect] = {}
        #: Of each attack verdict, by its id.
        self.identities: dict[str, Identity] = {}
        reader = ObjectReader(model.schema)
        for verdict in verdicts:
            if earlier and verdict.id in earlier.identities:
                self.identities[verdict.id] = earlier.identities[verdict.id]
            if earlier and verdict.id in earlier._flows:
                self._flows[verdict.id] = earlier._flows[verdict.id]
                continue
            try:
                flows = verdict.read(reader, model.schema)
            except FlowsieveError as error:
                self._unusable[verdict.id] = str(error)
            else:
                self._flows[verdict.id] = Confirmed(
                    flows.values, *model.score_and_encode(flows.values)
                )
                if verdict.verdict == "attack":
                    self.identities[verdict.id] = Identity.of(flows.endpoints())
        usable = [verdict for verdict in verdicts if verdict.id in self._flows]
        self.attacks = [verdict for verdict in usable if verdict.verdict == "attack"]
        self._places = {verdict.id: place for place, verdict in enumerate(self.attacks)}
        self._confirmed = [self._flows[verdict.id] for verdict in self.attacks]
        self._matchers: Matchers | None = None
        if self._confirmed:
            self._matchers = choose_matchers(self.normal, self._confirmed, self._threshold)
        self._exceptions = self._choose_exceptions([v for v in usable if v.verdict == "benign"])

    def with_verdicts(self, verdicts: Sequence[Verdict]) -> "Bank":
        return Bank(self.model, verdicts, self)

    @cached_property
    def normal(self) -> Normal:
        return Normal(self.model) if self._first is self else self._first.normal

    @cached_property
    def known_attacks(self) -> tuple[Matrix, list[str]]:
        """The training and confirmed attacks in the graph's encoding, and their names."""
        if self._first is self:
            trained = self.model.score_and_encode(self.model.bundle.attacks)[1]
        else:
            trained = self._first.known_attacks[0][: len(self.model.bundle.attacks)]
        names = list(self.model.bundle.manifest.attack_names)
        for verdict, confirmed in zip(self.attacks, self._confirmed, strict=True):
            names += [verdict.name] * len(confirmed.values)
        return np.concatenate([trained, *(one.encoded for one in self._confirmed)]), names

    @cached_property
    def triplet_constant(self) -> float:
        rows = [self.model.bundle.attacks, *(one.values for one in self._confirmed)]
        return self.model.triplet_constant(np.concatenate(rows))

    @property
    def size(self) -> int:
        return len(self.model.bundle.attacks) + sum(len(one.values) for one in self._confirmed)

    @property
    def matcher_count(self) -> int:
        return 0 if self._matchers is None else len(self._matchers.owners)

    def _choose_exceptions(self, verdicts: list[Verdict]) -> Exceptions | None:
        flows = [self._flows[verdict.id] for verdict in reversed(verdicts)]
        if not flows:
            return None
        encoded = np.concatenate([one.encoded for one in flows])
        scores = self._matched(np.concatenate([one.scores for one in flows]), encoded).scores
        # Flows that alert come first, and every verdict gets an exception before any gets two.
        order = np.lexsort(
            (
                np.concatenate([np.arange(len(one.values)) for one in flows]),
                scores < self._threshold,
            )
        )
        order = order[scores[order] > self._cleared_score]
        return choose_exceptions(encoded[order], scores[order], self.known_attacks[0])

    def score(self, values: Matrix) -> Scored:
        if not self.matcher_count and self._exceptions is None:
            return Scored(self.model.score(values))
        if len(values) <= _CHUNK:
            return self._adjusted(*self.model.score_and_encode(values))
        # The encoding is several times the size of the flows, so it is never held whole.
        parts = [self.score(values[at : at + _CHUNK]) for at in range(0, len(values), _CHUNK)]
        whole = Scored(np.concatenate([part.scores for part in parts]))
        if matches := [part.matches for part in parts if part.matches]:
            whole.matches = Matches(
                np.concatenate([one.verdicts for one in matches]),
                np.concatenate([one.similarities for one in matches]),
            )
        return whole

    def _matched(self, scores: Scores, encoded: Matrix) -> Scored:
        if self._matchers is None or not self.matcher_count:
            return Scored(scores)
        matches, similarities = np.full(len(scores), NO_MATCH), np.zeros(len(scores), np.float32)
        rows, best, similarity = self._matchers.match(encoded)
        if len(rows):
            matches[rows], similarities[rows] = self._matchers.owners[best], similarity
            # Above wherever the live threshold can go, and still in the model's own order, which
            # tells an attack from its benign lookalikes better than similarity does.
            lifted = self._threshold + CAP + scores[rows] / 4
            scores[rows] = np.maximum(scores[rows], lifted)
        return Scored(scores, Matches(matches, similarities))

    def _adjusted(self, scores: Scores, encoded: Matrix) -> Scored:
        scored = self._matched(scores, encoded)
        if self._exceptions is not None:
            high = np.flatnonzero(scores > self._cleared_score)
            if len(high):
                cleared = high[self._exceptions.cover(encoded[high], scores[high])]
                scores[cleared] = self._cleared_score
                if scored.matches is not None:
                    scored.matches.verdicts[cleared] = NO_MATCH
                    scored.matches.similarities[cleared] = 0
        return scored

    def holds(self, verdict: Verdict) -> bool:
        return verdict.id in self._flows or verdict.id in self._unusable

    def uses(self, verdict: Verdict) -> bool:
        return verdict.id in self._flows

    def effect(self, verdict: Verdict) -> Effect:
        if verdict.id not in self._effects:
            self._effects[verdict.id] = self._effect(verdict)
        return self._effects[verdict.id]

    def _effect(self, verdict: Verdict) -> Effect:
        if verdict.id in self._unusable:
            return Effect(0, 0.0, f"The running model cannot use it. {self._unusable[verdict.id]}")
        flows = self._flows[verdict.id]
        total = len(flows.values)
        alerts = self._adjusted(flows.scores.copy(), flows.encoded).scores >= self._threshold
        if verdict.verdict == "benign":
            note = "Flows like these are now quiet."
            if alerts.any():
                note = (
                    f"{alerts.sum()} of {total} flows still alert: they are too like a known "
                    "attack, or the bank is full. Suppress their source, or retrain."
                )
            return Effect(int(total - alerts.sum()), self._cleared_share(flows), note)
        assert self._matchers is not None
        place = self._places[verdict.id]
        ordinary = int((~self._matchers.unconsidered[place] & ~alerts).sum())
        note = "Flows like these now alert."
        if ordinary:
            note = (
                f"{ordinary} of {total} flows look like normal traffic. They are stored for the "
                "next training, but matching them now would raise too many false alerts."
            )
        elif not alerts.all():
            note = "The bank has no room for another matcher. Retrain with the stored verdicts."
        return Effect(int(alerts.sum()), self._matchers.costs[place], note)

    @cached_property
    def _alerting_references(self) -> tuple[Matrix, Scores]:
        scores = self._matched(self.normal.scores.copy(), self.normal.encoded).scores
        alerting = scores >= self._threshold
        return self.normal.encoded[alerting], scores[alerting]

    def _cleared_share(self, flows: Confirmed) -> float:
        scores = self._matched(flows.scores.copy(), flows.encoded).scores
        alone = choose_exceptions(flows.encoded, scores, self.known_attacks[0])
        return float(alone.cover(*self._alerting_references).sum()) / len(self.normal)

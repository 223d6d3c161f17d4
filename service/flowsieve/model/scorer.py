"""Everything that belongs to one model: its bank, live threshold and drift."""

import logging
from collections import deque
from collections.abc import Sequence

import msgspec
import numpy as np
from numpy.typing import NDArray

from flowsieve.feedback.bank import Bank
from flowsieve.feedback.verdicts import Verdict
from flowsieve.flows import Matrix
from flowsieve.flows.padding import PaddingCheck
from flowsieve.model.calibration import Scores
from flowsieve.model.drift import Drift
from flowsieve.model.model import Model
from flowsieve.model.threshold import (
    WINDOW_FLOWS,
    ThresholdRule,
    ThresholdState,
    Window,
    source_weights,
)
from flowsieve.store import Store, Transaction

_THRESHOLDS = "thresholds"
_MODELS_REMEMBERED = 64
_MAX_WAITING_WINDOWS = 500

log = logging.getLogger(__name__)


class Scorer:
    def __init__(self, model: Model) -> None:
        self.model = model
        self.bank = Bank(model)
        self.drift = Drift(model.schema, model.bundle.references)
        self.drifted: list[str] = []
        self._padding = PaddingCheck(model.schema, model.bundle.references, model.bundle.attacks)
        self.rule = ThresholdRule(model.calibration)
        self.state = ThresholdState()
        self._taught: Sequence[Verdict] = ()
        self._partial: list[tuple[Matrix, Scores, NDArray[np.uint64]]] = []
        # Those that cannot be published are lost, so with no store the threshold holds still.
        self._windows: deque[Window] = deque(maxlen=_MAX_WAITING_WINDOWS)

    @property
    def threshold(self) -> float:
        return self.rule.threshold(self.state)

    def teach(self, verdicts: Sequence[Verdict]) -> None:
        if verdicts is not self._taught:
            self.bank, self._taught = self.bank.with_verdicts(verdicts), verdicts

    def observe(self, values: Matrix, scores: Scores, sources: NDArray[np.uint64]) -> None:
        """Cut scored flows into windows. `sources` are hashes, 0 where there is no address."""
        self._partial.append((values, scores, sources))
        if sum(len(part[1]) for part in self._partial) < WINDOW_FLOWS:
            return
        if len(self._partial) > 1:
            values, scores, sources = map(np.concatenate, zip(*self._partial, strict=True))
        self._partial = []
        if difference := self._padding.difference(values):
            log.warning("%s", difference)
        for rows in np.array_split(np.arange(len(scores)), len(scores) // WINDOW_FLOWS):
            part = slice(rows[0], rows[-1] + 1)
            weights = source_weights(sources[part])
            self._windows.append(self.rule.window(scores[part], weights, self.state))
        self.drift.observe(values, source_weights(sources), len(scores) // WINDOW_FLOWS)
        drifted = self.drift.drifted()
        if drifted and not self.drifted:
            log.warning(
                "Live flows have drifted from the training data in %s. If this is the network's "
                "new normal, retrain: flowsieve train --from URL --out MODEL",
                ", ".join(drifted[:10]),
            )
        self.drifted = drifted

    def follow(self, store: Store) -> None:
        if (stored := store.read(_THRESHOLDS, [self.model.id])[0]) is not None:
            self._adopt(msgspec.msgpack.decode(stored, type=ThresholdState))

    def publish(self, store: Store, now: float) -> None:
        """Fold this process's windows into the state that every replica shares."""
        windows = [self._windows.popleft() for _ in range(len(self._windows))]

        def plan(transaction: Transaction) -> ThresholdState:
            stored = transaction.get(_THRESHOLDS, self.model.id)
            state = msgspec.msgpack.decode(stored, type=ThresholdState) if stored else self.state
            for window in windows:
                state = self.rule.advance(state, window)
            transaction.put(_THRESHOLDS, self.model.id, msgspec.msgpack.encode(state), now)
            transaction.trim(_THRESHOLDS, _MODELS_REMEMBERED)
            return state

        if windows:
            self._adopt(store.transact(_THRESHOLDS, plan))

    def _adopt(self, state: ThresholdState) -> None:
        if state.at_cap and not self.state.at_cap:
            log.warning(
                "Alerts stay above twice the asked rate, and the threshold may rise no further. "
                "Review the incidents; if they are false, give benign verdicts or retrain."
            )
        self.state = state

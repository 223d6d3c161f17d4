"""Give each matcher its own cut-off, so that together they fit a false-alert allowance.

A cut-off just above every reference still lets through about one in as many unseen flows, and
hundreds of those add up. So each is also charged for the tail beyond the references, which is
taken to fall off exponentially.
"""

import numpy as np
from numpy.typing import NDArray

from flowsieve.model.calibration import Scores

#: The share of ordinary flows that all matchers together may add to the alerts.
ALLOWANCE = 0.0007
#: A matcher that needs a cut-off above `HIGHEST` cannot tell its attack from normal traffic.
LOWEST, HIGHEST = 0.3, 0.97

_LEAST_SCALE = 0.02
_STRICT_SPEND = 0.01
# Among more matchers than this, some tails are thin only by luck, so all are charged more.
_TRUSTED = 10


class Tails:
    """For each matcher: the most similar of `total` references, and their falling similarities."""

    def __init__(self, references: NDArray[np.intp], similarities: Scores, total: int) -> None:
        self._references, self._similarities = references, similarities
        self._budget = ALLOWANCE * total
        self._last = similarities.shape[1] - 1
        excess = similarities[:, : self._last] - similarities[:, self._last :]
        self._scales = np.maximum(excess.sum(axis=1) / max(self._last, 1), _LEAST_SCALE)

    def _cut_offs(self, spend: float) -> Scores:
        """Cut-offs at which each matcher alone would flag about `spend` references."""
        passed = min(max(int(np.ceil(spend)) - 1, 0), self._last)
        margin = -self._scales * np.log(min(spend - passed, 0.99))
        return np.asarray(np.maximum(self._similarities[:, passed] + margin, LOWEST))

    def cost(self, cut_offs: Scores) -> float:
        """How many references, or flows like them, these matchers together would flag."""
        kept = cut_offs <= HIGHEST
        gaps = cut_offs[kept, None] - self._similarities[kept]
        nearest_below = np.where(gaps > 0, gaps, np.inf).min(axis=1)
        unseen = np.exp(-nearest_below / self._scales[kept]).sum() * max(1, kept.sum() / _TRUSTED)
        # A tail that is passed whole says nothing of how many more would pass.
        unknown = np.inf if np.isinf(nearest_below).any() else 0
        return float(len(np.unique(self._references[kept][gaps <= 0])) + unseen + unknown)

    def fits(self) -> NDArray[np.bool_]:
        """Which matchers could be afforded if they had half of the allowance to themselves."""
        return self._cut_offs(self._budget / 2) <= HIGHEST

    def strict(self) -> Scores:
        """Cut-offs that even a full bank could afford."""
        return self._cut_offs(_STRICT_SPEND)

    def within_allowance(self) -> Scores:
        """The lowest cut-offs that fit, with every matcher allowed to spend alike."""
        spend = self._budget / 2
        while self.cost(cut_offs := self._cut_offs(spend)) > self._budget:
            spend *= 0.9
        return cut_offs

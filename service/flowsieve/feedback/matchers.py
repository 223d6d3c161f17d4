"""Bank match: a closed-form detector for each confirmed attack, within a false-alert allowance.

For an attack a, w = (Σ + 0.01·I)⁻¹(a − μ), and a flow's similarity is w·(x − μ) / w·(a − μ):
0 for average traffic and 1 for the attack itself. Σ gives extra weight to the normal flows that
are most like a, so that w turns away from them.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from flowsieve.feedback.cut_offs import HIGHEST, Tails
from flowsieve.flows import Matrix
from flowsieve.model.calibration import Scores
from flowsieve.model.normal import Normal

#: Every flow is projected on every matcher, so this bounds what the bank costs.
MAX_MATCHERS = 256

# Bounds the time that a new bank takes to build.
_MAX_CANDIDATES = 1_024
_BLOCK = 32
_LOOKALIKES, _LOOKALIKE_WEIGHT = 64, 0.3
_TAIL = 32
# Flows this similar to a matcher's attack share that matcher.
_NEAR_DUPLICATE = 0.85


@dataclass
class Candidate:
    weights: Matrix
    offset: float
    #: The unflagged references that are most similar, most similar first.
    references: NDArray[np.intp]
    similarities: Matrix


@dataclass
class Confirmed:
    """One verdict's flows. Their candidates, by row, are kept between bank versions."""

    values: Matrix
    scores: Scores
    encoded: Matrix
    candidates: dict[int, Candidate] = field(default_factory=dict)


@dataclass
class Matchers:
    #: [encoding, matcher]. `encoded @ weights - offsets` is the similarity.
    weights: Matrix
    offsets: Matrix
    cut_offs: Matrix
    #: Which verdict each matcher came from.
    owners: NDArray[np.intp]
    #: By verdict: which of its flows there was no room to consider.
    unconsidered: list[NDArray[np.bool_]]
    #: By verdict: the share of ordinary flows that its matchers are expected to add to the alerts.
    costs: list[float]

    def match(self, encoded: Matrix) -> tuple[NDArray[np.intp], NDArray[np.intp], Matrix]:
        """The rows that match, each one's best matcher, and its similarity."""
        margins = encoded @ self.weights
        margins -= self.offsets + self.cut_offs
        best = margins.argmax(axis=1)
        margin = margins[np.arange(len(best)), best]
        rows = np.flatnonzero(margin >= 0)
        return rows, best[rows], margin[rows] + self.cut_offs[best[rows]]


def choose_matchers(normal: Normal, attacks: Sequence[Confirmed], threshold: float) -> Matchers:
    """The result depends only on the verdicts, so replicas agree and an undo is exact."""
    sizes = [len(attack.values) for attack in attacks]
    encoded = np.concatenate([attack.encoded for attack in attacks])
    owners = np.repeat(np.arange(len(attacks)), sizes)
    rows = np.concatenate([np.arange(size) for size in sizes])
    caught = np.concatenate([attack.scores for attack in attacks]) >= threshold
    # Missed flows gain most from a matcher, and every verdict gets one before any gets two.
    # Among equals the newest goes first, so that a full bank still learns.
    queue = np.lexsort((-owners, rows, caught))
    waiting = np.ones(len(rows), np.bool_)
    chosen: list[Candidate] = []
    flows: list[int] = []
    for _ in range(_MAX_CANDIDATES // _BLOCK):
        block = queue[waiting[queue]][: min(_BLOCK, MAX_MATCHERS - len(chosen))]
        if not len(block):
            break
        candidates = _candidates(normal, threshold, [(attacks[owners[i]], rows[i]) for i in block])
        tails = _tails(candidates, len(normal))
        similarities = _weights(candidates) @ encoded.T - _offsets(candidates)[:, None]
        shared = similarities >= np.clip(tails.strict(), _NEAR_DUPLICATE, 0.99)[:, None]
        for flow, candidate, sharers, fits in zip(
            block, candidates, shared, tails.fits(), strict=True
        ):
            if waiting[flow] and fits:
                chosen.append(candidate)
                flows.append(flow)
            if waiting[flow]:
                waiting &= ~sharers
                waiting[flow] = False

    tails = _tails(chosen, len(normal))
    cut_offs = tails.within_allowance()
    kept, verdicts = cut_offs <= HIGHEST, owners[flows]
    costs = [0.0] * len(attacks)
    for verdict in np.unique(verdicts):
        costs[verdict] = tails.cost(np.where(verdicts == verdict, cut_offs, np.inf)) / len(normal)
    return Matchers(
        weights=np.ascontiguousarray(_weights(chosen).reshape(-1, encoded.shape[1])[kept].T),
        offsets=_offsets(chosen)[kept],
        cut_offs=cut_offs[kept].astype(np.float32),
        owners=verdicts[kept],
        unconsidered=np.split(waiting, np.cumsum(sizes)[:-1]),
        costs=costs,
    )


def _weights(candidates: list[Candidate]) -> Matrix:
    return np.array([candidate.weights for candidate in candidates], np.float32)


def _offsets(candidates: list[Candidate]) -> Matrix:
    return np.array([candidate.offset for candidate in candidates], np.float32)


def _tails(candidates: list[Candidate], references: int) -> Tails:
    width = min(_TAIL, references)
    return Tails(
        np.array([one.references for one in candidates], np.intp).reshape(-1, width),
        np.array([one.similarities for one in candidates], np.float64).reshape(-1, width),
        references,
    )


def _candidates(
    normal: Normal, threshold: float, flows: list[tuple[Confirmed, int]]
) -> list[Candidate]:
    fresh = [(attack, row) for attack, row in flows if row not in attack.candidates]
    if fresh:
        centred = np.array([attack.encoded[row] for attack, row in fresh]) - normal.mean
        unflagged = normal.scores < threshold
        weights = _directions(normal, centred, unflagged)
        offsets = weights @ normal.mean
        similarities = np.where(unflagged, weights @ normal.encoded.T - offsets[:, None], -1)
        for place, (attack, row) in enumerate(fresh):
            top = _highest(similarities[place], _TAIL)
            attack.candidates[row] = Candidate(
                weights[place], offsets[place], top, similarities[place, top]
            )
    return [attack.candidates[row] for attack, row in flows]


def _directions(normal: Normal, centred: Matrix, unflagged: NDArray[np.bool_]) -> Matrix:
    weights = centred @ normal.precision
    fitted = normal.encoded[: normal.fitted]
    likeness = np.where(unflagged[: normal.fitted], weights @ fitted.T, -np.inf)
    for place, attack_likeness in enumerate(likeness):
        lookalikes = fitted[_highest(attack_likeness, _LOOKALIKES)] - normal.mean
        # Adding their scatter to Σ is a low-rank change, so Woodbury's identity inverts it.
        turned = lookalikes @ normal.precision
        inner = turned @ lookalikes.T + np.eye(len(turned)) * len(turned) / _LOOKALIKE_WEIGHT
        weights[place] -= np.linalg.solve(inner, turned @ centred[place]) @ turned
    weights /= np.maximum(np.einsum("ij,ij->i", weights, centred), 1e-6)[:, None]
    return weights


def _highest(values: Matrix, count: int) -> NDArray[np.intp]:
    top = np.argpartition(values, -min(count, len(values)))[-count:]
    return top[np.argsort(-values[top], kind="stable")]

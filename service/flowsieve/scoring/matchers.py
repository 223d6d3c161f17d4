"""Bank match: a closed-form detector for each confirmed attack, within a false-alert allowance.

For an attack a, w = (Σ + 0.01·I)⁻¹(a − μ), and a flow's similarity is w·(x − μ) / w·(a − μ):
0 for average traffic and 1 for the attack itself.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from flowsieve.flows import Matrix
from flowsieve.scoring.calibration import Scores
from flowsieve.scoring.normal import Normal

#: Every flow is projected on every matcher, so this bounds what the bank costs.
MAX_MATCHERS = 256
#: The share of ordinary flows that all matchers together may add to the alerts.
ALLOWANCE = 0.0005

LOWEST_CUT_OFF = 0.5
HIGHEST_CUT_OFF = 0.95
MARGIN = 0.05
SHARED_ABOVE = 0.85
_BLOCK = 32
_CLOSEST = 32


@dataclass
class Confirmed:
    """One verdict's flows. What is worked out about them is kept between bank versions."""

    values: Matrix
    scores: Scores
    encoded: Matrix
    #: By row: the most similar references, most similar first, and their similarities.
    closest: dict[int, tuple[NDArray[np.intp], Matrix]] = field(default_factory=dict)


@dataclass
class Matchers:
    #: [encoding, matcher]. `encoded @ weights - offsets` is the similarity.
    weights: Matrix
    offsets: Matrix
    cut_offs: Matrix
    #: Which verdict each matcher came from.
    owners: NDArray[np.intp]
    #: By verdict: which of its flows a matcher covers, and which look like normal traffic.
    covered: list[NDArray[np.bool_]]
    looks_normal: list[NDArray[np.bool_]]
    #: By verdict: the references that its matchers newly flag.
    costs: list[set[int]]

    def match(self, encoded: Matrix) -> tuple[NDArray[np.intp], NDArray[np.intp], Matrix]:
        """The rows that match, each one's best matcher, and its similarity."""
        margins = encoded @ self.weights
        margins -= self.offsets + self.cut_offs
        rows = np.flatnonzero(margins.max(axis=1) >= 0)
        best = margins[rows].argmax(axis=1)
        return rows, best, margins[rows, best] + self.cut_offs[best]


def _directions(normal: Normal, encoded: Matrix) -> tuple[Matrix, Matrix]:
    centred = encoded - normal.mean
    weights = centred @ normal.precision
    weights /= np.maximum(np.einsum("ij,ij->i", weights, centred), 1e-6)[:, None]
    return weights, weights @ normal.mean


def choose_matchers(normal: Normal, attacks: Sequence[Confirmed], threshold: float) -> Matchers:
    """Admit matchers in turn. The result depends only on the verdicts, so an undo is exact."""
    sizes = [len(attack.values) for attack in attacks]
    encoded = np.concatenate([attack.encoded for attack in attacks])
    owners = np.repeat(np.arange(len(attacks)), sizes)
    rows = np.concatenate([np.arange(size) for size in sizes])
    caught = np.concatenate([attack.scores for attack in attacks]) >= threshold
    # Missed flows gain most from a matcher, and every verdict gets one before any gets two.
    queue = np.lexsort((owners, rows, caught))

    covered = np.zeros(len(rows), np.bool_)
    shared = np.zeros(len(rows), np.bool_)
    looks_normal = np.zeros(len(rows), np.bool_)
    flagged = normal.scores >= threshold
    room = int(ALLOWANCE * len(normal))
    costs: list[set[int]] = [set() for _ in attacks]
    admitted: list[tuple[Matrix, float, float, int]] = []

    while len(queue) and len(admitted) < MAX_MATCHERS:
        block, queue = queue[:_BLOCK], queue[_BLOCK:]
        weights, offsets = _directions(normal, encoded[block])
        _find_closest(normal, weights, offsets, [(attacks[owners[i]], rows[i]) for i in block])
        among = weights @ encoded[block].T - offsets[:, None]
        taken = []
        for place, flow in enumerate(block):
            if shared[flow] or len(admitted) == MAX_MATCHERS:
                continue
            references, similarities = attacks[owners[flow]].closest[rows[flow]]
            unflagged = ~flagged[references]
            # A caught flow needs a matcher only for its name, which is worth no false alerts.
            spend = 0 if caught[flow] else (room + 3) // 4
            cut_off = _cut_off(similarities[unflagged], similarities[-1], spend)
            if cut_off is None:
                looks_normal[flow] = True
                continue
            hits = references[unflagged & (similarities >= cut_off)]
            flagged[hits] = True
            room -= len(hits)
            costs[owners[flow]].update(hits.tolist())
            admitted.append((weights[place], offsets[place], cut_off, owners[flow]))
            taken.append(place)
            shared[block] |= among[place] >= max(cut_off, SHARED_ABOVE)
        if taken:
            cut_offs = np.array([matcher[2] for matcher in admitted[-len(taken) :]])
            similarity = encoded @ weights[taken].T - offsets[taken]
            covered |= (similarity >= cut_offs).any(axis=1)
            shared |= (similarity >= np.maximum(cut_offs, SHARED_ABOVE)).any(axis=1)
            queue = queue[~shared[queue]]

    splits = np.cumsum(sizes)[:-1]
    columns = [np.array([matcher[part] for matcher in admitted], np.float32) for part in range(4)]
    return Matchers(
        weights=np.ascontiguousarray(columns[0].reshape(-1, encoded.shape[1]).T),
        offsets=columns[1],
        cut_offs=columns[2],
        owners=columns[3].astype(np.intp),
        covered=np.split(covered, splits),
        looks_normal=np.split(looks_normal & ~covered, splits),
        costs=costs,
    )


def _find_closest(
    normal: Normal, weights: Matrix, offsets: Matrix, flows: list[tuple[Confirmed, int]]
) -> None:
    fresh = [place for place, (attack, row) in enumerate(flows) if row not in attack.closest]
    similarities = weights[fresh] @ normal.encoded.T - offsets[fresh, None]
    count = min(_CLOSEST, len(normal))
    for place, similarity in zip(fresh, similarities, strict=True):
        top = np.argpartition(similarity, -count)[-count:]
        top = top[np.argsort(-similarity[top], kind="stable")]
        attack, row = flows[place]
        attack.closest[row] = top, similarity[top]


def _cut_off(similarities: Matrix, floor: float, spend: int) -> float | None:
    """The lowest cut-off that lets at most `spend` references through, if there is one."""
    for passed in range(min(spend, len(similarities)) + 1):
        nearest = similarities[passed] if passed < len(similarities) else floor
        if nearest + MARGIN <= HIGHEST_CUT_OFF:
            return max(float(nearest) + MARGIN, LOWEST_CUT_OFF)
    return None

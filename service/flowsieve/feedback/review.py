"""The review queue: the few groups of logged flows whose verdicts would teach the most.

No one ranking finds every kind of attack, so several *lanes* take turns. Whatever a verdict or
an earlier item stands for is left out of them all.
"""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice

import msgspec
import numpy as np
import polars as pl
from numpy.typing import NDArray

from flowsieve.errors import FlowsieveError
from flowsieve.feedback.bank import Bank
from flowsieve.feedback.density import Density, Keys
from flowsieve.flows import Flows
from flowsieve.sources.formats.objects import ObjectReader

Rows = NDArray[np.intp]

#: The most logged flows that a queue is worked out from.
MAX_FLOWS_REVIEWED = 20_000
MAX_ITEMS = 50
FLOWS_IN_ITEM = 20
#: Of each kind of verdict, the flows that the sample is compared with.
_MAX_JUDGED = 5_000

# The share of a flow's reach that a verdict stands for. An attack stands for less, because its
# variants are worth labelling too.
_LIKE_ATTACK, _LIKE_BENIGN = 0.7, 0.9
_LEAST_BURST = 3
#: Flows between two hosts on this many ports are one burst.
_MANY_PORTS = 5

REASONS = {
    "related": "Between the same two hosts as a confirmed attack.",
    "suspect": "The model scores it high, and no verdict covers it.",
    "burst": "Two hosts exchanged these within an hour, and no others exchange much like them.",
    "cluster": "Alike, and far from all other traffic.",
    "clump": "Very many near-identical flows.",
    "variant": "Nearer to a confirmed attack than to most other traffic.",
}
_TURNS = ("related", "burst", "cluster", "suspect", "clump", "cluster", "variant", "suspect")


@dataclass
class Item:
    #: The flows to show and to judge, spread over the group. The first is the one to explain.
    rows: Rows
    #: How many of the sampled flows are in the group, and the highest score among them.
    count: int
    score: float
    reason: str


def review(bank: Bank, flows: Flows, limit: int = MAX_ITEMS) -> list[Item]:
    """Up to `limit` items with no flow in common. `flows` must all be accepted ones."""
    return list(islice(_Queue(bank, flows).items(), limit)) if len(flows) else []


class _Queue:
    def __init__(self, bank: Bank, flows: Flows) -> None:
        attacks, benign = _judged(bank, "attack"), _judged(bank, "benign")
        pairs, bursts = _keys(Flows.concat([flows, attacks, benign]))
        size = len(flows)
        self._bursts = bursts[:size]
        self._with_attacker = np.isin(pairs[:size], pairs[size : size + len(attacks)])
        self._density = Density(bank.model, flows.values, pairs[:size])
        self._scores = bank.score(flows.values).scores
        self._threshold = bank.model.calibration.threshold
        self._has_labels = len(bank.model.bundle.attacks) > 0
        known = np.concatenate([bank.model.bundle.attacks, attacks.values])
        self._to_attack = self._density.distances_to(known)
        reach = self._density.reach
        self._left = (
            (self._to_attack > _LIKE_ATTACK * reach)
            & (self._density.distances_to(benign.values) > _LIKE_BENIGN * reach)
            & ((self._bursts == 0) | ~np.isin(self._bursts, bursts[size:]))
        )

    def items(self) -> Iterator[Item]:
        density = self._density
        # Of the flows that alert already, those least like the known attacks teach the most.
        suspicion = np.minimum(self._scores, self._threshold)
        suspicion += 0.01 * np.where(self._has_labels, self._to_attack, self._scores)
        lanes = {
            "related": self._in_bursts(related=True),
            "burst": self._in_bursts(related=False),
            "cluster": self._alike(density.isolation()),
            "clump": self._alike(density.clumping),
            "suspect": self._alike(suspicion),
            "variant": self._alike(density.neighbour_distance - self._to_attack),
        }
        # Without labels, the highest scores are mostly harmless one-offs.
        turns = _TURNS if self._has_labels else _TURNS[:-1]
        while self._left.any():
            for lane in turns:
                for group in islice(lanes[lane], 1):
                    shown = group[_spread(len(group), FLOWS_IN_ITEM)]
                    yield Item(shown, len(group), float(self._scores[group].max()), REASONS[lane])

    def _alike(self, merit: NDArray[np.floating]) -> Iterator[Rows]:
        """Groups around the flows of most merit, each from its centre outwards."""
        reach, core = self._density.reach, self._density.core
        for row in np.argsort(-merit, kind="stable")[: np.isfinite(merit).sum()]:
            if self._left[row]:
                distances = self._density.distances_from(np.array([row]))
                distances[row] = -1
                inside = distances <= np.minimum(core, core[row])
                group = np.flatnonzero(inside & self._left)
                self._left &= distances > _LIKE_BENIGN * reach
                yield group[np.argsort(distances[group], kind="stable")]

    def _in_bursts(self, related: bool) -> Iterator[Rows]:
        """Bursts, the large and outlying ones first, each from its highest score down."""
        keys, first, owners, sizes = np.unique(self._bursts, True, True, True)
        mean_distance = np.bincount(owners, self._density.neighbour_distance) / sizes
        if related:
            merit = mean_distance * np.log1p(sizes) * self._with_attacker[first]
        else:
            unusual = mean_distance - np.median(mean_distance)
            merit = unusual * np.log(sizes) * (sizes >= _LEAST_BURST)
        merit[keys == 0] = 0
        for burst in np.argsort(-merit, kind="stable")[: (merit > 0).sum()]:
            group = np.flatnonzero((owners == burst) & self._left)
            # What remains of a burst that is mostly covered is not worth an answer.
            if 3 * len(group) >= sizes[burst]:
                distances = self._density.distances_from(group[_spread(len(group), FLOWS_IN_ITEM)])
                self._left &= distances > _LIKE_ATTACK * self._density.reach
                self._left[group] = False
                yield group[np.argsort(-self._scores[group], kind="stable")]


def _spread(count: int, most: int) -> Rows:
    return np.linspace(0, count - 1, min(count, most)).round().astype(np.intp)


def _judged(bank: Bank, kind: str) -> Flows:
    """The flows of one kind of verdict, with their endpoints, and some from each verdict."""
    verdicts = [one for one in bank.verdicts if one.verdict == kind]
    reader, each = ObjectReader(bank.model.schema), _MAX_JUDGED // max(len(verdicts), 1)
    parts = [Flows(bank.model.bundle.attacks[:0])]
    for verdict in verdicts:
        some = [verdict.flows[row] for row in _spread(len(verdict.flows), max(each, 1))]
        with suppress(FlowsieveError):  # The list of verdicts says which a model cannot use.
            parts.append(reader.read_json(msgspec.json.encode(some)).accepted())
    return Flows.concat(parts)


def _keys(flows: Flows) -> tuple[Keys, Keys]:
    """Each flow's two hosts, and its burst: those, the hour and the port. 0 with no addresses."""
    hosts, port = ("src_ip", "dst_ip"), pl.col("dst_port")
    ends = flows.endpoints().with_columns(hour=pl.col("time") // 3_600)
    one_port = pl.when(port.n_unique().over(*hosts, "hour") < _MANY_PORTS).then(port)
    known = (ends["src_ip"].is_not_null() & ends["dst_ip"].is_not_null()).to_numpy()
    pairs, bursts = ends.select(hosts), ends.select(*hosts, "hour", one_port)
    return pairs.hash_rows().to_numpy() * known, bursts.hash_rows().to_numpy() * known

"""A bundle made ready to score."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from flowsieve.errors import BadBundle
from flowsieve.flows import Matrix
from flowsieve.model.bundle import Bundle
from flowsieve.model.calibration import Scores
from flowsieve.model.session import Device, Session
from flowsieve.model.triplets import DRAWS, draw_pairs, reference_constant, triplet_scores


@dataclass
class Members:
    """The score, and what went into it."""

    score: Scores
    #: None for a model that was trained with no labelled attack.
    triplet: Matrix | None
    eanet: Matrix
    others: dict[str, Matrix]

    def by_name(self) -> dict[str, NDArray[np.floating]]:
        """The score, and the output of each member that the model has."""
        triplet = {} if self.triplet is None else {"triplet": self.triplet}
        return {"score": self.score, **triplet, "eanet": self.eanet, **self.others}


class Model:
    """The trained model alone. `Bank` adds what analysts have taught it since."""

    def __init__(self, bundle: Bundle, device: Device = "cpu") -> None:
        self.bundle = bundle
        self.id = bundle.id
        self.schema = bundle.manifest.schema
        self.calibration = bundle.manifest.calibration
        self.session = Session(bundle.graph, device)
        takes = self.session.inputs == {"features": [len(self.schema.features)]}
        if not takes or not {"fused", "eanet", "encoded"} <= set(self.session.outputs):
            raise BadBundle("The model's graph does not fit its manifest. Retrain the model.")

    def check(self) -> None:
        """Refuse a model that would flag its own normal references."""
        scores = self.score(self.bundle.references[:2_000])
        if not np.isfinite(scores).all() or np.mean(scores < self.calibration.threshold) < 0.5:
            raise BadBundle("The model flags most of its own normal traffic. Retrain it.")

    def score(self, values: Matrix) -> Scores:
        return self.calibration.score(self.session.run(values, ["fused"])[0])

    def score_and_encode(self, values: Matrix) -> tuple[Scores, Matrix]:
        fused, encoded = self.session.run(values, ["fused", "encoded"])
        return self.calibration.score(fused), encoded

    def members(self, values: Matrix, triplet_constant: float | None = None) -> Members:
        """Every member's output. Triplets are drawn from its own attacks unless told otherwise."""
        names = [name for name in self.session.outputs if name != "encoded"]
        outputs = dict(zip(names, self.session.run(values, names), strict=True))
        towers = outputs.pop("towers", None)
        constant = self._own_constant if triplet_constant is None else triplet_constant
        return Members(
            score=self.calibration.score(outputs.pop("fused")),
            triplet=None if towers is None else triplet_scores(towers, constant),
            eanet=outputs.pop("eanet"),
            others={name.removeprefix("member_"): output for name, output in outputs.items()},
        )

    def triplet_constant(self, attacks: Matrix) -> float:
        """The references' share of the triplet score, for a bank that holds `attacks`."""
        if "towers" not in self.session.outputs:
            return 0.0
        references = self.bundle.references
        pairs = draw_pairs(len(attacks), len(references), self.bundle.manifest.seed)
        drawn = np.concatenate([attacks[pairs[0].ravel()], references[pairs[1].ravel()]])
        towers = self.session.run(drawn, ["towers"])[0].reshape(2, DRAWS, 2, 3)
        return reference_constant(towers[0], towers[1])

    @cached_property
    def _own_constant(self) -> float:
        return self.triplet_constant(self.bundle.attacks)

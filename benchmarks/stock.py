"""The stock path: the trained models in scikit-learn and Keras, with triplets scored one by one."""

import numpy as np

from flowsieve.flows import Matrix
from flowsieve.model.model import Model
from flowsieve.model.triplets import draw_pairs
from flowsieve_training.fusion import fuse
from flowsieve_training.training import Trained


class Stock:
    """Gives the same scores as `Model(trained.bundle)`. The model needs labelled attacks."""

    def __init__(self, trained: Trained) -> None:
        bundle, self._ensemble = trained.bundle, trained.ensemble
        self._calibration = bundle.manifest.calibration
        self._constant = Model(bundle).triplet_constant(bundle.attacks)
        pairs = draw_pairs(len(bundle.attacks), len(bundle.references), bundle.manifest.seed)
        self._draws = [
            self._ensemble.triplet_input(
                self._ensemble.preprocessor.views(
                    np.vstack([bundle.attacks[a], bundle.references[u]])
                )
            )
            for a, u in zip(*pairs, strict=True)
        ]

    def score(self, values: Matrix) -> np.ndarray:
        ensemble = self._ensemble
        views = ensemble.preprocessor.views(values)
        flows, f = ensemble.triplet_input(views), ensemble.triplet.network
        draws = []
        # The network is called directly, which is far cheaper than Keras's predict().
        for references in self._draws:
            a1, a2, u1, u2 = (np.broadcast_to(row, flows.shape) for row in references)
            draws.append(np.asarray(f([a1, a2, flows]) + f([flows, u1, u2]))[:, 0])
        members = ensemble.members_but_triplet(views)
        members["triplet"] = np.mean(draws, axis=0) - self._constant
        return self._calibration.score(fuse(ensemble.fusion, members))

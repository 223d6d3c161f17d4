"""EA-NET's second level: ten hidden units over the detectors' outputs and the latent code."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from flowsieve.flows import Matrix
from flowsieve_training.eanet.autoencoder import train_encoder
from flowsieve_training.graph import Graph
from flowsieve_training.networks import (
    adam,
    dense,
    export_network,
    keras,
    minimise,
    run_network,
    tf,
)

UNITS = 10
_FOLDS = 3
_STEPS, _BATCH = 800, 256


class SecondLevel:
    def __init__(
        self,
        detected: Matrix,
        scaled: Matrix,
        is_attack: NDArray[np.bool_],
        random: np.random.Generator,
    ) -> None:
        self._encoder = train_encoder(scaled[~is_attack], random)
        hybrid = np.hstack([detected, run_network(self._encoder, scaled)])
        self._widths = scaled.shape[1], hybrid.shape[1]
        # The served network learns from every row, and each of the others from all but one fold.
        networks = [
            keras.Sequential(
                [keras.Input(hybrid.shape[1:]), dense(UNITS, random, "relu"), dense(1, random)]
            )
            for _ in range(_FOLDS + 1)
        ]
        self._network = networks[-1]
        folds = random.integers(_FOLDS, size=len(hybrid))
        # A quarter of each batch is attacks, however few they are.
        chances = np.where(is_attack, 0.25 / is_attack.sum(), 0.75 / (~is_attack).sum())
        batches = random.choice(len(hybrid), (_STEPS, _BATCH), p=chances)
        visible = (folds[batches][..., None] != np.arange(_FOLDS + 1)).astype(np.float32)
        signs = np.where(is_attack, -1, 1).astype(np.float32)[batches][..., None]

        def loss(rows: Any, signs: Any, visible: Any) -> Any:
            logits = tf.concat([network(rows) for network in networks], axis=1)
            return tf.reduce_sum(tf.nn.softplus(signs * logits) * visible) / _BATCH

        minimise(loss, networks, adam(0.02, _STEPS), hybrid, batches, signs, visible)
        logits = np.hstack([run_network(network, hybrid) for network in networks])
        #: The paper's adaptive threshold, on this network's output.
        self.threshold = _best_f1_cut(logits[np.arange(len(hybrid)), folds], is_attack)

    def logits(self, detected: Matrix, scaled: Matrix) -> Matrix:
        hybrid = np.hstack([detected, run_network(self._encoder, scaled)])
        return run_network(self._network, hybrid)[:, 0]

    def export(self, graph: Graph, detected: str, scaled: str) -> str:
        code = export_network(graph, self._encoder, scaled, self._widths[0])
        hybrid = graph.op("Concat", detected, code, axis=1)
        return export_network(graph, self._network, hybrid, self._widths[1])


def _best_f1_cut(logits: Matrix, is_attack: NDArray[np.bool_]) -> float:
    order = np.argsort(-logits, kind="stable")
    f1 = 2 * np.cumsum(is_attack[order]) / (np.arange(1, len(order) + 1) + is_attack.sum())
    return float(logits[order[f1.argmax()]])

"""Three towers with shared weights and a linear head, trained by ordinal regression."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from flowsieve.flows import Matrix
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
from flowsieve_training.triplet.augmentation import draw_triplets

#: A flow T is last in f(A,A,T) and first in f(T,U,U).
FLOW_POSITIONS = np.array([1, 0, 1], np.float32)


@dataclass(frozen=True)
class Recipe:
    units: int
    l2: float
    steps: int
    batch: int
    #: Adam with this decaying rate, or None for PReNet's RMSprop.
    rate: float | None


#: The paper leaves these open, so they are those of its predecessor, PReNet.
PUBLISHED = Recipe(units=20, l2=0.01, steps=1000, batch=512, rate=None)
DEFAULT = Recipe(units=32, l2=0.001, steps=600, batch=128, rate=0.005)


class TripletScorer:
    def __init__(
        self,
        rows: Matrix,
        attack_weights: NDArray[np.floating],
        unlabelled_weights: NDArray[np.floating],
        recipe: Recipe,
        random: np.random.Generator,
    ) -> None:
        self._width = rows.shape[1]
        self._tower = dense(recipe.units, random, "relu", recipe.l2)
        head = dense(1, random)
        inputs = [keras.Input((self._width,)) for _ in range(3)]
        joined = keras.layers.Concatenate()([self._tower(one) for one in inputs])
        #: f(a, b, c), as the paper has it.
        self.network = keras.Model(inputs, head(joined))

        def loss(triplets: Any, labels: Any) -> Any:
            scores = self.network(tf.unstack(triplets))[:, 0]
            return tf.reduce_mean(tf.abs(scores - labels)) + tf.add_n(self._tower.losses)

        shape = (recipe.steps, recipe.batch)
        triplets, labels = draw_triplets(attack_weights, unlabelled_weights, shape, random)
        if recipe.rate is None:
            optimizer = keras.optimizers.RMSprop(clipnorm=1.0)
        else:
            optimizer = adam(recipe.rate, recipe.steps)
        minimise(loss, [self.network], optimizer, rows, triplets.swapaxes(1, 2), labels)
        kernel, bias = head.get_weights()
        self._by_position, self._bias = kernel.reshape(3, -1).T, np.repeat(bias / 3, 3)

    def _towers(self, rows: Any) -> Any:
        return tf.matmul(self._tower(rows), self._by_position) + self._bias

    def towers(self, rows: Matrix) -> Matrix:
        """One term per position: f(a, b, c) = towers[a, 0] + towers[b, 1] + towers[c, 2]."""
        return run_network(self._towers, rows)

    def export(self, graph: Graph, rows: str) -> str:
        return export_network(graph, self._towers, rows, self._width)

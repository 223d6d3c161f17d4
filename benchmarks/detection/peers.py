"""Other few-label methods, with their default or published settings.

Each takes unlabelled rows, labelled attacks and test rows, min-max scaled, and scores the last.
"""

import numpy as np
from lightgbm import LGBMClassifier
from sklearn.ensemble import RandomForestClassifier

from flowsieve.flows import Matrix
from flowsieve_training.networks import dense, keras, minimise, run_network, tf

_STEPS, _BATCH = 1000, 512


def _against_unlabelled(
    model: LGBMClassifier | RandomForestClassifier,
    unlabelled: Matrix,
    attacks: Matrix,
    test: Matrix,
) -> np.ndarray:
    labels = np.repeat([0, 1], [len(unlabelled), len(attacks)])
    return model.fit(np.vstack([unlabelled, attacks]), labels).predict_proba(test)[:, 1]


def lightgbm(unlabelled: Matrix, attacks: Matrix, test: Matrix, seed: int) -> np.ndarray:
    model = LGBMClassifier(random_state=seed, n_jobs=1, verbose=-1)
    return _against_unlabelled(model, unlabelled, attacks, test)


def forest(unlabelled: Matrix, attacks: Matrix, test: Matrix, seed: int) -> np.ndarray:
    return _against_unlabelled(RandomForestClassifier(random_state=seed), unlabelled, attacks, test)


def _draw(
    is_attack: np.ndarray, unlabelled: Matrix, attacks: Matrix, random: np.random.Generator
) -> np.ndarray:
    """Row numbers into the unlabelled rows followed by the attacks, for every step."""
    shape = (_STEPS, *is_attack.shape)
    drawn = len(unlabelled) + random.integers(len(attacks), size=shape)
    return np.where(is_attack, drawn, random.integers(len(unlabelled), size=shape))


def prenet(unlabelled: Matrix, attacks: Matrix, test: Matrix, seed: int) -> np.ndarray:
    """Pang et al.: pairs regressed on 8 (AA), 4 (AU) and 0 (UU)."""
    random = np.random.default_rng(seed)
    tower = dense(20, random, "relu", l2=0.01)
    pair = [keras.Input(attacks.shape[1:]) for _ in range(2)]
    joined = keras.layers.Concatenate()([tower(one) for one in pair])
    network = keras.Model(pair, dense(1, random)(joined))
    is_attack = np.arange(_BATCH) < np.array([[_BATCH // 2], [_BATCH // 4]])
    labels = 4 * is_attack.sum(axis=0).astype(np.float32)

    def loss(rows: tf.Tensor) -> tf.Tensor:
        return tf.reduce_mean(tf.abs(network(tf.unstack(rows))[:, 0] - labels)) + tower.losses[0]

    rows, batches = np.vstack([unlabelled, attacks]), _draw(is_attack, unlabelled, attacks, random)
    minimise(loss, [network], keras.optimizers.RMSprop(clipnorm=1.0), rows, batches)
    # The head is linear, so the 30 references add one constant, which changes no ranking.
    return run_network(network, [test, test])[:, 0]


def devnet(unlabelled: Matrix, attacks: Matrix, test: Matrix, seed: int) -> np.ndarray:
    """Pang, Shen and van den Hengel: attacks are pushed 5 deviations above a standard normal."""
    random = np.random.default_rng(seed)
    layers = [keras.Input(attacks.shape[1:]), dense(20, random, "relu", l2=0.01), dense(1, random)]
    network = keras.Sequential(layers)
    is_attack = np.arange(_BATCH) < _BATCH // 2

    def loss(rows: tf.Tensor) -> tf.Tensor:
        scores = network(rows)[:, 0]
        deviation = tf.where(is_attack, tf.maximum(5 - scores, 0), tf.abs(scores))
        return tf.reduce_mean(deviation) + network.losses[0]

    rows, batches = np.vstack([unlabelled, attacks]), _draw(is_attack, unlabelled, attacks, random)
    minimise(loss, [network], keras.optimizers.RMSprop(clipnorm=1.0), rows, batches)
    return run_network(network, test)[:, 0]


PEERS = {"PReNet": prenet, "DevNet": devnet, "LightGBM": lightgbm, "Random forest": forest}

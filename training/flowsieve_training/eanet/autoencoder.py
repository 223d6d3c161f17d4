"""The variational autoencoder whose latent code joins the detectors' outputs."""

from typing import Any

import numpy as np

from flowsieve.flows import Matrix
from flowsieve_training.networks import adam, dense, keras, minimise, tf

LATENT = 16
_UNITS = 32
_STEPS, _BATCH = 500, 128
#: At full weight, the KL term leaves most of the code unused.
_KL_WEIGHT = 0.1


def train_encoder(normal: Matrix, random: np.random.Generator) -> Any:
    """A Keras model from a flow to the mean of its latent code."""
    flow = keras.Input(normal.shape[1:])
    hidden = dense(_UNITS, random, "relu")(flow)
    mean, log_variance = dense(LATENT, random)(hidden), dense(LATENT, random)(hidden)
    encoder = keras.Model(flow, [mean, log_variance])
    code = keras.Input((LATENT,))
    decoder = keras.Model(code, dense(normal.shape[1], random)(dense(_UNITS, random, "relu")(code)))

    def loss(rows: Any, noise: Any) -> Any:
        mean, log_variance = encoder(rows)
        # An extreme flow would otherwise overflow the exponentials.
        log_variance = tf.minimum(log_variance, 8.0)
        rebuilt = decoder(mean + tf.exp(log_variance / 2) * noise)
        divergence = tf.reduce_sum(mean**2 + tf.exp(log_variance) - log_variance - 1) / 2
        return (tf.reduce_sum((rebuilt - rows) ** 2) + _KL_WEIGHT * divergence) / _BATCH

    batches = random.integers(len(normal), size=(_STEPS, _BATCH))
    noise = random.standard_normal((_STEPS, _BATCH, LATENT), np.float32)
    minimise(loss, [encoder, decoder], adam(0.01, _STEPS), normal, batches, noise)
    return keras.Model(flow, mean)

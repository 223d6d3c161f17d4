"""Train small Keras networks quickly and repeatably, and convert them with tf2onnx."""

import os
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

# TensorFlow reads these as it loads. One thread is fastest for networks this small, and makes
# the result independent of the machine's core count.
os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "0")
os.environ.setdefault("TF_NUM_INTRAOP_THREADS", "1")
os.environ.setdefault("TF_NUM_INTEROP_THREADS", "1")
os.environ["KERAS_BACKEND"] = "tensorflow"

import keras
import tensorflow as tf
import tf2onnx

from flowsieve.flows import Matrix
from flowsieve_training.graph import OPSET, Graph

# It warns of repeated tracing when one process trains several models.
tf.get_logger().setLevel("ERROR")

__all__ = ["adam", "dense", "export_network", "keras", "minimise", "run_network", "tf"]


def dense(
    units: int, random: np.random.Generator, activation: str | None = None, l2: float = 0.0
) -> Any:
    """A layer that is seeded from `random` instead of from Keras's global state."""
    return keras.layers.Dense(
        units,
        activation,
        kernel_initializer=keras.initializers.GlorotUniform(int(random.integers(2**31))),
        kernel_regularizer=keras.regularizers.L2(l2) if l2 else None,
    )


def adam(rate: float, steps: int) -> Any:
    return keras.optimizers.Adam(keras.optimizers.schedules.CosineDecay(rate, steps))


def minimise(
    loss: Callable[..., Any],
    networks: Iterable[Any],
    optimizer: Any,
    rows: Matrix,
    batches: NDArray[np.integer],
    *extras: Matrix,
) -> None:
    """Take one step for each entry of `batches`, on `loss(rows[batch], *extras at that step)`.

    The whole loop is one TensorFlow call: `Model.fit` spends longer between steps than in them.
    """
    variables = [variable for network in networks for variable in network.trainable_variables]
    optimizer.build(variables)
    steps = len(batches)

    def loop(rows: Any, batches: Any, extras: Sequence[Any]) -> None:
        def step(number: Any) -> tuple[Any]:
            with tf.GradientTape() as tape:
                value = loss(tf.gather(rows, batches[number]), *(one[number] for one in extras))
            optimizer.apply(tape.gradient(value, variables), variables)
            return (number + 1,)

        tf.while_loop(lambda number: number < steps, step, (0,), parallel_iterations=1)

    # GPU kernels do not repeat their results exactly.
    with tf.device("CPU"):
        tf.function(loop, autograph=False)(rows, batches, extras)


def run_network(network: Any, rows: Matrix) -> Matrix:
    with tf.device("CPU"):
        return np.asarray(network(rows), np.float32)


def export_network(graph: Graph, network: Callable[[Any], Any], source: str, width: int) -> str:
    signature = [tf.TensorSpec([None, width], tf.float32, name="rows")]
    function = tf.function(lambda rows: network(rows), signature, autograph=False)
    model, _ = tf2onnx.convert.from_function(function, signature, opset=OPSET)
    return graph.inline(model, source)

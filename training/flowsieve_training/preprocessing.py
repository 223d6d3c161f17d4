"""From a meter's raw numbers to the views of a flow that the members learn from."""

from dataclasses import dataclass
from itertools import pairwise
from typing import Generic, TypeVar

import numpy as np
from onnx import TensorProto

from flowsieve.flows import Matrix, Schema
from flowsieve.flows.columns import RATES, WINDOWS
from flowsieve_training.graph import INPUT, Graph

#: Infinity, and anything else past this, counts as this.
HUGE = np.float32(1e18)
BINS = 8
#: A narrower bin, relative to its edge, would magnify float32 rounding into the score.
_NARROWEST_BIN = 0.005
#: Rarer categories get no column of their own, and look like unknown ones.
_RAREST_CATEGORY = 5e-4
#: Keeps a nearly constant column from drowning out the others in a distance.
_SPREAD_FLOOR = 0.1
_BLOCK_COLUMNS = 20

View = TypeVar("View", Matrix, str)


@dataclass(frozen=True)
class Views(Generic[View]):
    """The same flows four ways: as arrays, or as the names of values in a graph."""

    #: Finite values in their own units, with categories one-hot encoded.
    plain: View
    #: Their signed logarithms.
    logs: View
    #: The logarithms, standardised.
    scaled: View
    #: The logarithms, as how far each has filled each of its quantile bins.
    encoded: View


def signed_log(plain: Matrix) -> Matrix:
    return np.copysign(np.log1p(np.abs(plain), dtype=np.float64), plain).astype(np.float32)


class Preprocessor:
    def __init__(self, schema: Schema, values: Matrix) -> None:
        self.width, self._numeric = len(schema.features), len(schema.numeric)
        columns = list(range(self._numeric))
        codes = [0.0] * self._numeric
        for column in range(self._numeric, len(schema.features)):
            seen, counts = np.unique(values[:, column], return_counts=True)
            common = seen[(seen >= 0) & (counts >= _RAREST_CATEGORY * len(values))]
            columns += [column] * len(common)
            codes += common.tolist()
        self._columns, self._codes = np.array(columns), np.array(codes, np.float32)
        self._has_categories = bool(schema.categories)
        names = np.array(schema.features)[self._columns]
        # Dataframes save a rate's NaN and infinities alike, so all three must score alike.
        largest = np.finfo(np.float32).max
        self._defined_up_to = np.where(np.isin(names, RATES), largest, np.inf).astype(np.float32)
        self._floor = np.where(np.isin(names, WINDOWS), 0, -HUGE).astype(np.float32)

        logs = signed_log(self.plain(values))
        self._mean = logs.mean(axis=0, dtype=np.float64).astype(np.float32)
        self._scale = (1 / (logs.std(axis=0, dtype=np.float64) + _SPREAD_FLOOR)).astype(np.float32)
        bins = [
            (column, low, 1 / (high - low))
            for column in range(logs.shape[1])
            for low, high in pairwise(_edges(logs[:, column]))
        ]
        self._bin_column = np.array([column for column, _, _ in bins])
        self._bin_low, self._bin_slope = np.array(bins, np.float32).T[1:]

    @property
    def encoded_width(self) -> int:
        return len(self._bin_column)

    def plain(self, values: Matrix) -> Matrix:
        plain = values.take(self._columns, axis=1)
        plain[:, self._numeric :] = plain[:, self._numeric :] == self._codes[self._numeric :]
        plain[~(np.abs(plain) <= self._defined_up_to)] = 0
        return np.clip(plain, self._floor, HUGE)

    def views(self, values: Matrix) -> Views[Matrix]:
        plain = self.plain(values)
        logs = signed_log(plain)
        encoded = logs.take(self._bin_column, axis=1)
        encoded -= self._bin_low
        encoded *= self._bin_slope
        return Views(plain, logs, (logs - self._mean) * self._scale, encoded.clip(0, 1, encoded))

    def export(self, graph: Graph) -> Views[str]:
        op, plain = graph.op, INPUT
        if self._has_categories:
            numbers = op("Slice", INPUT, np.array([0]), np.array([self._numeric]), np.array([1]))
            codes = op("Gather", INPUT, self._columns[self._numeric :], axis=1)
            hot = op("Cast", op("Equal", codes, self._codes[self._numeric :]), to=TensorProto.FLOAT)
            plain = op("Concat", numbers, hot, axis=1)
        plain = op("Where", op("LessOrEqual", op("Abs", plain), self._defined_up_to), plain, 0.0)
        plain = op("Min", op("Max", plain, self._floor), float(HUGE))
        # Faster than Sign, and different only where the logarithm is 0 anyway.
        signs = op("Clip", op("Mul", plain, 1e12), -1.0, 1.0)
        logs = op("Mul", op("Log", op("Add", op("Abs", plain), 1.0)), signs)
        scaled = op("Mul", op("Sub", logs, self._mean), self._scale)
        return Views(plain, logs, scaled, self._export_encoding(graph, logs))

    def _export_encoding(self, graph: Graph, logs: str) -> str:
        """A product with a mostly empty matrix is several times faster than Gather.

        It is taken in blocks, which leaves out most of the zeros.
        """
        slopes = np.zeros((len(self._columns), self.encoded_width))
        slopes[self._bin_column, np.arange(self.encoded_width)] = self._bin_slope
        offsets = -self._bin_low * self._bin_slope
        blocks = np.array_split(np.arange(len(slopes)), -(-len(slopes) // _BLOCK_COLUMNS))
        sources = graph.ops("Split", len(blocks), logs, np.array([*map(len, blocks)]), axis=1)
        parts = []
        for source, columns in zip(sources, blocks, strict=True):
            bins = np.isin(self._bin_column, columns)
            parts.append(graph.affine(source, slopes[columns][:, bins], offsets[bins]))
        return graph.op("Clip", graph.op("Concat", *parts, axis=1), 0.0, 1.0)


def _edges(logs: Matrix) -> list[float]:
    quantiles = np.quantile(logs, np.linspace(0, 1, BINS + 1)).tolist()
    edges = quantiles[:1]
    for edge in quantiles:
        if edge - edges[-1] > _NARROWEST_BIN * max(abs(edge), 1):
            edges.append(edge)
    # A column that never varied keeps one bin, in case an attack confirmed later differs there.
    return edges if len(edges) > 1 else [edges[0], edges[0] + 1]


class MinMax:
    """The triplet paper's scaling."""

    def __init__(self, plain: Matrix) -> None:
        self._low = plain.min(axis=0)
        self._span = plain.max(axis=0) - self._low
        self._span[self._span == 0] = 1

    def apply(self, plain: Matrix) -> Matrix:
        scaled: Matrix = np.clip((plain - self._low) / self._span, 0, 1)
        return scaled

    def export(self, graph: Graph, plain: str) -> str:
        op = graph.op
        return op("Clip", op("Div", op("Sub", plain, self._low), self._span), 0.0, 1.0)

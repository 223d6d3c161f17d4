"""CPU time of the default model beside the stock path, and of each member, on one thread."""

import argparse
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import onnx
from onnx.utils import Extractor
from threadpoolctl import threadpool_limits

from benchmarks.detection.runs import Case, read_split
from benchmarks.stock import Stock
from benchmarks.tables import table
from flowsieve.flows import Matrix
from flowsieve.scoring.model import Model
from flowsieve.scoring.session import Session
from flowsieve_training.training import fit

_PARTS = {
    "encoded": "Preprocessing alone",
    "towers": "Triplet scorer",
    "member_trees": "Trees",
    "member_novelty": "Five one-class detectors",
    "eanet": "EA-NET, with those detectors",
}


def microseconds(score: Callable[[Matrix], object], values: Matrix, batch: int) -> float:
    """Per flow: the median of five rounds, on changing rows so that branches are not learnt."""
    batches = [values[start : start + batch] for start in range(0, len(values) - batch + 1, batch)]
    score(batches[0])
    rounds, calls = [], 0
    for _ in range(5):
        first, start = calls, time.process_time()
        while (spent := time.process_time() - start) < 0.4:
            score(batches[calls % len(batches)])
            calls += 1
        rounds.append(1e6 * spent / (calls - first) / batch)
    return float(np.median(rounds))


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.model_cost", description=__doc__)
    parser.add_argument("data", type=Path, help="a folder with an ids2017 subfolder")
    data, values = read_split(Case("ids2017", seed=0).split(parser.parse_args().data))
    start = time.process_time()
    trained = fit(data)
    print(f"Training on {len(data.unlabelled):,} rows took {time.process_time() - start:.0f} s.")
    model, stock = Model(trained.bundle), Stock(trained)
    np.testing.assert_allclose(stock.score(values[:1000]), model.score(values[:1000]), atol=0.01)

    def beside_stock(batch: int) -> list[str]:
        ours, theirs = (microseconds(one.score, values, batch) for one in (model, stock))
        return [f"{batch:,}", f"{ours:.1f}", f"{theirs:,.0f}", f"{theirs / ours:,.0f}×"]

    header = ["Flows a call", "Flowsieve, µs a flow", "Stock, µs a flow", "Ratio"]
    table("Model cost", header, map(beside_stock, (1000, 1)))
    extractor = Extractor(onnx.load_from_string(trained.bundle.graph))

    def alone(output: str) -> list[str]:
        session = Session(extractor.extract_model(["features"], [output]).SerializeToString())
        cost = microseconds(partial(session.run, outputs=[output]), values, 1000)
        return [_PARTS[output], f"{cost:.1f}"]

    table("Each member, with its preprocessing", ["Part", "µs a flow"], map(alone, _PARTS))


if __name__ == "__main__":
    with threadpool_limits(1):
        main()

"""The model and its members alone, and `score` on a file, beside the stock path."""

import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import onnx
import pandas as pd
import psutil
from onnx.utils import Extractor
from threadpoolctl import threadpool_limits

from benchmarks.speed.commands import flows_file
from benchmarks.speed.load import Cost, Rows, measure_command, peak_mb
from benchmarks.speed.traffic import Site
from benchmarks.stock import Stock
from flowsieve.flows import Matrix
from flowsieve.lifecycle.training_set import load_training_set
from flowsieve.model.model import Model
from flowsieve.model.session import Session
from flowsieve_training.training import fit
from tests.support import FLOWSIEVE

ROWS = 1_000_000
_MEMBERS = {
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


def beside_stock(site: Site, work: Path) -> Rows:
    # The same files and seed give the site's own model, and this time its sources too.
    trained = fit(
        load_training_set([site.folder / "unlabelled.csv"], [site.folder / "attacks.csv"])
    )
    model, stock = Model(trained.bundle), Stock(trained)
    features = list(model.schema.features)
    values = np.ascontiguousarray(site.benign[features], np.float32)
    np.testing.assert_allclose(stock.score(values[:1_000]), model.score(values[:1_000]), atol=0.01)
    path, out = flows_file(site, ROWS, work), work / "scores.csv"
    command = [FLOWSIEVE, "score", path, "--model", site.model, "--out", out]
    yield "Flowsieve, a CSV of a million flows", measure_command(command, ROWS)

    with threadpool_limits(1):
        for size, flows in ((1_000, "1,000 flows"), (1, "1 flow")):
            for name, scorer in (("Flowsieve", model), ("Stock", stock)):
                cost = microseconds(scorer.score, values, size)
                yield f"{name}, the model on {flows}", Cost(cost, 1e6 / cost)
        graph = Extractor(onnx.load_from_string(trained.bundle.graph))
        for output, name in _MEMBERS.items():
            session = Session(graph.extract_model(["features"], [output]).SerializeToString())
            cost = microseconds(partial(session.run, outputs=[output]), values, 1_000)
            yield f"Of the model on 1,000 flows: {name}", Cost(cost, 1e6 / cost)
        # Its imports and its training are not counted.
        cpu, start = time.process_time(), time.perf_counter()
        with out.open("w") as file:
            for flows in pd.read_csv(path, chunksize=10_000):
                scores = stock.score(flows[features].to_numpy(np.float32))
                flows.drop(columns=features).assign(score=scores).to_csv(
                    file, header=not file.tell()
                )
        cpu, wall = time.process_time() - cpu, time.perf_counter() - start
    memory = peak_mb([psutil.Process()])
    yield "Pandas and stock, a CSV of a million flows", Cost(cpu / ROWS * 1e6, ROWS / wall, memory)

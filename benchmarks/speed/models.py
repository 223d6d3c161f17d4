"""The model alone, and `score` on a file, beside the stock path."""

import time
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
from threadpoolctl import threadpool_limits

from benchmarks.model_cost import microseconds
from benchmarks.speed.commands import flows_file
from benchmarks.speed.load import Cost, measure_command, peak_mb
from benchmarks.speed.served import Rows
from benchmarks.speed.traffic import Site
from benchmarks.stock import Stock
from flowsieve.flows.dataset import load_training_set
from flowsieve.scoring.model import Model
from flowsieve_training.training import fit
from tests.support import FLOWSIEVE

ROWS = 1_000_000


def beside_stock(site: Site, work: Path) -> Rows:
    # The same files and seed give the site's own model, and this time its sources too.
    trained = fit(
        load_training_set([site.folder / "unlabelled.csv"], [site.folder / "attacks.csv"])
    )
    model, stock = Model(trained.bundle), Stock(trained)
    features = list(model.schema.features)
    values = np.ascontiguousarray(site.benign[features], np.float32)
    path, out = flows_file(site, ROWS, work), work / "scores.csv"
    command = [FLOWSIEVE, "score", path, "--model", site.model, "--out", out]
    yield "Flowsieve, a CSV of a million flows", measure_command(command, ROWS)

    with threadpool_limits(1):
        for size, flows in ((1_000, "1,000 flows"), (1, "1 flow")):
            for name, scorer in (("Flowsieve", model), ("Stock", stock)):
                cost = microseconds(scorer.score, values, size)
                yield f"{name}, the model on {flows}", Cost(cost, 1e6 / cost)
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

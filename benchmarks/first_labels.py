"""From no labels to a model by way of the review queue: `python -m benchmarks.first_labels DATA`.

Each item gets one answer, the majority label of its flows, as one click would give it.
"""

import argparse
import logging
from collections import Counter
from datetime import UTC, datetime
from pathlib import Path

import msgspec
import numpy as np
import pandas as pd

import flowsieve
from benchmarks.detection import datasets
from benchmarks.detection.datasets import BENIGN, LABEL, Split
from benchmarks.detection.runs import read_split
from flowsieve.feedback.bank import Bank
from flowsieve.feedback.review import MAX_FLOWS_REVIEWED, review
from flowsieve.feedback.verdicts import Verdict
from flowsieve.flows import Flows, Schema
from flowsieve.ids import new_id
from flowsieve.inputs import read_as

HIDDEN_SHARE, RATE = 0.02, 0.001


def as_flows(rows: pd.DataFrame, schema: Schema) -> Flows:
    flows = Flows.concat(list(read_as(rows, schema)))
    if flows.errors:
        raise SystemExit(f"A row cannot be read: {next(iter(flows.errors.values()))}")
    return flows


def verdict_on(flows: Flows, schema: Schema, name: str) -> Verdict:
    objects = tuple(msgspec.Raw(msgspec.json.encode(flow)) for flow in flows.objects(schema))
    kind = "benign" if name == BENIGN else "attack"
    return Verdict(new_id(), kind, name, objects, datetime.now(UTC), "benchmark")


def answer(truth: np.ndarray) -> str:
    """Benign, unless most of the flows are attacks. Then the commonest attack's name."""
    attacks = truth[truth != BENIGN]
    return Counter(attacks).most_common(1)[0][0] if 2 * len(attacks) > len(truth) else BENIGN


def retrain(flows: pd.DataFrame, verdicts: list[Verdict], seed: int) -> Bank:
    model = flowsieve.train(flows, verdicts=verdicts, false_alert_rate=RATE, seed=seed)
    return model.bank.with_verdicts(verdicts)


def measure(bank: Bank, test: np.ndarray, truth: np.ndarray) -> dict[str, float]:
    benign = truth == BENIGN
    served, alone = bank.score(test).scores, bank.model.score(test)
    # Interpolated, so it may flag one more benign flow than `Curve.threshold_at` does.
    caught, caught_alone = (s > np.quantile(s[benign], 1 - RATE) for s in (served, alone))
    flagged = served >= bank.model.calibration.threshold
    return {
        "recall at 0.1%": caught[~benign].mean(),
        "model alone": caught_alone[~benign].mean(),
        "over families": np.mean([caught[truth == name].mean() for name in set(truth[~benign])]),
        "recall at threshold": flagged[~benign].mean(),
        "false positives, %": 100 * flagged[benign].mean(),
    }


def run(split: Split, rounds: list[int], seed: int, addresses: bool) -> dict[str, float]:
    data, test = read_split(split, seed=seed)
    schema, logged = data.schema, split.ordinary.iloc[:MAX_FLOWS_REVIEWED]
    truth = logged[LABEL].to_numpy(str)
    hidden = [name for name in logged if not addresses and datasets.identifies(name)]
    logged = logged.drop(columns=[LABEL, *hidden])
    flows = as_flows(logged, schema)
    test_truth = split.test[LABEL].to_numpy(str)
    bank, verdicts = retrain(logged, [], seed), []
    before = measure(bank, test, test_truth)["recall at 0.1%"]
    for items in rounds:
        for item in review(bank, flows, items):
            verdicts.append(verdict_on(flows.take(item.rows), schema, answer(truth[item.rows])))
        bank = retrain(logged, verdicts, seed)
    counts = {"before": before, "answers": len(verdicts), "attacks": len(bank.attacks)}
    return counts | measure(bank, test, test_truth)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="holds a folder for each dataset")
    parser.add_argument("--datasets", nargs="+", default=["ids2017-corrected", "ids2017"])
    parser.add_argument("--seeds", type=int, nargs="+", default=range(5))
    parser.add_argument("--rounds", type=int, nargs="+", default=[20, 15, 15], help="items in each")
    parser.add_argument("--no-addresses", action="store_true", help="hide addresses and times")
    given = parser.parse_args()
    logging.getLogger("flowsieve").setLevel(logging.ERROR)  # Each round would count its verdicts.
    for name in given.datasets:
        flows = datasets.load(given.data / name)
        results = {}
        for seed in given.seeds:
            split = datasets.few_labels(flows, seed, 0, HIDDEN_SHARE)
            results[f"seed {seed}"] = run(split, given.rounds, seed, not given.no_addresses)
        table = pd.DataFrame(results).T
        table.loc["mean"] = table.mean()
        print(f"{name}\n{table.round(3).to_string()}\n", flush=True)


if __name__ == "__main__":
    main()

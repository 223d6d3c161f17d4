"""The default model: beside its peers, member by member, and from each starting point."""

import re
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import numpy as np

from benchmarks.detection import datasets
from benchmarks.detection.cells import at_threshold, cell, family_recalls, ranking, ranking_cell
from benchmarks.detection.datasets import BENIGN, FEW_LABEL_DATASETS, LABEL
from benchmarks.detection.runs import DEFAULT, PUBLISHED, Case, Result, Runs
from benchmarks.tables import table
from flowsieve_training.evaluation import Curve
from flowsieve_training.fusion import Term, fuse

SEEDS = range(5)
PEERS = (PUBLISHED, "PReNet", "DevNet", "LightGBM", "Random forest")
_DAYS = {"Monday": "m", "Tuesday": "tu", "Wednesday": "w", "Thursday": "th", "Friday": "f"}


def _over_seeds(runs: Runs, dataset: str, seeds: range = SEEDS, **settings: Any) -> list[Result]:
    return [runs(Case(dataset, seed, **settings)) for seed in seeds]


def few_labels(runs: Runs) -> None:
    def row(name: str) -> list[str]:
        results = _over_seeds(runs, name)
        tight = [ranking(one.score, one.is_attack)[2] for one in results]
        by_family = np.mean([np.mean(list(family_recalls(one).values())) for one in results])
        spread = f"{min(tight):.2f} to {max(tight):.2f}"
        return [name, ranking_cell(results), spread, f"{by_family:.2f}", *at_threshold(results)]

    header = ["Data", "Flowsieve", "Recall at 0.1%, by seed", "Mean over families"]
    header += ["False positives at the threshold", "Recall at the threshold"]
    table("60 labelled attacks", header, map(row, runs.having(*FEW_LABEL_DATASETS)))


def peers(runs: Runs) -> None:
    def row(name: str) -> list[str]:
        figures = defaultdict(list)
        for seed in SEEDS:
            for method in (*PEERS, DEFAULT):
                result = runs(Case(name, seed, method))
                figures[method].append(ranking(result.score, result.is_attack))
        missed = {method: 1 - np.mean(figures[method], axis=0)[2] for method in figures}
        ratio = missed[DEFAULT] / min(missed[method] for method in PEERS)
        return [name, *(cell(figures[method]) for method in PEERS), f"{ratio:.2f}"]

    header = ["Data", *PEERS, "Our misses at 0.1% ÷ the best peer's"]
    table("Peers", header, map(row, runs.having(*FEW_LABEL_DATASETS)))


def ablation(runs: Runs) -> None:
    names = runs.having(*FEW_LABEL_DATASETS)
    results = [_over_seeds(runs, name) for name in names]

    def without(result: Result, member: str) -> tuple[float, ...]:
        terms = {name: Term(**term) for name, term in result.summary["fusion"].items()}
        del terms[member]
        return ranking(fuse(terms, result.outputs), result.is_attack)

    rows = [["All four", *map(ranking_cell, results)]]
    for member in ("trees", "triplet", "eanet", "novelty"):
        rows.append(
            [f"Without {member}", *(cell(without(one, member) for one in each) for each in results)]
        )
        rows.append([f"Only {member}", *(ranking_cell(each, member) for each in results)])
    table("Ablation", ["Members", *names], rows)


def families(runs: Runs) -> None:
    def row(name: str) -> list[str]:
        recalls = defaultdict(list)
        for result in _over_seeds(runs, name):
            for family, recall in family_recalls(result).items():
                recalls[family].append(recall)
        sizes = datasets.load(runs.data / name)[LABEL].value_counts()
        common = [family for family in sizes.index if family in recalls][:12]
        return [name, ", ".join(f"{family} {np.mean(recalls[family]):.2f}" for family in common)]

    header = ["Data", "Recall at 0.1% false positives, commonest family first"]
    table("Recall by family", header, map(row, runs.having(*FEW_LABEL_DATASETS)))


def label_counts(runs: Runs) -> None:
    names = runs.having(*FEW_LABEL_DATASETS)
    rows = (
        [
            labels,
            *(ranking_cell(_over_seeds(runs, name, range(2), labels=labels)) for name in names),
        ]
        for labels in (1, 5, 10, 30, 60, 120)
    )
    table("Number of labels (seeds 0 and 1)", ["Labels", *names], rows)


def no_labels(runs: Runs) -> None:
    def row(name: str) -> list[str]:
        results = _over_seeds(runs, name, labels=0, contamination=0)
        return [name, ranking_cell(results), ranking_cell(results, "eanet"), *at_threshold(results)]

    header = ["Data", "Flowsieve", "The five detectors alone"]
    header += ["False positives at the threshold", "Recall at the threshold"]
    table("No labels, clean traffic", header, map(row, runs.having(*FEW_LABEL_DATASETS)))


def absent_families(runs: Runs) -> None:
    def row(name: str) -> list[str]:
        results = [
            runs(Case(name, 0, protocol="absent-family", family=family))
            for family in datasets.common_families(datasets.load(runs.data / name))
        ]
        outputs = ("score", "trees", "novelty")
        return [name, len(results), *(ranking_cell(results, output) for output in outputs)]

    header = ["Data", "Families", "Flowsieve", "Trees alone", "One-class detectors alone"]
    rows = map(row, runs.having("ids2017", "ids2017-corrected"))
    table("A family absent from training (seed 0)", header, rows)


def hidden_families(runs: Runs) -> None:
    def row(name: str, share: float) -> list[str]:
        results = [
            runs(Case(name, 0, protocol="hidden-family", contamination=share, family=family))
            for family in datasets.common_families(datasets.load(runs.data / name))[:6]
        ]
        return [name, f"{share:.1%}", *at_threshold(results)]

    names = runs.having("ids2017", "ids2017-corrected")
    header = ["Data", "Its share of the traffic", "False positives", "Recall of that family"]
    rows = (row(name, share) for name in names for share in (0, 0.015))
    table("One labelled family hidden in the traffic (seed 0)", header, rows)


def threshold(runs: Runs) -> None:
    def rows() -> Iterator[list[str]]:
        trusted = _over_seeds(runs, "ids2017", contamination=0, trusted=True)
        yield ["Trusted benign rows", *at_threshold(trusted)]
        for share in (0, 0.02, 0.1):
            results = _over_seeds(runs, "ids2017", contamination=share)
            yield [f"Unlabelled rows, {share:.0%} attacks", *at_threshold(results)]
        for name, files in _day_splits(runs).items():
            case = Case("ids2017", 0, protocol="other-file", trusted=True, files=files)
            yield [f"Trusted rows of {name}", *at_threshold([runs(case)])]

    if runs.having("ids2017"):
        header = ["Trained on", "False positives", "Recall"]
        table("The default threshold on ids2017, 0.1% asked", header, rows())


def _day_splits(runs: Runs) -> dict[str, tuple[tuple[int, ...], ...]]:
    """Each day against the others, both ways, where that leaves 2,000 rows to train on."""
    folder = runs.data / "ids2017"
    flows = datasets.load(folder)
    sizes = flows[flows[LABEL] == BENIGN].groupby(level=0).size()
    days = defaultdict(tuple)
    for number, path in enumerate(datasets.files(folder)):
        for day, letters in _DAYS.items():
            if number in sizes and re.search(rf"\b({day}|{letters}\d)\b", path.name, re.IGNORECASE):
                days[day] += (number,)
    splits = {}
    for day, own in days.items():
        others = tuple(number for other in days if other != day for number in days[other])
        splits[f"{day}, tested on other days"] = own, others
        splits[f"other days, tested on {day}"] = others, own
    return {
        name: files
        for name, files in splits.items()
        if all(files) and sizes[list(files[0])].sum() >= 2_000
    }


def full_labels(runs: Runs) -> None:
    def row(name: str, rate: float) -> list[str]:
        cells = []
        for method in (DEFAULT, "LightGBM"):
            settings = {"method": method, "protocol": "fully-labelled", "trusted": True}
            results = _over_seeds(runs, name, range(3), **settings)
            recalls = [Curve(one.score, one.is_attack).recall_at(rate) for one in results]
            cells.append(f"{np.mean(recalls):.3f}")
        return [name, f"{rate:.2%}", *cells]

    rates = {"ids2017": 0.0028, "unsw-nb15": 0.0218}
    header = ["Data", "False positives", "Flowsieve's recall", "LightGBM's recall"]
    rows = (row(name, rates[name]) for name in runs.having(*rates))
    table("Full labels, 70/30 split (seeds 0 to 2)", header, rows)

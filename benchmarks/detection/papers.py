"""The two papers' experiments, beside their published figures."""

import numpy as np

from benchmarks.detection.runs import PUBLISHED, Case, Runs
from benchmarks.tables import table
from flowsieve_training.evaluation import Curve

_METHODS = {"Triplet": PUBLISHED, "PReNet": "PReNet", "DevNet": "DevNet"}
_SETTINGS = [(60, 0.1), (30, 0.1), (120, 0.1), (60, 0.05), (60, 0.02)]
#: AUROC at each of `_SETTINGS`, for each of `_METHODS`: Kale and Thing's tables 4 to 15.
_KALE = {
    "nsl-kdd": [
        (0.94, 0.94, 0.97), (0.92, 0.92, 0.97), (0.95, 0.95, 0.98),
        (0.95, 0.96, 0.98), (0.97, 0.97, 0.98),
    ],
    "ids2018": [
        (0.76, 0.75, 0.80), (0.72, 0.73, 0.79), (0.77, 0.77, 0.80),
        (0.78, 0.79, 0.80), (0.78, 0.80, 0.81),
    ],
    "ton-iot-win10": [
        (0.98, 0.99, 0.99), (0.97, 0.98, 0.99), (0.99, 0.99, 0.99),
        (0.99, 0.99, 0.99), (0.99, 0.99, 0.99),
    ],
}  # fmt: skip
#: EA-NET's false-positive rates, the only figures that its text gives.
_SONI = {"ids2017": 0.0056, "unsw-nb15": 0.0437}


def triplet_paper(runs: Runs) -> None:
    def row(name: str, setting: tuple[int, float], published: tuple[float, ...]) -> list[object]:
        aurocs = np.array(
            [
                [
                    Curve(result.score, result.is_attack).auroc
                    for method in _METHODS.values()
                    for result in [runs(Case(name, number, method, "sample-set", *setting))]
                ]
                for number in range(5)
            ]
        )
        cells = [
            f"{ours.mean():.3f} ± {ours.std():.3f} ({theirs:.2f})"
            for ours, theirs in zip(aurocs.T, published, strict=True)
        ]
        return [name, setting[0], f"{setting[1]:.0%}", *cells]

    rows = (
        row(name, setting, published)
        for name in runs.having(*_KALE)
        for setting, published in zip(_SETTINGS, _KALE[name], strict=True)
    )
    header = ["Data", "Labels", "Hidden attacks", *_METHODS]
    table("The triplet paper: AUROC over five sample sets (published)", header, rows)


def eanet_paper(runs: Runs) -> None:
    def row(name: str) -> list[str]:
        figures = []
        for seed in range(3):
            result = runs(Case(name, seed, PUBLISHED, "fully-labelled", trusted=True))
            eanet, cut = result.outputs["eanet"], result.summary["eanet_threshold"]
            curve = Curve(eanet, result.is_attack)
            precision, recall = curve.precision(cut), curve.recall(cut)
            accuracy = ((eanet >= cut) == result.is_attack).mean()
            f1 = 2 * precision * recall / (precision + recall)
            figures.append(
                [
                    curve.false_positive_rate(cut),
                    accuracy,
                    precision,
                    recall,
                    f1,
                    curve.recall_at(_SONI[name]),
                ]
            )
        false, *others = np.mean(figures, axis=0)
        return [name, f"{false:.2%} ({_SONI[name]:.2%})", *(f"{one:.3f}" for one in others)]

    header = ["Data", "False positives (published)", "Accuracy", "Precision", "Recall", "F1"]
    header.append("Recall at the published rate")
    rows = map(row, runs.having(*_SONI))
    table("EA-NET at its own threshold, 70/30 split (seeds 0 to 2)", header, rows)

"""The figures that go in the tables' cells."""

from collections.abc import Iterable, Sequence

import numpy as np

from benchmarks.detection.runs import Result
from flowsieve_training.evaluation import Curve


def ranking(scores: np.ndarray, is_attack: np.ndarray) -> tuple[float, float, float]:
    curve = Curve(scores, is_attack)
    return curve.auroc, curve.recall_at(0.01), curve.recall_at(0.001)


def cell(figures: Iterable[Sequence[float]]) -> str:
    """The mean of AUROC, recall at 1% false positives and recall at 0.1%."""
    auroc, loose, tight = np.mean(list(figures), axis=0)
    return f"{auroc:.3f} / {loose:.2f} / {tight:.2f}"


def ranking_cell(results: Iterable[Result], output: str = "score") -> str:
    return cell(ranking(one.outputs[output], one.is_attack) for one in results)


def family_recalls(result: Result, rate: float = 0.001) -> dict[str, float]:
    caught = result.score >= Curve(result.score, result.is_attack).threshold_at(rate)
    families = np.unique(result.truth[result.is_attack])
    return {str(name): float(caught[result.truth == name].mean()) for name in families}


def at_threshold(results: Iterable[Result]) -> tuple[str, str]:
    """False positives and recall at the default threshold, as the mean and the range."""
    curves = [Curve(one.score, one.is_attack) for one in results]
    false = np.array([100 * curve.false_positive_rate(3.0) for curve in curves])
    recall = np.array([curve.recall(3.0) for curve in curves])
    if len(curves) == 1:
        return f"{false[0]:.2f}%", f"{recall[0]:.2f}"
    return (
        f"{false.mean():.2f}% ({false.min():.2f} to {false.max():.2f})",
        f"{recall.mean():.2f} ({recall.min():.2f} to {recall.max():.2f})",
    )

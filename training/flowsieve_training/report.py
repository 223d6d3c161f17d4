"""An evaluation as one self-contained HTML page."""

import math
from collections.abc import Iterator
from html import escape
from importlib.resources import files

import numpy as np

from flowsieve.flows.meters import METERS
from flowsieve_training.charts import Axis, Line, chart
from flowsieve_training.evaluation import Curve, Evaluation, Table, Values

_SHARES = {share / 100: f"{share}%" for share in range(0, 101, 25)}
_RECALL = Axis("Recall", _SHARES)
_DRAWN = {"score": "Score", "triplet": "Triplet scorer", "eanet": "EA-NET"}
_STEPS = np.linspace(0, 1, 300)


def render(evaluation: Evaluation) -> str:
    model = evaluation.model
    style = files(__package__).joinpath("report.css").read_text(encoding="utf-8")
    cards = "".join(
        f"<div><dt>{name}</dt><dd>{value}</dd></div>"
        for name, value in evaluation.headline().items()
    )
    charts = "".join(draw(evaluation) for draw in (_roc, _precision_recall, _histograms, _cost))
    tables = "".join(map(_table, evaluation.tables()))
    return (
        '<!doctype html><html lang="en"><meta charset="utf-8">'
        '<meta name="viewport" content="width=device-width, initial-scale=1">'
        f"<title>Flowsieve evaluation of {model.id}</title><style>{style}</style><main>"
        f"<h1>Evaluation of model {model.id}</h1><p>Trained on {METERS[model.schema.meter]}.</p>"
        f"<p>{escape(' '.join(evaluation.notes()))}</p><dl>{cards}</dl>"
        f'<div class="charts">{charts}</div>{tables}</main></html>\n'
    )


def _table(table: Table) -> str:
    def row(tag: str, cells: tuple[str, ...]) -> str:
        return f"<tr>{''.join(f'<{tag}>{escape(cell)}</{tag}>' for cell in cells)}</tr>"

    rows = row("th", table.header) + "".join(row("td", cells) for cells in table.rows)
    return f"<section><h2>{table.title}</h2><table>{rows}</table></section>"


def _curves(evaluation: Evaluation) -> Iterator[tuple[str, str, Curve]]:
    for style, name in _DRAWN.items():
        if style in evaluation.curves:
            yield name, style, evaluation.curves[style]


def _powers(low: int, high: int) -> dict[float, str]:
    return {power: f"{100 * 10.0**power:g}%" for power in range(low, high + 1)}


def _roc(evaluation: Evaluation) -> str:
    # Logarithmic, because only the smallest false-positive rates are of any use.
    low = -max(2, min(5, int(math.log10(len(evaluation.curve.benign)))))
    powers = low * (1 - _STEPS[:-1])
    lines = [
        Line(name, powers, [curve.recall_at(10**power) for power in powers], style)
        for name, style, curve in _curves(evaluation)
    ]
    rate = float(evaluation.curve.false_positive_rate(evaluation.threshold))
    lines.append(_marker(math.log10(max(rate, 10**low)), 0, 1))
    return chart("ROC curve", Axis("False-positive rate", _powers(low, 0)), _RECALL, lines)


def _precision_recall(evaluation: Evaluation) -> str:
    lines = []
    for name, style, curve in _curves(evaluation):
        cuts = np.quantile(curve.attacks, _STEPS, method="lower")
        lines.append(Line(name, curve.recall(cuts), curve.precision(cuts), style))
    lines.append(_marker(float(evaluation.curve.recall(evaluation.threshold)), 0, 1))
    return chart("Precision and recall", _RECALL, Axis("Precision", _SHARES), lines)


def _score_axis(evaluation: Evaluation) -> Axis:
    wanted = max(evaluation.threshold + 1, float(np.quantile(evaluation.curve.attacks, 0.99)))
    top = min(math.ceil(wanted), math.ceil(evaluation.threshold) + 9)
    return Axis("Score", {**{score: str(score) for score in range(top)}, top: f"{top}+"})


def _histograms(evaluation: Evaluation) -> str:
    axis = _score_axis(evaluation)
    edges = np.linspace(0, max(axis.ticks), 61)

    def outline(name: str, scores: Values, style: str) -> Line:
        shares = np.histogram(scores.clip(0, edges[-1]), edges)[0] / len(scores)
        heights = np.log10(np.maximum(np.pad(shares.repeat(2), 1), 1e-4))
        return Line(name, edges.repeat(2), heights, style)

    lines = [
        outline("Benign", evaluation.curve.benign, "benign"),
        outline("Attacks", evaluation.curve.attacks, "attack"),
        _marker(evaluation.threshold, -4, 0),
    ]
    return chart("Score histograms", axis, Axis("Share of the class", _powers(-4, 0)), lines)


def _cost(evaluation: Evaluation) -> str:
    axis = Axis("Threshold", {score: str(score) for score in _score_axis(evaluation).ticks})
    thresholds = max(axis.ticks) * _STEPS
    alerts = np.log10(np.maximum(list(map(evaluation.false_alerts_per_day, thresholds)), 1))
    top = max(1, math.ceil(alerts.max()))
    short: dict[float, str] = {
        power: f"{10 ** (power % 3)}{' kMGT'[power // 3]}" for power in range(top + 1)
    }
    lines = [Line("Measured", thresholds, alerts, "score"), _marker(evaluation.threshold, 0, top)]
    title = f"False alerts a day, at {evaluation.flows_per_second:,g} benign flows a second"
    return chart(title, axis, Axis("Flagged benign flows", {**short, 0: "0"}), lines)


def _marker(at: float, low: float, high: float) -> Line:
    return Line("The model's threshold", [at, at], [low, high], "threshold")

import re
import subprocess
import sys

import numpy as np
import polars as pl
import pytest
from sklearn.metrics import average_precision_score, roc_auc_score, roc_curve

from flowsieve import demo
from flowsieve.sources.formats.files import read_flows
from flowsieve_training.evaluation import Curve, evaluate
from tests.support import run


@pytest.mark.parametrize("decimals", [0, 6])
def test_figures_agree_with_scikit_learn_even_with_ties(decimals):
    is_attack = np.arange(5000) < 400
    scores = (np.random.default_rng(0).normal(size=5000) + 3 * is_attack).round(decimals)
    curve = Curve(scores, is_attack)
    assert curve.auroc == pytest.approx(roc_auc_score(is_attack, scores))
    assert curve.average_precision == pytest.approx(average_precision_score(is_attack, scores))
    false, true, _ = roc_curve(is_attack, scores, drop_intermediate=False)
    for rate in (0.0001, 0.001, 0.01):
        assert curve.recall_at(rate) == pytest.approx(true[false <= rate + 1e-12].max())


def test_false_alerts_a_day_follow_the_flow_rate(demo_model):
    batches = list(read_flows(demo.FLOWS, demo_model.schema, labels=True))
    benign = np.concatenate([one.values[(one.labels == "benign").to_numpy()] for one in batches])
    expected = (demo_model.score(benign) >= 1).mean() * 7 * 86_400
    assert expected > 0
    assert evaluate(demo_model, batches, 7).false_alerts_per_day(1) == pytest.approx(expected)


def test_the_report_stands_alone_and_keeps_labels_as_text(tmp_path, demo_flows):
    flows = demo_flows.with_columns(
        pl.when(pl.int_range(pl.len()) >= 7).then(
            pl.col("label").replace("Beacon", "<script>[red]")
        )
    )
    flows.write_csv(tmp_path / "flows.csv")
    report = tmp_path / "out" / "report.html"
    result = run("evaluate", tmp_path / "flows.csv", "--model", demo.MODEL, "--report", report)
    assert result.returncode == 0, result.stderr
    assert re.search(r"SYN flood +300 +(100\.0|9\d\.\d)%", result.stdout)
    page = report.read_text()
    assert page.count("<svg") == 4 and "Skipped 7 unlabelled rows" in page
    assert not re.search(r"<script|src=|href=|url\(|nan", page)


@pytest.mark.parametrize(
    "keep", [pl.exclude("label"), pl.all().filter(pl.col("label") == "benign")]
)
def test_flows_without_both_classes_get_one_message(tmp_path, demo_flows, keep):
    demo_flows.select(keep).write_csv(tmp_path / "flows.csv")
    result = run("evaluate", tmp_path / "flows.csv", "--model", demo.MODEL)
    assert result.returncode == 1 and "Traceback" not in result.stderr
    assert "needs both benign flows and attacks" in result.stderr


def plain_install(*args):
    hide = (
        "sys.modules.update(dict.fromkeys('tensorflow keras tf2onnx sklearn scipy onnx'.split()))"
    )
    program = f"import sys; {hide}; from flowsieve.cli import main; main()"
    return subprocess.run([sys.executable, "-c", program, *args], capture_output=True, text=True)


def test_a_plain_install_evaluates_and_says_how_to_train(tmp_path):
    report = tmp_path / "report.html"
    result = plain_install("evaluate", demo.FLOWS, "--model", demo.MODEL, "--report", report)
    assert result.returncode == 0 and report.exists(), result.stderr
    result = plain_install("train", demo.FLOWS, "--out", tmp_path / "model")
    assert result.returncode == 1
    assert "train extra" in result.stderr and "Traceback" not in result.stderr

import os
import subprocess
import sys

import polars as pl
import pytest

from flowsieve import demo
from tests.sources.variants import HEADER, ROWS, VARIANTS, as_csv
from tests.support import run


def test_every_variant_scores_alike_with_one_row_for_each_flow(tmp_path):
    paths = [tmp_path / name for name in VARIANTS]
    for path in paths:
        path.write_bytes(VARIANTS[path.name][0])
    table = pl.read_csv(
        run("score", *paths, "--model", demo.MODEL).stdout.encode(), infer_schema=False
    )
    assert table["score"].to_list() == table["score"].head(len(ROWS)).to_list() * len(paths)
    assert table["src_ip"].head(len(ROWS)).to_list() == [row[0] for row in ROWS]
    assert table.select("triplet", "eanet").null_count().row(0) == (0, 0)


def test_a_rejected_row_keeps_its_place_and_text_stays_text(tmp_path):
    rows = [ROWS[0], ["=1+1", *ROWS[1][1:-1], "oops"], ROWS[2]]
    (path := tmp_path / "flows.csv").write_bytes(as_csv(HEADER, rows))
    result = run("score", path, "--model", demo.MODEL, "--out", tmp_path / "scores.csv")
    table = pl.read_csv(tmp_path / "scores.csv")
    assert table.row(1)[:5] == (None, None, None, None, f"{HEADER[-1]} is not a number: 'oops'")
    assert (table["src_ip"][1], table["score"].null_count()) == ("'=1+1", 1)
    assert (result.returncode, "Rejected 1 " in result.stderr) == (0, True)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["absent.csv", "--model", demo.MODEL], "absent.csv: No such file"),
        ([demo.FLOWS, "--model", "."], "is not a model"),
        ([demo.FLOWS, demo.MODEL / "model.onnx", "--model", demo.MODEL], "model.onnx"),
        (["scores.csv", "--model", demo.MODEL], "one of the inputs"),
    ],
)
def test_a_failure_is_one_message_and_spoils_no_earlier_output(tmp_path, arguments, cause):
    (tmp_path / "scores.csv").write_text("earlier")
    result = run("score", *arguments, "--out", "scores.csv", cwd=tmp_path)
    assert (result.returncode, len(result.stderr.splitlines())) == (1, 1)
    assert cause in result.stderr
    assert [path.read_text() for path in tmp_path.iterdir()] == ["earlier"]


def test_it_reads_its_own_variable_and_no_other():
    # Kubernetes sets this in every pod beside a service called flowsieve.
    environment = os.environ | {"FLOWSIEVE_PORT": "tcp://127.0.0.1:8000"}
    command = ("score", demo.FLOWS, "--model", demo.MODEL)
    assert run(*command, env=environment).returncode == 0
    refused = run(*command, env=environment | {"FLOWSIEVE_DEVICE": "tpu"})
    assert refused.returncode and "FLOWSIEVE_DEVICE" in refused.stderr


def test_cuda_either_scores_as_the_cpu_does_or_fails_with_the_reason():
    cuda, cpu = (
        run("score", demo.FLOWS, "--model", demo.MODEL, "--device", d) for d in ("cuda", "cpu")
    )
    if cuda.returncode:
        assert cuda.stderr.startswith("Error: CUDA cannot be used: ")
    else:
        scores = [pl.read_csv(result.stdout.encode())["score"] for result in (cuda, cpu)]
        assert (scores[0] - scores[1]).abs().max() < 0.01


@pytest.mark.parametrize(
    ("module", "barred"),
    [
        ("flowsieve.cli", "numpy polars fastapi"),
        ("flowsieve.engine", "fastapi starlette redis"),
        ("flowsieve.server.app", "tensorflow sklearn flowsieve_training"),
    ],
)
def test_each_layer_imports_only_what_it_needs(module, barred):
    code = f"import sys, {module}; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert set(barred.split()).isdisjoint(loaded)

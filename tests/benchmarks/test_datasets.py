import importlib.util
import sys

import numpy as np
import pandas as pd
import pytest

from benchmarks.detection import datasets
from benchmarks.detection.runs import Case, read_split
from tests.support import shared


@pytest.mark.parametrize("name", datasets.FEW_LABEL_DATASETS)
def test_the_few_label_split_holds_the_reference_splits_rows(name, monkeypatch):
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    spec = importlib.util.spec_from_file_location("splits", shared("splits.py"))
    reference = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(reference)
    expected = reference.split(reference.load(name), seed=3)
    found = Case(name, seed=3).split(shared("data"))
    for ours, theirs in zip(vars(found).values(), vars(expected).values(), strict=True):
        theirs = theirs.drop(columns="id", errors="ignore")
        pd.testing.assert_frame_equal(ours.reset_index(drop=True), theirs.reset_index(drop=True))


def test_ton_iot_in_its_published_layout_gives_five_disjoint_sets(tmp_path):
    """Made-up counters under the published kinds of column: no copy of the data was at hand."""
    random, count = np.random.default_rng(0), 5000
    is_attack = np.arange(count) % 2
    counters = {
        "ts": np.arange(count),
        "Processor_pct_ Idle_Time": random.random(count),
        "Memory Available Bytes": [" ", *map(str, random.integers(1e9, size=count - 1))],
        "label": is_attack,
        "type": np.where(is_attack, "ddos", "normal"),
    }
    (tmp_path / "ton-iot-win10").mkdir()
    pd.DataFrame(counters).to_csv(tmp_path / "ton-iot-win10" / "windows10.csv", index=False)
    splits = [Case("ton-iot-win10", n, protocol="sample-set").split(tmp_path) for n in range(5)]
    times = pd.concat([part["ts"] for split in splits for part in vars(split).values()])
    assert times.is_unique
    data, test = read_split(splits[0])
    assert len(data.schema.features) == 2 and set(data.attack_names) == {"ddos"}
    assert len(data.attacks) == 60 and len(test) == len(splits[0].test)

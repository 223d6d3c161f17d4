"""Print the tables of docs/detection.md, from the datasets that the folder holds."""

import argparse
import tempfile
from pathlib import Path

from benchmarks.detection import datasets, default_model, papers
from benchmarks.detection.runs import Runs
from benchmarks.tables import table


def sizes(runs: Runs) -> None:
    def row(name: str) -> list[str]:
        if not runs.having(name):
            return [name, "absent, so unmeasured", ""]
        benign = datasets.load(runs.data / name)[datasets.LABEL] == datasets.BENIGN
        return [name, f"{benign.sum():,}", f"{(~benign).sum():,}"]

    table(
        "Data, without repeated rows", ["Folder", "Benign", "Attacks"], map(row, datasets.DATASETS)
    )


SECTIONS = {
    section.__name__.replace("_", "-"): section
    for section in (
        sizes,
        default_model.few_labels,
        default_model.threshold,
        default_model.no_labels,
        default_model.full_labels,
        default_model.ablation,
        default_model.families,
        default_model.peers,
        default_model.label_counts,
        default_model.absent_families,
        default_model.hidden_families,
        papers.eanet_paper,
        papers.triplet_paper,
    )
}

parser = argparse.ArgumentParser(prog="python -m benchmarks.detection", description=__doc__)
parser.add_argument("data", type=Path, help=f"holds any of: {', '.join(datasets.DATASETS)}")
parser.add_argument("--only", nargs="+", choices=SECTIONS, default=SECTIONS)
parser.add_argument("--cache", type=Path, default=Path(tempfile.gettempdir(), "flowsieve-runs"))
arguments = parser.parse_args()
runs = Runs(arguments.data, arguments.cache)
if not runs.having(*datasets.DATASETS):
    parser.error(f"{arguments.data} has no subfolder named {', '.join(datasets.DATASETS)}")
print("Cells of three figures are AUROC / recall at 1% false positives / recall at 0.1%.")
for name in arguments.only:
    SECTIONS[name](runs)

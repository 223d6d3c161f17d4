"""The publishers' files, and the ways that the benchmarks divide them.

The data folder holds one subfolder of CSV files (plain or gzip) for each name in `DATASETS`.
"""

import re
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd

from flowsieve.flows.columns import IDENTITY, NSL_KDD, canonical

FEW_LABEL_DATASETS = ("ids2017", "ids2017-corrected", "ids2018", "nsl-kdd", "unsw-nb15")
DATASETS = (*FEW_LABEL_DATASETS, "ton-iot-win10")
LABEL, BENIGN = "Label", "BENIGN"
#: Row numbers, repeated columns, and columns that give the label away.
_UNWANTED = ["id", "label", "difficulty", "Attempted Category", "Fwd Header Length.1"]
_FAMILY_COLUMN = {"unsw-nb15": "attack_cat", "ton-iot-win10": "type", "nsl-kdd": "label"}
#: Normal rows in one of the triplet paper's five sample sets (its Table 3).
_SAMPLE_SET = {"nsl-kdd": 13_460, "ids2018": 20_000, "ton-iot-win10": 1_948}


@dataclass(frozen=True)
class Split:
    """Disjoint parts, each with its true labels."""

    ordinary: pd.DataFrame
    attacks: pd.DataFrame
    test: pd.DataFrame


def identifies(column: str) -> bool:
    return canonical(column) in IDENTITY and canonical(column) != "protocol"


def files(folder: Path) -> list[Path]:
    return sorted(folder.iterdir())


@cache
def load(folder: Path) -> pd.DataFrame:
    """A dataset without repeated rows. The index is each row's file number and its own number."""
    names = list(NSL_KDD) if folder.name == "nsl-kdd" else None
    parts = [
        pd.read_csv(path, names=names, encoding_errors="replace", low_memory=False)
        for path in files(folder)
    ]
    flows = pd.concat([part.rename(columns=str.strip) for part in parts], keys=range(len(parts)))
    flows = flows.rename(columns={_FAMILY_COLUMN.get(folder.name, LABEL): LABEL})
    # The full files hold empty rows and repeated headers, and write some numbers as blanks.
    flows = flows[flows[LABEL].notna() & (flows[LABEL] != LABEL)]
    flows = flows.drop(columns=_UNWANTED, errors="ignore")
    for column in flows.select_dtypes(object).columns.drop(LABEL, errors="ignore"):
        numbers = pd.to_numeric(flows[column], errors="coerce")
        if numbers.notna().mean() > 0.5:
            flows[column] = numbers
    spelled = {text: re.sub("[^A-Za-z0-9]+", " ", text).strip() for text in flows[LABEL].unique()}
    spelled |= {text: BENIGN for text in spelled if spelled[text].lower() in ("benign", "normal")}
    flows[LABEL] = flows[LABEL].map(spelled)
    measures = flows[[name for name in flows if name != LABEL and not identifies(name)]]
    as_read = measures.astype(dict.fromkeys(measures.select_dtypes("number"), np.float32))
    return flows[~as_read.duplicated()]


def _hidden(benign: int, contamination: float) -> int:
    return int(benign * contamination / (1 - contamination))


def _deal(rows: pd.DataFrame, *sizes: int) -> list[pd.DataFrame]:
    if sum(sizes) > len(rows):
        raise SystemExit(f"A split needs {sum(sizes)} attack rows, and the data has {len(rows)}.")
    ends = np.cumsum(sizes)
    return [rows.iloc[end - size : end] for size, end in zip(sizes, ends, strict=True)]


def _by_class(flows: pd.DataFrame, seed: int) -> tuple[pd.DataFrame, pd.DataFrame]:
    shuffled = flows.sample(frac=1, random_state=seed)
    benign = shuffled[LABEL] == BENIGN
    return shuffled[benign], shuffled[~benign]


def _mixed(seed: int, *parts: pd.DataFrame) -> pd.DataFrame:
    return pd.concat(parts).sample(frac=1, random_state=seed)


def few_labels(flows: pd.DataFrame, seed: int, labels: int, contamination: float) -> Split:
    """Up to 30,000 benign rows, 40% of them for a test set that is 10% attacks."""
    benign, attacks = _by_class(flows, seed)
    benign = benign.iloc[:30_000]
    tested = int(0.4 * len(benign))
    unseen, labelled, hidden = _deal(
        attacks, _hidden(tested, 0.1), labels, _hidden(len(benign) - tested, contamination)
    )
    return Split(
        _mixed(seed, benign.iloc[tested:], hidden),
        labelled,
        _mixed(seed, benign.iloc[:tested], unseen),
    )


def absent_family(flows: pd.DataFrame, seed: int, family: str) -> Split:
    """The usual split without one family, tested on that family alone."""
    absent = flows[LABEL] == family
    split = few_labels(flows[~absent], seed, 60, 0.1)
    benign = split.test[split.test[LABEL] == BENIGN]
    return Split(split.ordinary, split.attacks, pd.concat([benign, flows[absent].iloc[:5_000]]))


def common_families(flows: pd.DataFrame) -> list[str]:
    """Those with 200 rows or more, commonest first."""
    sizes = flows[LABEL].value_counts().drop(BENIGN)
    return list(sizes.index[sizes >= 200])


def hidden_family(flows: pd.DataFrame, seed: int, family: str, contamination: float) -> Split:
    """Eight labels for each of six families. Only one hides in the traffic, and it is tested."""
    benign = few_labels(flows, seed, 0, 0)
    attacks = _by_class(flows, seed)[1]
    labelled = attacks[attacks[LABEL].isin(common_families(flows)[:6])].groupby(LABEL).head(8)
    own = attacks[attacks[LABEL] == family].iloc[8:]
    hidden = own.iloc[100:].head(_hidden(len(benign.ordinary), contamination))
    test = pd.concat([benign.test[benign.test[LABEL] == BENIGN], own.iloc[:100]])
    return Split(_mixed(seed, benign.ordinary, hidden), labelled, test)


def sample_set(
    flows: pd.DataFrame, name: str, number: int, labels: int, contamination: float
) -> Split:
    """One of the triplet paper's five disjoint sets, smaller where the data is only a sample.

    The paper's confusion matrices show that it tests on two ninths of a set's normal rows.
    """
    benign, attacks = (rows.iloc[number::5] for rows in _by_class(flows, 0))
    benign = benign.iloc[: _SAMPLE_SET[name]]
    tested = 2 * len(benign) // 9
    unseen, labelled, hidden = _deal(
        attacks, _hidden(tested, 0.1), 120, _hidden(len(benign) - tested, contamination)
    )
    return Split(
        _mixed(number, benign.iloc[tested:], hidden),
        labelled.iloc[:labels],
        pd.concat([benign.iloc[:tested], unseen]),
    )


def fully_labelled(flows: pd.DataFrame, seed: int) -> Split:
    """EA-NET's 70/30 split."""
    shuffled = flows.sample(frac=1, random_state=seed)
    cut = int(0.7 * len(shuffled))
    benign = shuffled[LABEL].iloc[:cut] == BENIGN
    return Split(shuffled.iloc[:cut][benign], shuffled.iloc[:cut][~benign], shuffled.iloc[cut:])


def other_file(flows: pd.DataFrame, seed: int, trained: list[int], tested: list[int]) -> Split:
    """Benign rows of some files, in order, tested on those of others."""
    benign, attacks = flows[flows[LABEL] == BENIGN], _by_class(flows, seed)[1]
    file = benign.index.get_level_values(0)
    test = pd.concat([benign[file.isin(tested)], attacks.iloc[60:2060]])
    return Split(benign[file.isin(trained)], attacks.iloc[:60], test)

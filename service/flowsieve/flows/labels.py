"""Turn a label column into trusted benign rows, named attacks and unlabelled rows."""

import re
from collections import Counter
from contextlib import suppress

import polars as pl

from flowsieve.errors import UnclearLabels
from flowsieve.flows.options import Pairs

BENIGN = "benign"
UNNAMED_ATTACK = "attack"

_BENIGN = re.compile(
    r"(benign|normal|legit(imate)?)(traffic|flows?)?|non?(attack|malicious)|0|false"
    r"|flow(from|to)?normal.*"  # Argus writes a flow's label after "flow=".
)
# "CIC" and the two that begin with "n" are what builds of the Java meter put in every row.
_UNLABELLED = re.compile(
    r"|nolabel|needmanuallabel|cic|nan|null|na|none|empty|unlabell?ed|unknown|background"
    r"|flow(from|to)?background.*"
)
_UNNAMED = {"1", "true", "malicious"}
_SOUNDS_HOSTILE = re.compile(
    "attack|anomal|mal|dos|flood|scan|probe|recon|brute|force|guess|patator|bot|beacon|c2|worm"
    "|exploit|inject|xss|filtrat|tunnel|backdoor|ransom|spam|spoof|slow|syn|intrusion",
    re.IGNORECASE,
)
# A short file of hand-picked attacks is usual. A long one with nothing else in it is not.
_ROWS_TO_DOUBT = 100


def _key(label: str) -> str:
    key = re.sub(r"\.0+\s*$|[\W_]", "", label.casefold())
    return "-1" if key == "1" and label.strip().startswith("-") else key


def _name(label: str) -> str | None:
    key = _key(label)
    if _UNLABELLED.fullmatch(key):
        return None
    if _BENIGN.fullmatch(key):
        return BENIGN
    if key in _UNNAMED:
        return UNNAMED_ATTACK
    # The dash in "Web Attack – XSS" comes in several encodings, decoded twice, or not at all.
    with suppress(UnicodeError):
        label = label.encode("cp1252").decode()
    return " ".join(re.sub(r"\s-\s|ï¿½|[^\w./()+#-]", " ", label).split())[:80]


def read_labels(
    labels: pl.Series, families: pl.Series | None = None, meanings: Pairs = ()
) -> pl.Series:
    text, given = labels.cast(pl.String), {_key(label): meaning for label, meaning in meanings}
    names = {label: given.get(_key(label), label) for label in text.drop_nulls().unique()}
    if "-1" in map(_key, names.values()):
        raise UnclearLabels(
            f"The labels are {_listed(Counter(text.drop_nulls()))}, and tools differ on what -1 "
            "means. Say so for each label, such as --label=-1=attack --label 1=benign."
        )
    named = text.replace_strict(
        {label: _name(meant) for label, meant in names.items()},
        default=None,
        return_dtype=pl.String,
    )
    if families is None:
        return named
    family = read_labels(families, None, meanings)
    unnamed = (named == UNNAMED_ATTACK) & (family != BENIGN)
    return family.zip_with(unnamed.fill_null(False), named)


def check_ordinary(counts: Counter[str | None], meanings: Pairs = ()) -> None:
    """A file of a network's flows with nothing ordinary in it has its own word for ordinary."""
    if not counts or counts[BENIGN] or counts[None]:
        return
    label, count = counts.most_common(1)[0]
    meant = {_name(meaning) for _, meaning in meanings}
    doubtful = count >= max(_ROWS_TO_DOUBT, counts.total() / 2)
    if doubtful and label not in meant and not _SOUNDS_HOSTILE.search(label or ""):
        raise UnclearLabels(
            f"Every flow would count as an attack: the labels are {_listed(counts)}. Say what "
            f"the commonest means, with --label '{label}=benign' or --label '{label}=unlabelled'. "
            "If these are all attacks, give the file with --attacks."
        )


def _listed(counts: Counter[str | None]) -> str:
    shown = ", ".join(f"{label!r:.40} ({count:,})" for label, count in counts.most_common(8))
    return shown + (" and others" if len(counts) > 8 else "")

"""Turn a label column into trusted benign rows, named attacks and unlabelled rows."""

import re

import polars as pl

BENIGN = "benign"
UNNAMED_ATTACK = "attack"

_BENIGN = {"benign", "normal", "0", "false"}
_UNLABELLED = {"", "nolabel", "needmanuallabel", "nan", "null", "na"}
_UNNAMED = {"1", "true"}


def _name(label: str) -> str | None:
    key = re.sub(r"\.0+\s*$|[\W_]", "", label.casefold())
    if key in _UNLABELLED:
        return None
    if key in _BENIGN:
        return BENIGN
    if key in _UNNAMED:
        return UNNAMED_ATTACK
    # The dash in "Web Attack – XSS" comes in several encodings, or as an undecodable byte.
    return " ".join(re.sub(r"\s-\s|ï¿½|[^\w./()+#-]", " ", label).split())[:80]


def read_labels(labels: pl.Series, families: pl.Series | None = None) -> pl.Series:
    text = labels.cast(pl.String)
    names = {label: _name(label) for label in text.drop_nulls().unique()}
    named = text.replace_strict(names, default=None, return_dtype=pl.String)
    if families is None:
        return named
    family = read_labels(families)
    unnamed = (named == UNNAMED_ATTACK) & (family != BENIGN)
    return family.zip_with(unnamed.fill_null(False), named)

"""A source's measurements as columns of a dataframe, and back."""

import polars as pl

from flowsieve.flows import Matrix, Schema
from flowsieve.flows.schema import OTHER_CATEGORY


def as_columns(schema: Schema, values: Matrix) -> pl.DataFrame:
    """Numbers as they are, and categories as their text."""
    columns = pl.from_numpy(values, list(schema.features), orient="row")
    texts = [
        columns[name]
        .cast(pl.Int32, strict=False)
        .replace_strict(dict(enumerate(known)), default=OTHER_CATEGORY, return_dtype=pl.String)
        for name, known in schema.categories.items()
    ]
    return columns.with_columns(texts) if texts else columns


def schema_of(meter: str, columns: pl.DataFrame) -> Schema:
    """A schema that reads what `as_columns` wrote, and loses none of it."""
    categories = {
        column.name: tuple(column.drop_nulls().unique().sort())
        for column in columns
        if column.dtype == pl.String
    }
    numeric = tuple(name for name in columns.columns if name not in categories)
    return Schema(meter, (*numeric, *categories), categories, numeric)

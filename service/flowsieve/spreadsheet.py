"""CSV that is safe to open in a spreadsheet."""

import polars as pl


def defused(frame: pl.DataFrame) -> pl.DataFrame:
    """Put a quote before any text that a spreadsheet would run as a formula."""
    return frame.with_columns(pl.col(pl.String).str.replace(r"^(\s*[=+\-@]|[\t\r])", "'$1"))

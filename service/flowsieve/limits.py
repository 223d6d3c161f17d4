"""Bounds on one request or stream entry. Files are read in pieces and may be any length."""

from flowsieve.errors import TooLarge

MAX_BODY_BYTES = 64 * 2**20
MAX_ROWS = 50_000
MAX_COLUMNS = 1_000
#: Rows times columns.
MAX_CELLS = 5_000_000
MAX_LINE_CHARS = 2**20
MAX_EXPLAINED_ROWS = 2_000


def check_rows(rows: int, columns: int = 1) -> None:
    if rows > MAX_ROWS:
        raise TooLarge(f"The batch has more flows than the limit of {MAX_ROWS:,}. Split it.")
    if rows * columns > MAX_CELLS:
        raise TooLarge(f"The batch has over {MAX_CELLS:,} values, which is the limit. Split it.")


def check_explained(rows: int) -> None:
    if rows > MAX_EXPLAINED_ROWS:
        raise TooLarge(f"At most {MAX_EXPLAINED_ROWS:,} flows can be explained in one request.")

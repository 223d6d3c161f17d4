"""Bounds on one request or stream entry. Files are read in pieces and may be any length."""

MAX_BODY_BYTES = 64 * 2**20
MAX_ROWS = 100_000
MAX_COLUMNS = 1_000
MAX_LINE_CHARS = 2**20
MAX_EXPLAINED_ROWS = 2_000

"""Read the meters' timestamps. A time with no zone is taken as UTC."""

import polars as pl

# Slash dates are day-first in every CICFlowMeter.
_FORMATS = (
    "%Y-%m-%d %H:%M:%S%.f",
    "%d/%m/%Y %I:%M:%S %p",
    "%d/%m/%Y %H:%M:%S%.f",
    "%d/%m/%Y %H:%M",
    "%Y-%m-%dT%H:%M:%S%.f",
    "%+",
    "%Y-%m-%d %H:%M:%S%.f%:z",
    # As a spreadsheet saves them again.
    "%Y-%m-%d %H:%M",
    "%Y/%m/%d %H:%M:%S%.f",
    "%d.%m.%Y %H:%M:%S%.f",
    "%d.%m.%Y %H:%M",
)
# Java writes the half of the day in the sensor's language.
_HALVES = {
    "AM": r"(?i)\s*(a\.?\s?m\.?|上午|午前|오전|vorm\.)$",
    "PM": r"(?i)\s*(p\.?\s?m\.?|下午|午後|오후|nachm\.)$",
}
# The datasets hold 1970 dates that are plainly faults.
_EARLIEST, _LATEST = 946_684_800.0, 4_102_444_800.0


def epoch_seconds(stamps: pl.Series) -> pl.Series:
    """Seconds since 1970, or null for a stamp that is unreadable or not in this century."""
    seconds = stamps.cast(pl.Float64, strict=False)
    if seconds.null_count() < len(seconds):
        seconds = seconds.zip_with(seconds < _LATEST, seconds / 1000)
    for attempt, pattern in enumerate(_FORMATS):
        if seconds.null_count() == stamps.null_count():
            break
        if attempt == 1:
            stamps = stamps.str.strip_chars()
            for half, spellings in _HALVES.items():
                stamps = stamps.str.replace(spellings, f" {half}")
        parsed = stamps.str.to_datetime(pattern, time_unit="us", strict=False)
        seconds = seconds.fill_null(parsed.dt.epoch("us") / 1e6)
    return seconds.set(~seconds.is_between(_EARLIEST, _LATEST).fill_null(False), None)

"""Read a column of times, all by one format. None is ever guessed or replaced."""

import math
import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime, timedelta, tzinfo
from typing import Any, Literal, NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from flowsieve.errors import UnreadableTimes
from flowsieve.flows.dates import order_of, read_date
from flowsieve.flows.options import DEFAULT_OPTIONS, ReadOptions, zone

Seconds = NDArray[np.float64]
#: What is known of a column beforehand: that its days come first, that they do where it is
#: written as the Java meter writes it, that its numbers are seconds since 1970, that they are
#: where they are written as Zeek writes them, or nothing.
Custom = Literal["day-first", "java-form", "epoch", "zeek-form", None]

#: The years 2000 and 2100. Before the first is a clock that was never set, and began at 1970.
EARLIEST, LATEST = 946_684_800.0, 4_102_444_800.0
_DAY = 86_400
_SCALES = (1e3, 1e6, 1e9)
_EPOCH, _SPREADSHEET_ORIGIN = datetime(1970, 1, 1), datetime(1899, 12, 30)
#: The years 2000 to 2050, as a spreadsheet counts days.
SPREADSHEET_DAYS = (36_526, 54_789)
_ROUNDED = re.compile(r"\d[.,]?\d{0,6}E\+\d\d")
_GROUPED = re.compile(r"\d{1,3}([,.\s])\d{3}(\1\d{3})+([.,]\d+)?")
_MICROSECONDS = re.compile(r"\d+\.\d{6}")
_ISO_FROM_ROWS = 200
# With fewer, they may be a few bad rows that came alone, which must not stop a sensor.
_ROWS_TO_REFUSE = 5


class Times(NamedTuple):
    #: Since 1970. NaN where there is no time, or none that can be read.
    seconds: Seconds
    #: Why each row that should have a time has none.
    errors: dict[int, str]

    def checked(self) -> "Times":
        if len(self.errors) == len(self.seconds) >= _ROWS_TO_REFUSE:
            raise UnreadableTimes(f"No flow's time can be read. In the first, {self.errors[0]}.")
        return self


def read_times(
    cells: pl.Series | Sequence[Any], options: ReadOptions = DEFAULT_OPTIONS, custom: Custom = None
) -> Times:
    if options.time_format == "none" or not len(cells):
        return Times(np.full(len(cells), np.nan), {})
    if isinstance(cells, pl.Series):
        seconds, written = _of_series(cells, options, custom)
    else:
        seconds, written = _of_list(cells, options, custom)
    if seconds.min() >= EARLIEST and seconds.max() < LATEST:
        return Times(seconds, {})
    early = written & (seconds < EARLIEST)
    if written:
        # Among this century's dates, a few from 1970 are a meter's fault and not its clock.
        if early.sum() <= (seconds >= EARLIEST).sum():
            seconds = np.where(early, np.nan, seconds)
    else:
        seconds = _in_seconds(seconds, cells, options, custom)
    late = seconds >= LATEST
    # A clock that starts at 1970 in its own zone may be up to a day before that in UTC.
    seconds = np.where((seconds > -_DAY) & (seconds < LATEST), seconds, np.nan)
    rows = np.flatnonzero(np.isnan(seconds)).tolist()
    given = list(cells.gather(rows)) if isinstance(cells, pl.Series) else [cells[i] for i in rows]
    if len(rows) == len(cells) and all(map(_is_blank, given)):
        return Times(seconds, {})
    reasons = (
        _out_of_range(cell, late[row], written) if early[row] or late[row] else _reason(cell)
        for row, cell in zip(rows, given, strict=True)
    )
    return Times(seconds, dict(zip(rows, reasons, strict=True)))


def plain_time(cell: Any) -> float | None:
    """One time in either of the usual forms, at a tenth of the cost of reading a column."""
    try:
        if type(cell) is str and cell[4:5] == "-" and len(cell) > 13:
            cell = _seconds(datetime.fromisoformat(cell), UTC)
        return float(cell) if EARLIEST <= cell < LATEST else None
    except (TypeError, ValueError):
        return None


def epoch_seconds(stamps: pl.Series) -> pl.Series:
    """Seconds since 1970, or null, where nothing hangs on a time. Days come first if in doubt."""
    options = ReadOptions("epoch") if stamps.dtype.is_numeric() else DEFAULT_OPTIONS
    try:
        seconds = read_times(stamps, options, "day-first").seconds
    except UnreadableTimes:
        seconds = np.full(len(stamps), np.nan)
    return pl.Series(stamps.name, seconds, nan_to_null=True)


def _of_series(cells: pl.Series, options: ReadOptions, custom: Custom) -> tuple[Seconds, bool]:
    """The times or plain numbers, and whether they were written as dates."""
    kind = cells.dtype
    if isinstance(kind, pl.Datetime):
        if kind.time_zone is None and options.time_zone:
            return _of_list(cells.cast(pl.String).to_list(), options, custom)
        ticks = {"ms": 1e3, "us": 1e6, "ns": 1e9}[kind.time_unit]
        return cells.to_physical().to_numpy() / ticks, True
    if options.time_format in (None, "epoch", "day-first", "month-first") or kind != pl.String:
        first = cells[0]
        if isinstance(first, str) and not math.isfinite(_number(first)):
            if len(cells) >= _ISO_FROM_ROWS and (plain := _iso(cells, options)) is not None:
                return plain, True
        elif options.time_format != "spreadsheet":
            numbers = cells.cast(pl.Float64, strict=False)
            if numbers.null_count() == cells.null_count():
                return numbers.to_numpy(), False
    return _of_list(cells.to_list(), options, custom)


def _iso(cells: pl.Series, options: ReadOptions) -> Seconds | None:
    """The fast way, for the year-first times in UTC that most meters write."""
    match = re.fullmatch(r"\d{4}([-/])\d\d\1\d\d([ T])[\d:.]{8,}(Z?)", cells[0] or "")
    if match is None or (options.time_zone and not match[3]):
        return None
    pattern = f"%Y{match[1]}%m{match[1]}%d{match[2]}%H:%M:%S%.f{match[3]}"
    parsed = cells.str.to_datetime(pattern, time_unit="us", strict=False)
    return None if parsed.has_nulls() else parsed.to_numpy().view(np.int64) / 1e6


def _of_list(cells: Sequence[Any], options: ReadOptions, custom: Custom) -> tuple[Seconds, bool]:
    default_zone, form = zone(options.time_zone), options.time_format
    found: dict[Any, float] = {}
    others, numbers, written = [], [], False
    for cell in dict.fromkeys(cells):
        if form == "spreadsheet" or (form and "%" in form):
            found[cell], written = _by_format(cell, form, default_zone), True
        elif isinstance(cell, str) and cell[4:5] == "-" and len(cell) > 13:
            try:
                found[cell], written = _seconds(datetime.fromisoformat(cell), default_zone), True
            except ValueError:
                others.append(cell)
        elif isinstance(cell, str) and ":" in cell:
            others.append(cell)
        else:
            found[cell] = _number(cell)
            numbers.append(cell)
    if others:
        day_first = _day_first(others, form, custom)
        for text in others:
            try:
                found[text] = read_date(text.strip(), day_first, default_zone).timestamp()
                written = True
            except ValueError:
                found[text] = math.nan
    if written and numbers:  # Among dates, a number is a time only if it is one in this century.
        for cell in numbers:
            scaled = (found[cell] / scale for scale in (1, *_SCALES))
            found[cell] = next((one for one in scaled if EARLIEST <= one < LATEST), math.nan)
    return np.array([found[cell] for cell in cells], np.float64), written


def _day_first(texts: list[str], form: str | None, custom: Custom) -> bool:
    if form in ("day-first", "month-first"):
        return form == "day-first"
    order = order_of(texts)
    if order.day_first is not None:
        return order.day_first
    if order.doubtful and custom != "day-first" and not (custom == "java-form" and order.like_java):
        raise UnreadableTimes(
            f"The time {order.doubtful[:40]!r} could have its day or its month first. Give "
            "--time-format day-first or --time-format month-first."
        )
    return True


def _by_format(cell: Any, form: str, default_zone: tzinfo) -> float:
    with suppress(ValueError, OverflowError, re.error):
        if form == "spreadsheet":
            moment = _SPREADSHEET_ORIGIN + timedelta(_number(cell))
            return round(_seconds(moment, default_zone), 3)
        return _seconds(datetime.strptime(str(cell).strip(), form), default_zone)
    return math.nan


def _seconds(moment: datetime, default_zone: tzinfo) -> float:
    if moment.tzinfo is None and default_zone is UTC:  # Several times as fast as `replace`.
        return (moment - _EPOCH).total_seconds()
    return (moment if moment.tzinfo else moment.replace(tzinfo=default_zone)).timestamp()


def _number(cell: Any) -> float:
    try:
        if isinstance(cell, str):
            if grouped := _GROUPED.fullmatch(cell.strip()):
                cell = cell.replace(grouped[1], "")
            return math.nan if _ROUNDED.fullmatch(cell) else float(cell.replace(",", "."))
        return float(cell)
    except (TypeError, ValueError, OverflowError):
        return math.nan


def _in_seconds(
    numbers: Seconds, cells: pl.Series | Sequence[Any], options: ReadOptions, custom: Custom
) -> Seconds:
    """This century's milliseconds, microseconds and nanoseconds do not overlap."""
    given = numbers[~np.isnan(numbers)]
    if not len(given):
        return numbers
    low, high = SPREADSHEET_DAYS
    doubtful = custom != "epoch" and low <= given.min() <= given.max() < high
    if doubtful and not options.time_format and not (custom == "zeek-form" and _like_zeek(cells)):
        raise UnreadableTimes(
            f"The time {given[0]:g} could be a spreadsheet's count of days, or seconds on a clock "
            "that began at 1970. Give --time-format spreadsheet or --time-format epoch."
        )
    middle = np.sort(given)[len(given) // 2]
    for scale in _SCALES:
        if EARLIEST <= middle / scale < LATEST:
            return np.where(numbers >= EARLIEST * scale, numbers / scale, np.nan)
    return numbers


def _like_zeek(cells: pl.Series | Sequence[Any]) -> bool:
    """Zeek counts whole microseconds, and in text always writes six decimals."""
    alike = [
        bool(_MICROSECONDS.fullmatch(cell))
        if isinstance(cell, str)
        else abs(round(_number(cell), 6) - _number(cell)) < 1e-9
        for cell in cells
        if not _is_blank(cell)
    ]
    return 2 * sum(alike) >= len(alike)


def is_about_time(reason: str) -> bool:
    """Whether a row was rejected for its time."""
    return reason.startswith("the time ")


def _is_blank(cell: Any) -> bool:
    return cell is None or str(cell).strip().lower() in ("", "nan")


def _out_of_range(cell: Any, late: bool, written: bool) -> str:
    fault = "after the year 2099" if late else "before the year 2000"
    advice = "" if written else ", or give --time-format if it does not count from 1970"
    return f"the time is {fault}: {str(cell).strip()[:40]!r}. Check the meter's clock{advice}"


def _reason(cell: Any) -> str:
    if _is_blank(cell):
        return "the time is empty"
    text = str(cell).strip()[:40]
    if _ROUNDED.fullmatch(text):
        return f"the time was rounded by a spreadsheet: {text!r}. Use the meter's own file"
    advice = "Save the file as UTF-8, or give" if "\ufffd" in text else "Give"
    return (
        f"the time cannot be read without --time-format: {text!r}. {advice} --time-format with "
        "its pattern, or none to ignore the column"
    )

"""Written dates that are not ISO 8601, as meters and spreadsheets spell them."""

import re
from collections.abc import Iterable
from datetime import datetime, tzinfo
from typing import Any, NamedTuple

_DATE = re.compile(
    r"(\w{1,9})([-/. ])\s?(\w{1,9})[-/.,\s]+(\d{2,4}|\d)\.?[T,:@\s]+([^\d\s]+\s)?"
    r"(\d\d?):(\d\d?)(?::(\d\d?)(?:[.,](\d+))?)?\s*(.*?)\s*(Z|UTC|GMT|[-+]\d\d:?(?:\d\d)?)?"
)
_JAVA = re.compile(r"\d\d/\d\d/\d{4} \d\d:\d\d:\d\d")
_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
# Java writes the half of the day in the sensor's language. These are Unicode CLDR's words,
# without their spaces and points.
_HALVES = """
    am/pm 上午/下午 午前/午後 오전/오후 vorm/nachm vm/nm fm/em ap/ip de/du dop/odp dop/pop öö/ös
    sa/ch pg/ptg damanhã/datarde дп/пп претпл/попл πμ/μμ ص/م قبلازظهر/بعدازظهر قظ/بظ לפנהצ/אחהצ
    กอนเทยง/หลงเทยง fh/eh priešpiet/popiet priekšp/pēcp
"""
_HOURS_ADDED = {
    word: 12 * half for pair in _HALVES.split() for half, word in enumerate(pair.split("/"))
}
_BUDDHIST_ERA = 543


class Order(NamedTuple):
    """What a column shows of whether its days or its months come first."""

    #: None if no date shows it.
    day_first: bool | None
    #: A date that can be read either way, if there is one.
    doubtful: str | None
    #: Whether that date is written just as the Java meter writes one.
    like_java: bool
    #: Whether no date has both its day and its month, as numbers, before its year.
    absent: bool


def order_of(texts: Iterable[Any]) -> Order:
    votes, doubtful, absent = 0, None, True
    for text in texts:
        match = _DATE.fullmatch(text.strip()) if isinstance(text, str) else None
        if match and len(match[1]) < 3 and (match[1] + match[3]).isdecimal():
            first, second, absent = int(match[1]), int(match[3]), False
            # No country puts the month first and points between.
            votes += (first > 12 or (match[2] == "." and second <= 12)) - (second > 12)
            if first != second and max(first, second) <= 12:
                doubtful = doubtful or text.strip()
    return Order(votes > 0 if votes else None, doubtful, bool(_JAVA.match(doubtful or "")), absent)


def read_date(text: str, day_first: bool, default_zone: tzinfo) -> datetime:
    if (match := _DATE.fullmatch(text)) is None:
        raise ValueError(text)
    first, _, second, third, before, hour, minute, seconds, fraction, after, offset = match.groups()
    if len(first) == 4 and first.isdecimal():
        year, month, day = first, second, third
    elif second.isalpha() or (day_first and first.isdecimal()):
        day, month, year = first, second, third
    else:
        month, day, year = first, second, third
    hours = int(hour)
    if half := before or after:
        added = _HOURS_ADDED.get(re.sub(r"\W", "", half.lower()))
        if added is None or hours > 12:
            raise ValueError(text)
        hours = hours % 12 + added
    return datetime(
        _year(int(year)),
        int(month) if month.isdecimal() else _MONTHS.index(month[:3].lower()) + 1,
        int(day),
        hours,
        int(minute),
        int(seconds or 0),
        int((fraction or "").ljust(6, "0")[:6]),
        default_zone if offset is None else _offset(offset),
    )


def _year(written: int) -> int:
    if written < 100:
        return written + (1900 if written >= 70 else 2000)
    return written - _BUDDHIST_ERA if written > 2500 else written


def _offset(text: str) -> tzinfo | None:
    return datetime.fromisoformat(f"2000-01-01T00:00{text if text[0] in '+-' else 'Z'}").tzinfo

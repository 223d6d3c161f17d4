"""A timeline as inline SVG."""

import math
from collections.abc import Iterator
from datetime import UTC, datetime

from flowsieve.detections.wording import in_bytes, in_full
from flowsieve.history.past import HOUR_SECONDS
from flowsieve.report.timelines import Timeline

_LEFT, _WIDTH, _RIGHT = 64, 780, 36
_BARS, _STRIP, _AXIS = 84, 22, 22
# Wide enough for each minute's tick to be seen by itself.
_STRIP_HOURS = 6
_MOST_LABELS = 8
_LABEL_HOURS = (1, 2, 3, 6, 12, 24, 48)


def picture(timeline: Timeline, held_open: bool) -> str:
    """Bars by the hour and a tick for each active minute or, if `held_open`, the connections."""
    if not timeline.spans:
        return ""
    if held_open:
        return _figure("When it was connected (UTC)", _STRIP, _spans(timeline))
    legend = '<i class="own"></i>this incident <i class="rest"></i>the rest of its host&rsquo;s'
    bars = _figure(f"{timeline.measure} by the hour (UTC): {legend}", _BARS, _bars(timeline))
    return bars + _figure("Minutes with a flow, around its busiest hour", _STRIP, _ticks(timeline))


def _figure(caption: str, height: int, marks: Iterator[str]) -> str:
    box = f"0 -8 {_LEFT + _WIDTH + _RIGHT} {height + _AXIS + 8}"
    drawing = f'<svg viewBox="{box}" role="img" aria-label="Timeline">{"".join(marks)}</svg>'
    return f"<figure><figcaption>{caption}</figcaption>{drawing}</figure>"


def _rectangle(style: str, x: float, y: float, width: float, height: float) -> str:
    size = f'width="{width:.1f}" height="{height:.1f}"'
    return f'<rect class="{style}" x="{_LEFT + x:.1f}" y="{y:.1f}" {size}/>'


def _axis(hours: range, y: int) -> Iterator[str]:
    yield _rectangle("rule", 0, y, _WIDTH, 1)
    step = next((n for n in _LABEL_HOURS if len(hours) <= n * _MOST_LABELS), _LABEL_HOURS[-1])
    for hour in range(math.ceil(hours.start / step) * step, hours.stop + 1, step):
        x, moment = _WIDTH * (hour - hours.start) / len(hours), _moment(hour)
        label = f"{moment:%d %b}" if moment.hour == 0 else f"{moment:%H:%M}"
        yield _rectangle("rule", x, y, 1, 5)
        yield f'<text x="{_LEFT + x:.1f}" y="{y + 17}" text-anchor="middle">{label}</text>'


def _moment(hour: int) -> datetime:
    return datetime.fromtimestamp(hour * HOUR_SECONDS, UTC)


def _bars(timeline: Timeline) -> Iterator[str]:
    own, rest, width = timeline.own, timeline.rest, _WIDTH / len(timeline.hours)
    top = max(own.get(hour, 0) + rest.get(hour, 0) for hour in timeline.hours) or 1
    for place, hour in enumerate(timeline.hours):
        floor = float(_BARS)
        for style, amounts in (("own", own), ("rest", rest)):
            if amounts.get(hour):
                floor -= (height := max(_BARS * amounts[hour] / top, 1))
                yield _rectangle(style, (place + 0.06) * width, floor, 0.88 * width, height)
    unit = in_bytes if timeline.measure.startswith("Bytes") else in_full
    for y, label in ((4, unit(top)), (_BARS, "0")):
        yield f'<text x="{_LEFT - 8}" y="{y}" text-anchor="end">{label}</text>'
    yield from _axis(timeline.hours, _BARS)


def _ticks(timeline: Timeline) -> Iterator[str]:
    busiest = max(timeline.own, key=timeline.own.__getitem__)
    start = max(busiest - _STRIP_HOURS // 2, min(timeline.own))
    hours = range(start, min(start + _STRIP_HOURS, max(timeline.own) + 1))
    width = _WIDTH / (60 * len(hours))
    for minute in timeline.minutes:
        if 0 <= (place := minute - 60 * hours.start) < 60 * len(hours):
            yield _rectangle("own", place * width, 0, 0.7 * width, _STRIP)
    yield from _axis(hours, _STRIP)


def _spans(timeline: Timeline) -> Iterator[str]:
    def x(seconds: float) -> float:
        return _WIDTH * max(seconds / HOUR_SECONDS - timeline.hours.start, 0) / len(timeline.hours)

    for start, end in timeline.spans:
        yield _rectangle("own", x(start), 0, max(x(end) - x(start) - 1, 1), _STRIP)
    yield from _axis(timeline.hours, _STRIP)

"""Line charts as inline SVG, so that a report needs no script and no network."""

from collections.abc import Sequence
from dataclasses import dataclass
from html import escape

import numpy as np
from numpy.typing import ArrayLike, NDArray

_LEFT, _RIGHT, _TOP, _BOTTOM = 58, 500, 14, 274


@dataclass(frozen=True)
class Axis:
    title: str
    #: Labels by position. The first and last are the ends of the axis.
    ticks: dict[float, str]

    def place(self, values: ArrayLike, start: int, end: int) -> NDArray[np.float64]:
        ends = min(self.ticks), max(self.ticks)
        return np.asarray(np.interp(np.asarray(values, float), ends, (start, end)))


@dataclass(frozen=True)
class Line:
    name: str
    x: ArrayLike
    y: ArrayLike
    #: A class in the report's stylesheet.
    style: str


def chart(title: str, x: Axis, y: Axis, lines: Sequence[Line]) -> str:
    parts = []
    for value, label in x.ticks.items():
        at = x.place(value, _LEFT, _RIGHT)
        parts.append(f'<path class="grid" d="M{at:.1f} {_TOP}V{_BOTTOM}"/>')
        parts.append(f'<text x="{at:.1f}" y="{_BOTTOM + 18}">{label}</text>')
    for value, label in y.ticks.items():
        at = y.place(value, _BOTTOM, _TOP)
        parts.append(f'<path class="grid" d="M{_LEFT} {at:.1f}H{_RIGHT}"/>')
        parts.append(f'<text class="end" x="{_LEFT - 6}" y="{at + 4:.1f}">{label}</text>')
    parts.append(f'<text x="{(_LEFT + _RIGHT) / 2}" y="{_BOTTOM + 40}">{x.title}</text>')
    parts.append(
        f'<text transform="translate(12 {(_TOP + _BOTTOM) / 2}) rotate(-90)">{y.title}</text>'
    )
    # The first line matters most, so it is drawn last.
    for line in reversed(lines):
        points = zip(x.place(line.x, _LEFT, _RIGHT), y.place(line.y, _BOTTOM, _TOP), strict=True)
        path = " ".join(f"{across:.1f},{down:.1f}" for across, down in points)
        parts.append(f'<polyline class="{line.style}" points="{path}"/>')
    legend = "".join(f'<span class="key {line.style}">{escape(line.name)}</span>' for line in lines)
    return (
        f'<figure><h2>{title}</h2><svg viewBox="0 0 520 322" role="img" aria-label="{title}">'
        f"{''.join(parts)}</svg><figcaption>{legend}</figcaption></figure>"
    )

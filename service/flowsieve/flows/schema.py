"""The columns that a model takes, and where to find them in a header."""

import hashlib
import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import msgspec
import numpy as np
from numpy.typing import NDArray

from flowsieve.errors import TooLarge, WrongColumns
from flowsieve.flows.columns import COLUMNS, FAMILY_COLUMNS, FEATURES, canonical, identity_places
from flowsieve.flows.meters import LOG_METERS, METERS, OWN_COLUMNS, MeterTest, wrong_meter
from flowsieve.limits import MAX_COLUMNS

Matrix = NDArray[np.float32]

#: A category that the schema lacks: its code, and how it is written.
UNKNOWN_CATEGORY, OTHER_CATEGORY = -1, "(other)"


@dataclass(frozen=True)
class Layout:
    """Positions in one header."""

    features: tuple[int, ...]
    identity: dict[str, int]
    label: int | None
    family: int | None


class Schema(msgspec.Struct, frozen=True, dict=True):
    #: A key of `METERS`.
    meter: str
    #: Numeric columns first, then the categorical ones.
    features: tuple[str, ...]
    #: Each categorical column's values, in lower case. A value's position is its code.
    categories: dict[str, tuple[str, ...]] = {}
    #: Numeric columns where a blank means NaN. A blank anywhere else rejects its row.
    may_be_blank: tuple[str, ...] = ()
    #: For a CICFlowMeter whose units are no known one's, what tells its rows from theirs.
    rate_scale: float | msgspec.UnsetType = msgspec.UNSET

    @cached_property
    def numeric(self) -> tuple[str, ...]:
        return self.features[: len(self.features) - len(self.categories)]

    @cached_property
    def is_cicflowmeter(self) -> bool:
        return self.meter not in OWN_COLUMNS

    @cached_property
    def id(self) -> str:
        return hashlib.sha256(msgspec.json.encode(self)).hexdigest()[:12]

    @property
    def kind(self) -> str:
        """The kind of record, which for CICFlowMeter covers every dialect."""
        return "cicflowmeter" if self.is_cicflowmeter else self.meter

    @cached_property
    def source(self) -> str:
        """The name that its flows and its model go by. Each other table has one of its own."""
        if self.meter != "table":
            return self.meter
        return f"table-{hashlib.sha256(' '.join(sorted(self.places)).encode()).hexdigest()[:6]}"

    @cached_property
    def places(self) -> dict[str, int]:
        """Each feature's position, by its canonical name."""
        return {canonical(name): place for place, name in enumerate(self.features)}

    def resembles(self, other: "Schema") -> bool:
        """Whether most of these measurements are among the other's."""
        if self.meter in LOG_METERS or other.meter in LOG_METERS:  # They share most names.
            return self.meter == other.meter
        return 2 * len(self.places.keys() & other.places) > len(self.places)

    def has_source_of(self, other: "Schema") -> bool:
        """A table stays the same source when its next model uses a few other columns."""
        return self.meter == other.meter and (self.meter != "table" or self.resembles(other))

    def of_meter(self, meter: str) -> "Schema":
        return self if meter == self.meter else msgspec.structs.replace(self, meter=meter)

    @cached_property
    def codes(self) -> dict[str, dict[str, int]]:
        return {
            name: {value: code for code, value in enumerate(self.categories[name])}
            for name in self.features[len(self.numeric) :]
        }

    @cached_property
    def meter_test(self) -> MeterTest:
        return MeterTest(self.features)

    def check_meter(self, values: Matrix) -> None:
        if not self.is_cicflowmeter:
            return
        if self.meter_test.contradicts(values, self.meter) or not self.has_scale_of(values):
            raise wrong_meter(self.meter_test.identify(values), self.meter)

    def has_scale_of(self, values: Matrix) -> bool:
        if self.rate_scale is msgspec.UNSET:
            return True
        scale = self.meter_test.rate_scale(values)
        return scale is None or 0.67 < scale / self.rate_scale < 1.5

    @cached_property
    def _layouts(self) -> dict[tuple[str, ...], Layout]:
        return {}

    def locate(self, header: tuple[str, ...]) -> Layout:
        layout = self._layouts.get(header)
        if layout is None:
            if len(self._layouts) >= 64:
                self._layouts.clear()
            layout = self._layouts[header] = self._locate(header)
        return layout

    def _locate(self, header: tuple[str, ...]) -> Layout:
        check_header(header)
        places: dict[str, list[int]] = {}
        for position, name in enumerate(header):
            places.setdefault(canonical(name), []).append(position)
        if missing := [name for name in self.features if canonical(name) not in places]:
            raise self._missing(missing, header)
        first = {name: positions[0] for name, positions in places.items()}
        return Layout(
            features=tuple(
                _choose(name, places[canonical(name)], header) for name in self.features
            ),
            identity=identity_places(header),
            label=first.get("label"),
            family=next((first[name] for name in FAMILY_COLUMNS if name in first), None),
        )

    def _missing(self, missing: list[str], header: tuple[str, ...]) -> WrongColumns:
        shown = ", ".join(_spelled(name) for name in missing[:5])
        more = f" and {len(missing) - 5} more" if len(missing) > 5 else ""
        advice = "Include them"
        if (kind := kind_of(header)) != kind_of(self.features):
            advice = f"They look like {METERS[kind]}. Send the model's columns"
        return WrongColumns(
            f"The flows lack columns that the model needs: {shown}{more}. The model was trained "
            f"on {METERS[self.meter]}. {advice}, or train on flows like these: "
            "flowsieve train FLOWS --out MODEL"
        )

    def named(self, row: Matrix) -> dict[str, float | str]:
        """One row as a flow object that reads back to the same values."""
        return {name: self.cell(column, row[column]) for column, name in enumerate(self.features)}

    def cell(self, column: int, value: np.float32) -> float | str:
        if (texts := self.categories.get(self.features[column])) is not None:
            return OTHER_CATEGORY if value < 0 else texts[int(value)]
        # JSON has no NaN or infinity, so those stay text.
        return float(str(value)) if math.isfinite(value) else str(value)


def check_header(header: Sequence[str]) -> None:
    if len(header) > MAX_COLUMNS:
        raise TooLarge(f"The flows have {len(header):,} columns; the limit is {MAX_COLUMNS:,}.")
    if max(map(len, header), default=0) > 256:
        raise TooLarge("A column's name is longer than the limit of 256 characters.")


def kind_of(header: Sequence[str]) -> str:
    """What the names alone say. They never tell one CICFlowMeter from another."""
    names = set(map(canonical, header))
    if len(names.intersection(FEATURES)) > len(FEATURES) // 2:
        return "unknown"
    return "nfstream" if "src2dstpackets" in names else "table"


def _choose(feature: str, positions: list[int], header: tuple[str, ...]) -> int:
    if len(positions) == 1:
        return positions[0]
    if feature == "fwd_header_len":  # The legacy meter writes it twice.
        return min(positions, key=lambda position: header[position].endswith(".1"))
    exact = [position for position in positions if header[position].strip() == feature]
    if len(exact) == 1 and feature not in COLUMNS:
        return exact[0]
    first, second = (header[position].strip() for position in positions[:2])
    raise WrongColumns(f"The columns {first!r} and {second!r} both hold {feature}. Remove one.")


def _spelled(name: str) -> str:
    column = COLUMNS.get(name)
    if column is None:
        return name
    return f"{name} ({column.spellings.split('|')[0] or name.replace('_', ' ').title()})"

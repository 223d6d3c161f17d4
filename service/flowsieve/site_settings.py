"""The settings file: a site's networks, names and watchlists, and the detections' thresholds."""

import dataclasses
import ipaddress
import tomllib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any, TypeVar

import msgspec

from flowsieve.detections import RULES, SLOW
from flowsieve.detections.checkpoint import Measures, SlowDetection
from flowsieve.detections.rule import NEVER, Rule
from flowsieve.errors import FlowsieveError
from flowsieve.flows.addresses import PRIVATE_NETWORKS, Names, Network, parse_networks

Tunable = TypeVar("Tunable")

_Count = Annotated[int, msgspec.Meta(ge=1, le=NEVER)]
_Number = Annotated[float, msgspec.Meta(gt=0, le=NEVER)]
_TYPES: dict[type, Any] = {int: _Count, float: _Number}


class _File(msgspec.Struct, forbid_unknown_fields=True):
    home_networks: list[str] = []
    watchlists: list[str] = []
    names: dict[str, Annotated[str, msgspec.Meta(min_length=1, max_length=64)]] = {}
    measures: dict[str, Any] = {}
    detections: dict[str, dict[str, Any]] = {}


@dataclass(frozen=True)
class SiteSettings:
    #: With the private ranges.
    home: tuple[Network, ...] = PRIVATE_NETWORKS
    names: Names = field(default_factory=Names)
    watchlists: tuple[Path, ...] = ()
    measures: Measures = field(default_factory=Measures)
    #: Those that are on.
    rules: Mapping[str, Rule] = field(default_factory=lambda: RULES)
    slow: Mapping[str, SlowDetection] = field(default_factory=lambda: SLOW)

    @staticmethod
    def load(path: Path | str | None = None, home_net: str | Iterable[str] = ()) -> "SiteSettings":
        """`home_net` adds to the file's home networks."""
        home = (*PRIVATE_NETWORKS, *parse_networks(home_net))
        if path is None:
            return SiteSettings(home)
        try:
            file = msgspec.convert(tomllib.loads(Path(path).read_text("utf-8-sig")), _File)
            if unknown := file.detections.keys() - RULES.keys() - SLOW.keys():
                known = ", ".join(sorted(RULES | SLOW))
                raise ValueError(f"no detection is called {min(unknown)}. They are {known}")
            return SiteSettings(
                (*home, *map(ipaddress.ip_network, file.home_networks)),
                Names({ipaddress.ip_network(net): name for net, name in file.names.items()}),
                tuple(Path(path).parent / one for one in file.watchlists),
                _tuned("measures", Measures(), file.measures),
                _enabled(RULES, file.detections),
                _enabled(SLOW, file.detections),
            )
        except OSError as error:
            raise FlowsieveError(f"{path} cannot be read: {error.strerror}.") from None
        except (ValueError, msgspec.ValidationError) as error:
            raise FlowsieveError(f"{path}: {error}.") from None


def thresholds(tunable: Any) -> dict[str, float]:
    """What the file may set on a detection, or on the measures."""
    values = {one.name: getattr(tunable, one.name) for one in dataclasses.fields(tunable)}
    floors = dict(zip(("first_day_floor", "floor"), values.get("floors", ()), strict=False))
    # How a rule is counted is no threshold.
    if isinstance(tunable, Rule):
        return floors
    return floors | {name: value for name, value in values.items() if type(value) in _TYPES}


def _enabled(
    defaults: Mapping[str, Tunable], given: Mapping[str, dict[str, Any]]
) -> dict[str, Tunable]:
    found = {}
    for key, default in defaults.items():
        own = dict(given.get(key, {}))
        if not isinstance(enabled := own.pop("enabled", True), bool):
            raise ValueError(f"detections.{key}.enabled must be true or false")
        tuned = _tuned(f"detections.{key}", default, own)
        if enabled:
            found[key] = tuned
    return found


def _tuned(table: str, default: Tunable, given: Mapping[str, Any]) -> Tunable:
    values: dict[str, Any] = thresholds(default)
    for name, value in given.items():
        if name not in values:
            raise ValueError(f"{table} has no {name}. It has {', '.join(values) or 'only enabled'}")
        try:
            values[name] = msgspec.convert(value, _TYPES[type(values[name])])
        except msgspec.ValidationError as error:
            raise ValueError(f"{table}.{name}: {error}") from None
    if "floor" in values:
        first_day, floor = values.pop("first_day_floor"), values.pop("floor")
        # Raising the floor alone should not leave the first day more sensitive than the rest.
        values["floors"] = (
            first_day if "first_day_floor" in given else max(first_day, floor),
            floor,
        )
    return dataclasses.replace(default, **values)  # type: ignore[type-var]

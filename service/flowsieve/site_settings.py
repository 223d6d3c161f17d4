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
_Share = Annotated[float, msgspec.Meta(gt=0, le=1)]
_Name = Annotated[str, msgspec.Meta(min_length=1, max_length=64)]
_TYPES: dict[type, Any] = {int: _Count, float: _Number}


class _File(msgspec.Struct, forbid_unknown_fields=True):
    home_networks: list[str] = []
    watchlists: list[str] = []
    names: dict[str, Any] = {}
    measures: dict[str, Any] = {}
    detections: dict[str, Any] = {}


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
                _names(file.names),
                tuple(Path(path).parent / one for one in file.watchlists),
                _tuned("measures", Measures(), file.measures),
                _enabled(RULES, file.detections),
                _enabled(SLOW, file.detections),
            )
        except OSError as error:
            raise FlowsieveError(f"{path} cannot be read: {error.strerror}.") from None
        except UnicodeDecodeError:
            raise FlowsieveError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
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


def _names(given: Mapping[str, Any]) -> Names:
    names = {}
    for key, name in given.items():
        try:
            names[ipaddress.ip_network(key)] = msgspec.convert(name, _Name)
        except (ValueError, msgspec.ValidationError) as error:
            raise ValueError(
                f'names.{key}: {error}. Each line under [names] is like "10.0.0.5" = "bastion", '
                "with the quotes, and other settings go above it"
            ) from None
    return Names(names)


def _enabled(defaults: Mapping[str, Tunable], given: Mapping[str, Any]) -> dict[str, Tunable]:
    found = {}
    for key, default in defaults.items():
        if not isinstance(own := given.get(key, {}), dict):
            raise ValueError(f"detections.{key} takes a table, such as {{ enabled = false }}")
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
        # Every default that is a fraction is a share.
        allowed: Any = _Share if 0 < values[name] < 1 else _TYPES[type(values[name])]
        try:
            values[name] = msgspec.convert(value, allowed)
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

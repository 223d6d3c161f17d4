"""An incident: flows that share a source or a target, close together in time."""

import math
import re
from collections.abc import Iterable
from operator import attrgetter
from typing import Literal

import msgspec

from flowsieve.detections.rule import SEVERITIES as SEVERITIES
from flowsieve.detections.rule import Finding, Kind, Scope
from flowsieve.detections.rule import Severity as Severity
from flowsieve.history.totals import SAMPLE_FLOWS

State = Literal["open", "acknowledged", "closed"]

#: In the order that a full store evicts them.
STATES: tuple[State, ...] = ("closed", "open", "acknowledged")

TOP_PARTIES = 10
#: An incident with this many flows is sustained.
SUSTAINED = 10

_TITLES = {
    "scan": "Scan",
    "flood": "Flood",
    "guessing": "Password guessing",
    "beacon": "Repeated calls",
}
_SIZE_STEP, _SEVERITY_STEP, _STATE_STEP = 1e10, 1e12, 1e13


class Endpoints(msgspec.Struct, frozen=True, gc=False):
    src_ip: str | None
    dst_ip: str | None
    src_port: int | None
    dst_port: int | None
    protocol: int | None
    time: float


class SampleFlow(msgspec.Struct, frozen=True, array_like=True, gc=False):
    #: The lowest draws are kept, which makes the sample uniform however batches are merged.
    draw: float
    score: float | None
    threshold: float | None
    #: Where to find the names of `values`, which are packed float32.
    schema: str
    values: bytes
    endpoints: Endpoints
    #: The window of the part that it came with. None for one that was taken from the flow log.
    slot: int | None = None


class Parties(msgspec.Struct, frozen=True):
    """The commonest sources, targets or ports."""

    top: dict[str, int] = {}
    #: A lower bound: past the commonest, parties are not remembered.
    distinct: int = 0

    def __add__(self, other: "Parties") -> "Parties":
        counts = dict(self.top)
        for party, count in other.top.items():
            counts[party] = counts.get(party, 0) + count
        commonest = sorted(counts.items(), key=lambda one: (-one[1], one[0]))[:TOP_PARTIES]
        return Parties(dict(commonest), max(self.distinct, other.distinct, len(counts)))

    @property
    def only(self) -> str | None:
        return next(iter(self.top)) if self.distinct == 1 else None


class Incident(msgspec.Struct):
    id: str
    scope: Scope
    #: The confirmed attack that its flows match.
    name: str | None
    #: Flagged flows, exactly.
    flows: int
    #: Flows that were not flagged themselves, but are part of an alert.
    related: int
    #: In seconds since 1970, by the flows' own timestamps where they have them.
    first_seen: float
    last_seen: float
    top_score: float | None
    #: The threshold when the top score was given.
    threshold: float | None
    #: Whether one of its flows is very like a confirmed attack.
    close_match: bool
    sources: Parties
    targets: Parties
    ports: Parties
    findings: dict[str, Finding]
    state: State = "open"
    updated_at: float = 0.0
    #: The ids of the latest incidents that became part of this one.
    merged: tuple[str, ...] = ()
    kind: Kind = "anomaly"
    site: str = ""
    #: Its top-scoring flow or, with no scores, an early one.
    example: Endpoints | None = None
    #: What the settings file calls its commonest sources and targets, by address.
    host_names: dict[str, str] = {}

    @property
    def size(self) -> int:
        return self.flows + self.related

    @property
    def severity(self) -> Severity:
        by_flows: Severity = "medium" if self.flows >= SUSTAINED or self.name is not None else "low"
        return max(
            [by_flows, *(one.severity for one in self.findings.values())], key=SEVERITIES.index
        )

    @property
    def leading(self) -> Finding | None:
        """The weightiest finding that has a title, or else the first."""
        titled = sorted(
            (one for one in self.findings.values() if one.title), key=attrgetter("title")
        )
        return (
            max(titled, key=attrgetter("weight"))
            if titled
            else next(iter(self.findings.values()), None)
        )

    @property
    def technique(self) -> str | None:
        findings = filter(None, (self.leading, *self.findings.values()))
        return next(filter(None, (one.technique for one in findings)), None)

    @property
    def rank(self) -> float:
        """Orders by state, severity, size, and then by how recently it grew."""
        excess = (self.top_score or 0) - (self.threshold or 0)
        weight = int(math.log2(self.size)) + (excess > 1)
        return ranks_of(self.state, self.severity)[0] + weight * _SIZE_STEP + self.updated_at

    def main(self, parties: Parties) -> str | None:
        """The party behind nine tenths of the flows, if there is one."""
        return next((party for party, n in parties.top.items() if n >= 0.9 * self.size), None)

    @property
    def host(self) -> str | None:
        """The one that acts or, if there are many, their target."""
        return self.main(self.sources) or self.main(self.targets)

    @property
    def title(self) -> str:
        def named(word: re.Match[str]) -> str:
            name = self.host_names.get(word[0])
            return word[0] if name is None else f"{word[0]} ({name})"

        return re.sub(r"[^\s,;]+", named, self._title()) if self.host_names else self._title()

    def _title(self) -> str:
        def some(parties: Parties, noun: str) -> str | None:
            more = "+" if parties.distinct >= TOP_PARTIES else ""
            return f"{parties.distinct}{more} {noun}" if parties.distinct else None

        what = self.name or _TITLES.get(self.kind, "Unusual flows")
        site = [f"at site {self.site}"] if self.site else []
        if self.leading is not None and self.leading.title:
            told = " ".join([self.leading.title, *(f"({where})" for where in site)])
            return told if self.name is None else f"{self.name}: {told}"
        if self.scope == "overflow":
            return " ".join([what, "between very many hosts", *site])
        port = self.main(self.ports)
        parts = {
            "from": self.main(self.sources) or some(self.sources, "sources"),
            "to": self.main(self.targets) or some(self.targets, "hosts"),
            "on": f"port {port}" if port else some(self.ports, "ports"),
        }
        where = (f"{word} {part}" for word, part in parts.items() if part)
        return " ".join([what, *where, *site])

    def absorb(self, other: "Incident") -> None:
        self.flows += other.flows
        self.related += other.related
        self.first_seen = min(self.first_seen, other.first_seen)
        self.last_seen = max(self.last_seen, other.last_seen)
        if (other.top_score or 0) > (self.top_score or 0):
            self.top_score, self.threshold = other.top_score, other.threshold
            self.example = other.example
        self.example = self.example or other.example
        self.name = self.name or other.name
        self.close_match |= other.close_match
        self.sources += other.sources
        self.targets += other.targets
        self.ports += other.ports
        self.findings = highest([*self.findings.items(), *other.findings.items()])


def highest(findings: Iterable[tuple[str, Finding]]) -> dict[str, Finding]:
    """Each name's finding of the highest severity, and then the highest count."""
    found: dict[str, Finding] = {}
    for name, finding in findings:
        if name not in found or finding.weight > found[name].weight:
            found[name] = finding
    return found


def ranks_of(state: State, severity: Severity) -> tuple[float, float]:
    low = STATES.index(state) * _STATE_STEP + SEVERITIES.index(severity) * _SEVERITY_STEP
    return low, low + _SEVERITY_STEP


def merge_samples(flows: list[SampleFlow]) -> list[SampleFlow]:
    """The top-scoring flow first, then a uniform sample of the rest."""
    if not flows:
        return []
    top = max(flows, key=lambda flow: flow.score or 0)
    rest = sorted([flow for flow in flows if flow is not top], key=attrgetter("draw"))
    return [top, *rest[: SAMPLE_FLOWS - 1]]

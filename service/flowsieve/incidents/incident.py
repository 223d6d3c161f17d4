"""An incident: flows that share a source or a target, close together in time."""

import math
from operator import attrgetter, itemgetter
from typing import Literal

import msgspec

State = Literal["open", "acknowledged", "closed"]
Severity = Literal["low", "medium", "high"]
#: `service` is one source on one port, `source` is one source on many ports, `target` is many
#: sources on one host, and `overflow` is whatever was too scattered to list one by one.
Scope = Literal["service", "source", "target", "overflow"]

#: In the order that a full store evicts them.
STATES: tuple[State, ...] = ("closed", "open", "acknowledged")
SEVERITIES: tuple[Severity, ...] = ("low", "medium", "high")

SAMPLE_FLOWS = 12
TOP_PARTIES = 10
#: An incident with this many flows is sustained.
SUSTAINED = 10

_SIZE_STEP, _SEVERITY_STEP, _STATE_STEP = 1e10, 1e12, 1e13


class Finding(msgspec.Struct, frozen=True):
    """Evidence that no single flow holds: a count far above the subject's own baseline."""

    subject: str
    count: int
    usual: int
    text: str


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


class Parties(msgspec.Struct, frozen=True):
    """The commonest sources, targets or ports."""

    top: dict[str, int] = {}
    #: A lower bound: past the commonest, parties are not remembered.
    distinct: int = 0

    def __add__(self, other: "Parties") -> "Parties":
        counts = dict(self.top)
        for party, count in other.top.items():
            counts[party] = counts.get(party, 0) + count
        commonest = sorted(counts.items(), key=itemgetter(1), reverse=True)[:TOP_PARTIES]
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
    #: Flows that were not flagged themselves, but are part of a finding.
    related: int
    #: In seconds since 1970, by the flows' own timestamps where they have them.
    first_seen: float
    last_seen: float
    top_score: float | None
    #: The threshold when the top score was given.
    threshold: float | None
    close_match: bool
    sources: Parties
    targets: Parties
    ports: Parties
    findings: dict[str, Finding]
    state: State = "open"
    updated_at: float = 0.0
    #: The ids of the latest incidents that became part of this one.
    merged: tuple[str, ...] = ()

    @property
    def size(self) -> int:
        return self.flows + self.related

    @property
    def severity(self) -> Severity:
        # The bank lets a few ordinary flows match loosely, so loose matches page as a finding.
        if self.findings or (self.name is not None and self.close_match):
            return "high"
        return "medium" if self.flows >= SUSTAINED or self.name is not None else "low"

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
    def title(self) -> str:
        def some(parties: Parties, noun: str) -> str | None:
            more = "+" if parties.distinct >= TOP_PARTIES else ""
            return f"{parties.distinct}{more} {noun}" if parties.distinct else None

        if self.scope == "overflow":
            return f"{self.name or 'Unusual flows'} between very many hosts"
        port = self.main(self.ports)
        parts = {
            "from": self.main(self.sources) or some(self.sources, "sources"),
            "to": self.main(self.targets) or some(self.targets, "hosts"),
            "on": f"port {port}" if port else some(self.ports, "ports"),
        }
        where = (f"{word} {part}" for word, part in parts.items() if part)
        return " ".join([self.name or "Unusual flows", *where])

    def absorb(self, other: "Incident") -> None:
        self.flows += other.flows
        self.related += other.related
        self.first_seen = min(self.first_seen, other.first_seen)
        self.last_seen = max(self.last_seen, other.last_seen)
        if (other.top_score or 0) > (self.top_score or 0):
            self.top_score, self.threshold = other.top_score, other.threshold
        self.close_match |= other.close_match
        self.sources += other.sources
        self.targets += other.targets
        self.ports += other.ports
        for kind, finding in other.findings.items():
            if kind not in self.findings or finding.count > self.findings[kind].count:
                self.findings[kind] = finding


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

"""What a detection is made of: rules that count something in a window, and the alerts they raise.

Conditions are SQL over the columns of `history.totals`, in the dialect that both DuckDB and polars
read.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import msgspec
import polars as pl

from flowsieve.history.history import History
from flowsieve.history.totals import NO_NUMBER, Zone

Kind = Literal[
    "scan", "flood", "guessing", "lateral", "beacon", "long_connection", "tunnel", "exfiltration",
    "watchlist", "anomaly",
]  # fmt: skip
#: `service` is one source on one port, `source` is one source on many ports, `target` is many
#: sources on one host, and `overflow` is whatever was too scattered to list one by one.
Scope = Literal["source", "target", "service", "overflow"]
Severity = Literal["low", "medium", "high"]
SEVERITIES: tuple[Severity, ...] = ("low", "medium", "high")

#: A count is far above a baseline at this many times the subject's usual peak.
FACTOR = 4
NEVER = 2**62

SOURCE, SERVER = ("src_ip",), ("dst_ip", "dst_port")
PAIR = (*SOURCE, *SERVER)

OUTBOUND = f"inside AND counted AND dst_zone = {Zone.OUTSIDE}"
INTERNAL = f"inside AND counted AND dst_zone = {Zone.HOME}"
#: A query for the inside hosts that ask on behalf of three or more others: resolvers and proxies.
RELAYS = f"""
    SELECT site, dst_ip AS src_ip, dst_port = 53 AS is_resolver FROM hours
    WHERE {INTERNAL} AND NOT brief AND dst_port IN (53, 1080, 3128, 8080)
    GROUP BY ALL HAVING count(DISTINCT hours.src_ip) >= 3"""
#: SSH, Telnet and VNC.
SHELL_PORTS = (22, 23, 2222, 2323, 5900)
#: RPC, SMB, RDP and WinRM.
WINDOWS_PORTS = (135, 139, 445, 3389, 5985, 5986)
#: Those but RPC, and FTP, mail, Kerberos, LDAP and databases.
LOGIN_PORTS = (
    *SHELL_PORTS, *WINDOWS_PORTS[1:], 21, 88, 110, 143, 389, 465, 587, 636, 993, 995, 1433, 1521,
    3306, 5432,
)  # fmt: skip
#: A probe carries no password.
LOGIN = f"dst_port IN {LOGIN_PORTS} AND NOT brief"

#: Given the subjects that reach the floor: at least how many more flows each would need, for the
#: traffic around it not to explain it.
Shortfall = Callable[[History, pl.DataFrame], pl.Series]


def sent_by(history: History, subjects: pl.DataFrame) -> pl.Series:
    """All the flows that each subject's source sent in its window."""
    columns, database = ["slot", "site", "src_ip"], history.windows.database
    history.kept.select(subjects["slot"].unique().to_list(), subjects["src_ip"].unique())
    volumes = database.frame(
        f"SELECT {', '.join(columns)}, sum(flows)::BIGINT AS volume FROM kept GROUP BY ALL"
    )
    return subjects.join(volumes, columns, "left", maintain_order="left")["volume"]


def summed(history: History, subjects: pl.DataFrame, keys: tuple[str, ...]) -> pl.Series:
    """All the flows with each subject's values of some keys. With no keys, all its site's."""
    columns, windows = ["slot", "site", *keys], history.windows
    wanted = pl.all_horizontal(
        pl.col(one).is_in(subjects[one].unique().implode()) for one in columns
    )
    parts = windows.scan(
        windows.starts(subjects["slot"].unique()),
        lambda rows: rows.filter(wanted).group_by(columns).agg(volume=pl.sum("flows")),
    )
    volumes = pl.concat(parts).group_by(columns).sum()
    return subjects.join(volumes, columns, "left", maintain_order="left")["volume"]


@dataclass(frozen=True)
class Rule:
    #: The key of its finding in an incident. Rules for the same behaviour share one.
    name: str
    kind: Kind
    #: From MITRE ATT&CK.
    technique: str | None
    #: Whose count it is.
    subject: tuple[str, ...]
    #: The flows that it counts.
    flows: str
    #: No count below these is an alert, whatever the baseline: on a site's first day, and after.
    floors: tuple[int, int]
    text: str
    #: The column whose different values are counted. Otherwise flows are.
    distinct: str | None = None
    #: With `distinct`: a value counts once it has this many flows of one size.
    alike: int = 1
    #: A further condition, which may use `prevalence`: how many hosts had such flagged flows.
    provided: str = "true"
    shortfall: Shortfall | None = None
    #: Whether the shortfall holds only for a subject that has no baseline yet.
    until_known: bool = False
    has_baseline: bool = True
    #: How the incident is drawn. With None, the finding joins its flagged flows' incident.
    scope: Scope | None = None
    #: The subject's flows that belong in the incident, where they are more than those counted.
    reports: str | None = None

    @property
    def remembered_from(self) -> int:
        """A smaller count could never raise a limit, so it needs no baseline."""
        return math.ceil(self.floors[1] / FACTOR)


class Finding(msgspec.Struct, frozen=True):
    """An alert as an incident shows it."""

    subject: str
    count: int
    usual: int
    text: str
    technique: str | None = None
    severity: Severity = "high"
    #: What happened, to serve as the incident's title. Otherwise that is made of its parties.
    title: str | None = None

    @property
    def weight(self) -> tuple[int, int]:
        return SEVERITIES.index(self.severity), self.count


class Alert(msgspec.Struct, frozen=True, array_like=True):
    """A count in one window that is far above its subject's baseline."""

    #: A key of `RULES`.
    rule: str
    site: str
    #: The suppression that covers the flows. Such flows are counted apart from the rest.
    suppressed: str
    #: Null where the rule's subject does not have one.
    src_ip: str | None
    dst_ip: str | None
    dst_port: int | None
    count: int
    usual: int
    #: Smaller peaks were not remembered.
    least: int = 1

    def finding(self, rule: Rule) -> Finding:
        server = self.dst_ip
        if server is not None and self.dst_port != NO_NUMBER:
            server = f"{server} port {self.dst_port}"
        subject = " to ".join(filter(None, (self.src_ip, server))) or "A flow"
        text = rule.text.format(who=subject, n=f"{self.count:,}")
        if rule.has_baseline:
            peak = f"{self.usual:,}" if self.usual or self.least == 1 else f"under {self.least:,}"
            text += f" in 15 minutes; its usual peak is {peak}"
        return Finding(subject, self.count, self.usual, f"{text}.", rule.technique)

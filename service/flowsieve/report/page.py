"""The report's page. It holds no script and loads nothing, so it can be mailed or archived."""

from collections import Counter
from collections.abc import Iterator
from html import escape
from importlib.resources import files
from typing import Any

from flowsieve.hunting import PICTURED, Hunt
from flowsieve.report.pictures import picture

_HOSTS_SHOWN = 20
_POLICY = "default-src 'none'; style-src 'unsafe-inline'"


def report_page(hunt: Hunt) -> str:
    style = (files(__package__) / "report.css").read_text()
    return f"""<!doctype html>
<html lang="en"><head><meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="{_POLICY}">
<title>Flowsieve hunt</title><style>{style}</style></head>
<body><main>{"".join(_sections(hunt))}</main></body></html>
"""


def _sections(hunt: Hunt) -> Iterator[str]:
    counts, shown = Counter(one["severity"] for one in hunt.incidents), hunt.incidents[:PICTURED]
    figures = {
        "flows read": hunt.flows,
        "severe incidents": counts["high"],
        "listed for a look": counts["medium"] + counts["low"],
        "rows left out": hunt.rejected.total(),
    }
    yield '<h1>Flowsieve hunt</h1><div class="figures">'
    yield from (f"<p><b>{count:,}</b>{label}</p>" for label, count in figures.items())
    yield "</div>"
    yield from (f'<p class="notice">{escape(notice)}</p>' for notice in hunt.notices)
    if not shown:
        yield "<p>Nothing stood out in these flows.</p>"
        return
    yield from _hosts(hunt, {one["id"] for one in shown})
    yield "<h2>Incidents, most pressing first</h2>"
    yield from (_incident(hunt, one) for one in shown)
    if more := len(hunt.incidents) - len(shown):
        yield f"<p>And {more:,} more, which <code>--out</code> lists.</p>"


def _badge(severity: str, text: str) -> str:
    return f'<span class="badge {severity}">{escape(text.replace("_", " "))}</span>'


def _hosts(hunt: Hunt, linked: set[str]) -> Iterator[str]:
    yield "<h2>Hosts, by all their evidence</h2>"
    yield "<table><tr><th>Host<th>Score<th>Incidents<th>Evidence"
    for host in hunt.hosts[:_HOSTS_SHOWN]:
        label = escape(" · ".join(filter(None, (host.address, host.name, host.site))))
        if host.incidents[0] in linked:
            label = f'<a href="#{host.incidents[0]}">{label}</a>'
        kinds = " ".join(_badge(level, f"{kind}: {level}") for kind, level in host.kinds.items())
        yield f"<tr><td>{label}<td>{host.score}<td>{host.total:,}<td>{kinds}"
    yield "</table>"


def _incident(hunt: Hunt, incident: dict[str, Any]) -> str:
    first, last = (incident[end][:16].replace("T", " ") for end in ("first_seen", "last_seen"))
    flows = incident["flows"] + incident["related"]
    facts = [escape(incident["kind"].replace("_", " ")), f"{first} to {last} UTC"]
    facts.append(f"{flows:,} flow{'s' * (flows != 1)}")
    if technique := incident["technique"]:
        address = f"https://attack.mitre.org/techniques/{technique.replace('.', '/')}/"
        facts.append(f'<a href="{address}" rel="noreferrer">ATT&amp;CK {technique}</a>')
    findings = "".join(f"<p>{escape(one['text'])}</p>" for one in incident["findings"].values())
    timeline = hunt.timelines.get(incident["id"])
    drawn = "" if timeline is None else picture(timeline, incident["kind"] == "long_connection")
    severity = incident["severity"]
    return f"""
<article id="{incident["id"]}" class="{severity}">
<h3>{_badge(severity, severity)} {escape(incident["title"])}</h3>
<p class="facts">{" · ".join(facts)}</p>{findings}{_parties(incident)}{drawn}</article>"""


def _parties(incident: dict[str, Any]) -> str:
    lines = []
    for role in ("sources", "targets", "ports"):
        top, distinct = incident[role]["top"], incident[role]["distinct"]
        if top:
            more = " and more" * (distinct > len(top))
            lines.append(escape(f"{role.capitalize()}: {', '.join(top)}{more}"))
    return f'<p class="facts">{"<br>".join(lines)}</p>'

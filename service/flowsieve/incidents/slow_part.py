"""The share of an incident that comes from slow alerts. Judging an hour again changes nothing."""

import msgspec
from msgspec.structs import replace

from flowsieve.detections.slow_detector import Evidence
from flowsieve.history.past import HOUR_SECONDS, HOURS_IN_DAY
from flowsieve.history.totals import NO_NUMBER
from flowsieve.incidents.episodes import attack
from flowsieve.incidents.incident import Endpoints, Incident, Parties, highest

# Earlier hours are added up and forgotten, so that a long incident stays small.
_HOURS_KEPT = 72


class SlowPart(msgspec.Struct, frozen=True):
    #: Its parties are those of its latest day.
    latest: Incident
    #: Flows by the hour in which they ended.
    hours: dict[int, int]
    earlier: int = 0

    @staticmethod
    def of(evidence: Evidence) -> "SlowPart":
        detection, alert = evidence.detection, evidence.alert
        targets, ports = (Parties(top, n) for n, top in (evidence.targets, evidence.ports))
        port = next(map(int, ports.top), None)
        protocol = None if evidence.protocol == NO_NUMBER else evidence.protocol
        flow = (alert.src_ip, next(iter(targets.top), None), None, port, protocol)
        incident = Incident(
            id="",
            kind=detection.kind,
            scope="service" if detection.apart_by else "source",
            site=alert.site,
            name=None,
            flows=0,
            related=sum(
                n for hour, n in evidence.hours.items() if hour > alert.hour - HOURS_IN_DAY
            ),
            first_seen=evidence.first_seen,
            last_seen=evidence.last_seen,
            top_score=None,
            threshold=None,
            close_match=False,
            sources=Parties({alert.src_ip: 1}, 1),
            targets=targets,
            ports=ports,
            findings={detection.name: evidence.finding},
            example=Endpoints(*flow, evidence.last_seen),
        )
        return SlowPart(incident, evidence.hours)

    def __add__(self, other: "SlowPart") -> "SlowPart":
        mine, theirs = self.latest, other.latest
        oldest = max((min(one.hours) for one in (self, other) if one.earlier), default=-(2**31))
        hours = {
            hour: max(self.hours.get(hour, 0), other.hours.get(hour, 0))
            for hour in sorted({*self.hours, *other.hours})
            if hour >= oldest
        }
        folded = sum(hours.pop(hour) for hour in list(hours)[:-_HOURS_KEPT])
        latest = replace(
            max(mine, theirs, key=lambda one: (one.last_seen, one.size)),
            first_seen=min(mine.first_seen, theirs.first_seen),
            findings=highest([*mine.findings.items(), *theirs.findings.items()]),
        )
        return SlowPart(latest, hours, self.earlier + other.earlier + folded)

    def after(self, time: float) -> "SlowPart":
        """Without the hours before a time. Its latest hour always stays."""
        first = min(int(time // HOUR_SECONDS), max(self.hours))
        latest = replace(self.latest, first_seen=max(self.latest.first_seen, first * HOUR_SECONDS))
        return SlowPart(latest, {hour: n for hour, n in self.hours.items() if hour >= first})

    def over(self, fast: Incident | None) -> Incident:
        """The whole incident. Fast alerts cover some of the same flows, or else all of them."""
        size = self.earlier + sum(self.hours.values())
        if fast is not None and fast.findings and fast.size >= size:
            return replace(fast)

        def whole(parties: Parties) -> Parties:
            return parties if parties.only is None else Parties({parties.only: size}, 1)

        slow, base = self.latest, fast or self.latest
        return replace(
            base,
            related=max(size, base.size) - base.flows,
            first_seen=min(base.first_seen, slow.first_seen),
            last_seen=max(base.last_seen, slow.last_seen),
            sources=whole(slow.sources),
            targets=whole(slow.targets),
            ports=whole(slow.ports),
            findings=highest([*base.findings.items(), *slow.findings.items()]),
        )


def attack_of(evidence: Evidence) -> str:
    detection, alert = evidence.detection, evidence.alert
    apart_by = (getattr(alert, key) for key in detection.apart_by)
    return attack(detection.kind, alert.site, alert.src_ip, *apart_by)

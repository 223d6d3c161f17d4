"""One host tries many ports or many hosts, within a window or over a day."""

from dataclasses import replace

from flowsieve.detections.rule import INTERNAL, OUTBOUND, SOURCE, Rule
from flowsieve.detections.tally import Tally
from flowsieve.history.totals import Zone

# Traceroute goes to high UDP ports, and so do the replies to a host's searches by multicast.
_AT_A_SERVICE = f"dst_zone <> {Zone.NO_HOST} AND (protocol <> 17 OR dst_port < 32768)"
# A scanner retries a few times and moves on.
_MOST_TRIES = 10

RULES = {
    "port_sweep": Rule(
        "port_sweep",
        "scan",
        "T1046",
        SOURCE,
        flows="brief AND NOT background",
        distinct="dst_port",
        # The shortest list that scanners offer.
        floors=(100, 100),
        text="{who} tried {n} ports",
        scope="source",
        reports="brief",
    ),
    "host_sweep": Rule(
        "host_sweep",
        "scan",
        "T1046",
        SOURCE,
        flows="probe AND NOT background",
        distinct="dst_ip",
        # Nearly half of a /24. A browser that loses its network fails to reach some dozens.
        floors=(120, 120),
        text="{who} tried {n} hosts",
        scope="source",
        reports="brief",
    ),
}

_HOSTS = Tally(
    "host_sweep",
    "scan",
    "T1046",
    ("src_ip", "dst_port"),
    flows=f"{INTERNAL} AND probe",
    distinct="dst_ip",
    # A desk has a few dozen peers that may be switched off.
    floors=(100, 40),
    most_tries=_MOST_TRIES,
    title="{src_ip} tried {n} hosts on port {dst_port}",
)

SLOW = {
    "slow_port_sweep": Tally(
        "port_sweep",
        "scan",
        "T1046",
        ("src_ip", "dst_ip"),
        flows=f"inside AND probe AND {_AT_A_SERVICE}",
        distinct="dst_port",
        # No server offers this many services.
        floors=(100, 40),
        most_tries=_MOST_TRIES,
        title="{src_ip} tried {n} ports of {dst_ip}",
    ),
    "slow_host_sweep": _HOSTS,
    "slow_outside_sweep": replace(
        _HOSTS,
        # Web servers and the peers of UDP programs fail to answer all day.
        flows=f"{OUTBOUND} AND probe AND protocol = 6 AND dst_port NOT IN (53, 80, 443)",
        floors=(200, 100),
    ),
}

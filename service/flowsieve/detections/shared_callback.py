"""Several hosts keep calling one server that they did not use to call."""

from flowsieve.detections.rule import NEVER, SERVER, Rule

RULES = {
    "shared_callback": Rule(
        # The name that incidents have always given this finding.
        "chorus",
        "beacon",
        "T1571",
        SERVER,
        # Web servers move between addresses all day, so a new one means nothing.
        flows="connection AND dst_port NOT IN (80, 443)",
        distinct="src_ip",
        alike=20,
        floors=(NEVER, 3),
        text="{n} sources kept calling {who}",
        scope="target",
    ),
}

"""An inside host opens administrative sessions to peers that are new to it."""

from flowsieve.detections.rule import INTERNAL, SHELL_PORTS, SOURCE, WINDOWS_PORTS
from flowsieve.detections.tally import Tally

# A shell session that carried next to nothing was a failed login.
_SESSION = f"""{INTERNAL} AND NOT brief
    AND (dst_port IN {WINDOWS_PORTS} OR (dst_port IN {SHELL_PORTS} AND NOT small))"""
# More hosts than this use a file server or a jump host, and it is no peer.
_CLIENTS_OF_A_SERVER = 5

SLOW = {
    "lateral": Tally(
        "lateral",
        "lateral",
        "T1021",
        SOURCE,
        flows=_SESSION,
        distinct="dst_ip",
        new_values=True,
        # With no past every peer is new, so it takes more than an administrator gets round in a
        # day. After that, it takes more than a desk that is given a new share or two.
        floors=(50, 5),
        title="{src_ip} opened administrative sessions to {n} new hosts",
        unless=f"""
            SELECT DISTINCT site, dst_ip, dst_port FROM days WHERE {_SESSION}
            GROUP BY ALL HAVING count(DISTINCT src_ip) > {_CLIENTS_OF_A_SERVER}""",
    ),
}

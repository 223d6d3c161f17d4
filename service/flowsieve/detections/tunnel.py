"""A host makes far more DNS queries than it used to, through a resolver or straight out."""

from flowsieve.detections.rule import RELAYS, SOURCE
from flowsieve.detections.tally import Tally
from flowsieve.history.totals import Zone

_DNS = f"inside AND counted AND dst_port = 53 AND dst_zone <> {Zone.NO_HOST}"

SLOW = {
    "tunnel": Tally(
        "tunnel",
        "tunnel",
        "T1071.004",
        SOURCE,
        flows=_DNS,
        # A tunnel often keeps one source port, and the meter then makes one flow of its queries.
        amount="if(protocol = 17, greatest(flows, src_packets), flows)",
        # One a second for two hours; and, later, more than a busy desk makes in a day.
        floors=(7_200, 5_000),
        title="{src_ip} made {n} DNS queries",
        peers=(),
        # A resolver's queries are its clients'.
        unless=f"SELECT site, src_ip FROM ({RELAYS}) WHERE is_resolver",
    ),
}

"""A host sends far more to an outside address than it has sent to any on earlier days."""

from dataclasses import replace

from flowsieve.detections.rule import NEVER, OUTBOUND
from flowsieve.detections.tally import Tally
from flowsieve.detections.wording import in_bytes

_MB = 1_000_000

_UPLOAD = Tally(
    "exfiltration",
    "exfiltration",
    "T1048",
    ("src_ip", "dst_ip"),
    # A call sends as much as it receives, and a download sends its acknowledgements.
    flows=f"{OUTBOUND} AND upload",
    amount="src_bytes",
    unit=in_bytes,
    # More than most first backups; and, later, more than people share by hand.
    floors=(4_000 * _MB, 1_000 * _MB),
    title="{src_ip} sent {n} to {dst_ip}",
    apart_by=("dst_ip",),
)

SLOW = {
    "exfiltration": _UPLOAD,
    "exfiltration_to_new": replace(
        _UPLOAD,
        # A shared screen goes by UDP, to whichever relay is nearest.
        flows=f"{_UPLOAD.flows} AND (protocol <> 17 OR dst_port = 443)",
        new_destination=True,
        # More than an attachment or a few photographs.
        floors=(NEVER, 200 * _MB),
        title="{src_ip} sent {n} to the new address {dst_ip}",
    ),
}

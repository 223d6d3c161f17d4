"""Each kind of alert is a file, with fast rules, slow detections or both.

`detector` applies the rules to each window as it grows. `slow_detector` runs at checkpoints.
"""

from flowsieve.detections import (
    anomaly,
    beacon,
    exfiltration,
    flood,
    guessing,
    lateral,
    long_connection,
    repeats,
    scan,
    shared_callback,
    tunnel,
    watchlist,
)
from flowsieve.detections.checkpoint import SlowDetection

#: A flow that several alerts cover is reported under the first.
RULES = (
    scan.RULES
    | flood.RULES
    | guessing.RULES
    | repeats.RULES
    | shared_callback.RULES
    | anomaly.RULES
)
SLOW: dict[str, SlowDetection] = {
    **scan.SLOW,
    **guessing.SLOW,
    **lateral.SLOW,
    **beacon.SLOW,
    **long_connection.SLOW,
    **tunnel.SLOW,
    **exfiltration.SLOW,
    **watchlist.SLOW,
}

"""Each kind of alert is a file of rules. `detector` applies them to the recent totals."""

from flowsieve.detections import anomaly, flood, repeats, scan, shared_callback

#: A flow that several alerts cover is reported under the first.
RULES = scan.RULES | flood.RULES | repeats.RULES | shared_callback.RULES | anomaly.RULES

"""One host tries many ports or many hosts."""

from flowsieve.detections.rule import SOURCE, Rule

RULES = {
    "port_sweep": Rule(
        "port_sweep",
        "scan",
        "T1046",
        SOURCE,
        flows="brief",
        distinct="dst_port",
        floors=(100, 100),
        text="{who} tried {n} ports",
        scope="source",
    ),
    "host_sweep": Rule(
        "host_sweep",
        "scan",
        "T1046",
        SOURCE,
        flows="probe",
        distinct="dst_ip",
        floors=(150, 150),
        text="{who} tried {n} hosts",
        scope="source",
        reports="brief",
    ),
}

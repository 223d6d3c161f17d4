"""One host floods a server with the same connection, again and again."""

from flowsieve.detections.rule import LOGIN, PAIR, Rule

RULES = {
    "repeats": Rule(
        "repeats",
        "flood",
        "T1499",
        (*PAIR, "size"),
        flows=f"connection AND NOT ({LOGIN})",
        # More than one every two seconds for a whole window. Clients reuse their connections.
        floors=(500, 500),
        text="{who} made {n} alike connections",
        scope="target",
        reports="connection OR brief OR flagged",
    ),
}

"""Recognise the same software behind different addresses: by its port, its sizes and its rhythm."""

import math

from flowsieve.detections.checkpoint import Checkpoint

#: This many hosts that behave alike, toward more than one address, run a common product.
SHARED_HOSTS = 3

# A pace differs by a factor of two with when in the hour a day begins and ends.
_PACE_STEP = 2.0
_MEASURES = ("sent", "received", "pace")
_CELL = ", ".join(("site", "dst_port", "protocol", *(f"{name}_cell" for name in _MEASURES)))


def with_lookalikes(checkpoint: Checkpoint, table: str, earlier: str, size_step: float) -> str:
    """A table of conversations by the hour, with two more columns.

    It and the query `earlier`, which is by the day, have `sent`, `received` and `pace`.
    `is_shared` says whether several hosts behave like it, and `own_days` on how many earlier days
    its own host did so toward another address.

    Measures are put on a grid whose steps are factors. Those within half a step are always taken
    as alike, and those more than a step and a half apart never are.
    """

    def place(name: str) -> str:
        return f"ln({name} + 1) / {math.log(_PACE_STEP if name == 'pace' else size_step)}"

    fields = f"site, src_ip, dst_ip, dst_port, protocol, {', '.join(_MEASURES)}"
    nearest = ", ".join(f"round({place(name)})::INT AS {name}_cell" for name in _MEASURES)
    checkpoint.keep("placed", f"SELECT *, {nearest} FROM {table}")
    corners = ", ".join(f"floor({place(n)})::INT + {n}_side AS {n}_cell" for n in _MEASURES)
    sides = ", ".join(f"(VALUES (0), (1)) {name}_sides({name}_side)" for name in _MEASURES)
    checkpoint.keep(
        "alike",
        f"""FROM (
            SELECT site, src_ip, dst_ip, dst_port, protocol, day, hour, {corners} FROM (
                SELECT {fields}, day, -2147483648 AS hour FROM ({earlier})
                UNION ALL SELECT {fields}, NULL, hour FROM {table}
            ), {sides}
        ) SEMI JOIN placed USING ({_CELL})""",
    )

    def reached(column: str, count: int) -> str:
        """The hour by which each cell had so many different values."""
        return f"""LEFT JOIN (
            SELECT {_CELL}, min(hour, {count})[{count}] AS {column}_by
            FROM (SELECT {_CELL}, {column}, min(hour) AS hour FROM alike GROUP BY ALL) GROUP BY ALL
        ) USING ({_CELL})"""

    return f"""(
        SELECT placed.*, coalesce(src_ip_by <= hour AND dst_ip_by <= hour, false) AS is_shared,
            coalesce(own_days, 0) AS own_days
        FROM placed {reached("src_ip", SHARED_HOSTS)} {reached("dst_ip", 2)} LEFT JOIN (
            SELECT {_CELL}, src_ip, p.dst_ip, count(DISTINCT day) AS own_days
            FROM (SELECT DISTINCT {_CELL}, src_ip, dst_ip FROM placed) p
            JOIN (FROM alike WHERE day IS NOT NULL) a USING ({_CELL}, src_ip)
            WHERE a.dst_ip <> p.dst_ip GROUP BY ALL
        ) USING ({_CELL}, src_ip, dst_ip))"""

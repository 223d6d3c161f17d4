"""Made-up connections as flow tables, with a `time` in seconds, and any such table as conn.log."""

from pathlib import Path

import numpy as np
import polars as pl

HOUR, DAY = 3_600, 86_400
#: A Monday, at midnight.
MONDAY = 1_767_571_200
COLUMNS = pl.Schema(
    {
        **dict.fromkeys(("time", "duration"), pl.Float64),
        **dict.fromkeys(("src_ip", "dst_ip"), pl.String),
        **dict.fromkeys(("src_port", "dst_port", "protocol"), pl.Int32),
        **dict.fromkeys(("src_packets", "dst_packets", "src_bytes", "dst_bytes"), pl.Int64),
        **dict.fromkeys(("answered", "midstream"), pl.Boolean),
    }
)
UDP = 17


def connections(times, src, dst, port, sent=900, received=4_000, **given) -> pl.DataFrame:
    """Any argument may have a value for each. With nothing received, they are unanswered probes."""
    times = np.asarray(times, float)
    frame = pl.DataFrame(
        {
            "time": times,
            "src_ip": src,
            "dst_ip": dst,
            "src_port": 49_152 + np.arange(len(times)) % 16_000,
            "dst_port": port,
            "src_bytes": sent,
            "dst_bytes": received,
            "protocol": 6,
            "duration": 0.4,
            "midstream": False,
        }
        | given
    )
    answered = pl.col("dst_bytes") > 0
    handshake = 4 * (answered & (pl.col("protocol") != UDP))
    return frame.with_columns(
        answered=answered,
        src_packets=1 + handshake + pl.col("src_bytes") // 1_400,
        dst_packets=answered + handshake + pl.col("dst_bytes") // 1_400,
    ).select(pl.col(name).cast(kind) for name, kind in COLUMNS.items())


def probes(times, src, dst, port, **given) -> pl.DataFrame:
    return connections(times, src, dst, port, 44, 0, duration=0.0, **given)


def lookups(times, src, dst, sent=70, received=160) -> pl.DataFrame:
    return connections(times, src, dst, 53, sent, received, protocol=UDP, duration=0.02)


def ticks(start: float, seconds: float, every: float, jitter: float = 0, seed=0) -> np.ndarray:
    """Times whose gaps are `every`, give or take that share of it."""
    gaps = every * np.random.default_rng(seed).uniform(1 - jitter, 1 + jitter, int(seconds / every))
    return start + np.cumsum(gaps) - gaps[0]


def addresses(prefix: str, numbers) -> list[str]:
    return [f"{prefix}.{number // 250 % 256}.{number % 250 + 1}" for number in numbers]


def in_order(*tables: pl.DataFrame) -> pl.DataFrame:
    """As a meter writes them: each when it ends."""
    return pl.concat(tables).sort(pl.col("time") + pl.col("duration"), maintain_order=True)


def from_flow_table(flows: pl.DataFrame) -> pl.DataFrame:
    return flows.with_columns(time=pl.col("start").dt.epoch("us") / 1e6).select(COLUMNS.names())


def conn_log(flows: pl.DataFrame) -> bytes:
    answered, protocol = pl.col("answered"), pl.col("protocol")
    history = (
        pl.when("midstream").then(pl.when(answered).then(pl.lit("DdAa")).otherwise(pl.lit("DA")))
        .when(answered).then(pl.lit("ShADadFf"))
        .when(pl.col("dst_packets") > 0).then(pl.lit("Sr"))
        .otherwise(pl.lit("S"))
    )  # fmt: skip
    columns = {
        "ts": pl.col("time"),
        "uid": pl.format("C{}", pl.int_range(pl.len())),
        "id.orig_h": pl.col("src_ip"),
        "id.orig_p": pl.col("src_port"),
        "id.resp_h": pl.col("dst_ip"),
        "id.resp_p": pl.col("dst_port"),
        "proto": protocol.replace_strict({6: "tcp", UDP: "udp"}, default="icmp"),
        "duration": pl.col("duration"),
        "conn_state": pl.when(answered).then(pl.lit("SF")).otherwise(pl.lit("S0")),
        "history": history,
    }
    for own, end in (("orig", "src"), ("resp", "dst")):
        packets, size = pl.col(f"{end}_packets"), pl.col(f"{end}_bytes")
        columns[f"{own}_bytes"] = (size - 40 * packets).clip(0)
        columns[f"{own}_pkts"], columns[f"{own}_ip_bytes"] = packets, size
    rows = flows.select(**columns).write_csv(
        separator="\t", include_header=False, float_precision=6, null_value="-"
    )
    fields = "\t".join(columns)
    return f"#separator \\x09\n#path\tconn\n#fields\t{fields}\n{rows}".encode()


def write_log(flows: pl.DataFrame, folder: Path) -> Path:
    (path := folder / "conn.log").write_bytes(conn_log(flows))
    return path

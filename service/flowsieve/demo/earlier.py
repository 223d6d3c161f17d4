"""Two slow attacks in the hours before the demo starts, for the detections that need no labels."""

from datetime import UTC, datetime

import polars as pl

BEACON = "10.20.1.31", "203.0.113.209"
EXFILTRATION = "10.20.1.52", "198.51.100.140"

_HOUR = 3_600
_BEACON_SECONDS, _BEACON_HOURS = 45, 4
_UPLOADS, _UPLOAD_SECONDS, _UPLOAD_BYTES = 8, 400, 750_000_000
# What grows in step when a transfer is longer.
_TOTALS = (
    "tot_fwd_pkts", "tot_bwd_pkts", "totlen_fwd_pkts", "totlen_bwd_pkts", "subflow_fwd_pkts",
    "subflow_bwd_pkts", "subflow_fwd_byts", "subflow_bwd_byts", "fwd_header_len", "bwd_header_len",
    "fwd_act_data_pkts",
)  # fmt: skip


def earlier_attacks(sample: pl.DataFrame, before: float) -> pl.DataFrame:
    """Made from the sample's ordinary flows, so that it is not their measurements that show them.

    They end with the last whole hour, which is judged at once.
    """
    end = before // _HOUR * _HOUR - _UPLOAD_SECONDS
    sent, received = (pl.col(f"totlen_{way}_pkts").cast(pl.Float64) for way in ("fwd", "bwd"))
    ordinary = sample.filter(label="benign", protocol="6").drop("label")
    web = ordinary.filter(received > 0, dst_port="443").sort(sent + received, maintain_order=True)
    calls = range(0, _BEACON_HOURS * _HOUR, _BEACON_SECONDS)
    factor = (_UPLOAD_BYTES / sent).round()
    upload = ordinary.top_k(1, by=sent / (received + 1_000)).with_columns(
        (pl.col(_TOTALS).cast(pl.Float64) * factor).cast(pl.Int64).cast(pl.String),
        dst_port=pl.lit("443"),
    )
    uploads = range(0, _UPLOADS * _UPLOAD_SECONDS, _UPLOAD_SECONDS)
    return pl.concat(
        [
            _repeated(web[web.height // 4], BEACON, [end - ago for ago in calls]),
            _repeated(upload, EXFILTRATION, [end - ago for ago in uploads]),
        ]
    ).sort("timestamp")


def _repeated(flow: pl.DataFrame, hosts: tuple[str, str], times: list[float]) -> pl.DataFrame:
    stamps = [f"{datetime.fromtimestamp(one, UTC):%Y-%m-%d %H:%M:%S}" for one in times]
    return flow[[0] * len(times)].with_columns(
        src_ip=pl.lit(hosts[0]),
        dst_ip=pl.lit(hosts[1]),
        src_port=(50_000 + pl.int_range(pl.len())).cast(pl.String),
        timestamp=pl.Series(stamps),
    )

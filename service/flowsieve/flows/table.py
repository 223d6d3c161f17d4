"""The flow table: the fields that every source is read into. One that a source lacks is null."""

import polars as pl

FLOW_TABLE = pl.Schema(
    {
        # Private addresses at different sites are different hosts. Empty where none is given.
        "site": pl.String(),
        "sensor": pl.String(),
        "source": pl.String(),
        "start": pl.Datetime("us", "UTC"),
        # In seconds.
        "duration": pl.Float64(),
        # The client, which opened the connection, and then the server.
        "src_ip": pl.String(),
        "dst_ip": pl.String(),
        "src_port": pl.Int32(),
        "dst_port": pl.Int32(),
        # IANA's number.
        "protocol": pl.Int32(),
        # What each end sent.
        "src_packets": pl.Int64(),
        "dst_packets": pl.Int64(),
        "src_bytes": pl.Int64(),
        "dst_bytes": pl.Int64(),
        # Whether the server sent anything. Where the flags show it, a mere refusal does not count.
        "answered": pl.Boolean(),
        # Whether the record lacks the start of its TCP connection, or is an ICMP error.
        "midstream": pl.Boolean(),
    }
)

#: When each flow began, and when it ended, in seconds since 1970.
START = pl.col("start").dt.epoch("us") / 1e6
END = START + pl.col("duration").fill_null(0)

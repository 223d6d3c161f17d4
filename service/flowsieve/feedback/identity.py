"""Which of the flows that match a confirmed attack take its name.

Unrelated attacks can measure alike, such as a scan and a SYN flood. A match is flagged either way,
but it is the same attack only if its endpoints say so too.
"""

from typing import NamedTuple

import polars as pl

# An attack on more ports than this is on no service in particular.
_MOST_PORTS = 3


class Identity(NamedTuple):
    """Each is empty where a verdict's flows do not say."""

    sources: list[str]
    targets: list[str]
    ports: list[int]

    @staticmethod
    def of(endpoints: pl.DataFrame) -> "Identity":
        columns = ("src_ip", "dst_ip", "dst_port")
        return Identity(*(endpoints[one].drop_nulls().unique().to_list() for one in columns))

    def fits(self) -> pl.Expr:
        """The same source; or the same service, at the same target or in a close match."""
        if not self.sources:
            return pl.lit(True)
        service = pl.col("dst_port").is_in(self.ports) & (len(self.ports) <= _MOST_PORTS)
        elsewhere = service & (pl.col("dst_ip").is_in(self.targets) | pl.col("close_match"))
        return (pl.col("src_ip").is_in(self.sources) | elsewhere).fill_null(True)

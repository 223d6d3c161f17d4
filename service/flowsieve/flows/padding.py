"""Whether a CICFlowMeter counts the bytes that pad a short Ethernet frame to 60.

Builds and capture points differ in this, and it is most of what tells a probe from other flows.
"""

import numpy as np

from flowsieve.flows.schema import Matrix, Schema

_BARE_HEADER, _PADDING = 20, 6
_FEWEST = 10


class PaddingCheck:
    """Compares the flows that a model is given with those that it learnt from."""

    def __init__(self, schema: Schema, *learnt: Matrix) -> None:
        self._schema = schema
        self._learnt = _pads(*sum((self._count(rows) for rows in learnt), np.zeros(2)))
        self._seen = np.zeros(2)

    def difference(self, values: Matrix) -> str | None:
        """In words, the first time that the flows so far show one."""
        if self._learnt is None:
            return None
        self._seen += self._count(values)
        if _pads(*self._seen) in (None, self._learnt):
            return None
        words = ("leave out", "count")
        learnt, self._learnt = self._learnt, None
        return (
            f"These flows {words[not learnt]} Ethernet padding, and the model's training flows "
            f"{words[learnt]} it, so they come from another build of the meter or another capture "
            "point. Scans may go unflagged. Train on flows from this sensor."
        )

    def _count(self, values: Matrix) -> Matrix:
        """How many lone TCP packets with no data or options are padded, and how many are not."""
        counts = np.zeros(2, np.float32)
        if self._schema.is_cicflowmeter:
            empty = 54 if self._schema.meter.startswith("python") else 0
            for way in ("fwd", "bwd"):
                names = (f"tot_{way}_pkts", f"{way}_header_len", f"totlen_{way}_pkts")
                packets, header, size = (values[:, self._schema.places[name]] for name in names)
                sizes = size[(packets == 1) & (header == _BARE_HEADER)]
                counts += (sizes == empty + _PADDING).sum(), (sizes == empty).sum()
        return counts


def _pads(padded: float, bare: float) -> bool | None:
    # A host's own packets are captured before they are padded, so some are always bare.
    if padded + bare < _FEWEST or 0.02 * bare < padded < bare:
        return None
    return bool(padded >= bare)

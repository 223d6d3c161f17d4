"""Tell the meters apart by their values, since equal column names hide unequal measurements."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from flowsieve.errors import WrongMeter

METERS = {
    "legacy": "legacy Java CICFlowMeter (as in CIC-IDS2017, IDS2018 and DDoS2019)",
    "v4": "Java CICFlowMeter V4",
    "engelen": "Engelen's corrected CICFlowMeter",
    "python": "Python cicflowmeter up to 0.2 (microseconds, whole frames)",
    "python-seconds": "Python cicflowmeter 0.3 or later (seconds, whole frames)",
    "unknown": "CICFlowMeter of an unknown version",
    "nfstream": "NFStream",
    "table": "a table with its own columns",
    "zeek": "Zeek",
    "suricata": "Suricata",
    "netflow": "NetFlow or IPFIX",
    "aws-vpc": "AWS VPC flow logs",
    "argus": "Argus",
}
#: Those that are read into a fixed list of measurements.
LOG_METERS = ("zeek", "suricata", "netflow", "aws-vpc", "argus")
#: Those that are not a CICFlowMeter.
OWN_COLUMNS = ("table", "nfstream", *LOG_METERS)
_DIALECTS = ("legacy", "v4", "engelen", "python", "python-seconds")

_EVIDENCE = (
    "flow_duration", "flow_pkts_s", "tot_fwd_pkts", "tot_bwd_pkts", "subflow_fwd_pkts",
    "subflow_bwd_pkts", "pkt_len_min", "pkt_len_mean", "pkt_size_avg", "flow_iat_max",
    "init_fwd_win_byts", "init_bwd_win_byts", "fin_flag_cnt", "syn_flag_cnt", "rst_flag_cnt",
    "psh_flag_cnt", "ack_flag_cnt",
)  # fmt: skip

# The meters that could have written a row, for each test in `_tests`.
_CANDIDATES = (
    ("python-seconds",),
    ("python",),
    ("python", "python-seconds"),
    ("legacy",),
    ("legacy", "v4"),
    ("v4",),
    ("engelen",),
)

# The legacy meter files the first packet's flags under the wrong names.
LEGACY_FLAGS = {
    "fin_flag_cnt": "RST",
    "syn_flag_cnt": "PSH",
    "rst_flag_cnt": "ECE",
    "psh_flag_cnt": "SYN",
    "ack_flag_cnt": "ACK",
    "urg_flag_cnt": "FIN",
    "cwr_flag_count": "URG",
    "ece_flag_cnt": "CWR",
    "fwd_psh_flags": "Forward PSH",
    "bwd_psh_flags": "Backward PSH",
    "fwd_urg_flags": "Forward URG",
    "bwd_urg_flags": "Backward URG",
}


def _tests(evidence: Any) -> tuple[Any, ...]:
    """Mutually exclusive signatures. `x ^ True` negates one row's floats and arrays alike."""
    duration, rate, fwd, bwd, sub_fwd, sub_bwd, shortest, mean, size, gap = evidence[:10]
    fwd_window, bwd_window, fin, syn, rst, psh, ack = evidence[10:]
    packets = fwd + bwd
    seconds = abs(rate * duration - packets) < 0.01 * packets
    comparable = (size > 0) & (packets < 1000) & (seconds ^ True)
    equal_means = comparable & (abs(mean - size) < 1e-4 * size)
    # Legacy and V4 count the first packet twice in one of their two mean lengths.
    doubled = comparable & (abs(mean * (packets + 1) - size * packets) < 1e-4 * size * packets)
    totals = (sub_fwd == fwd) & (sub_bwd == bwd)
    counts_flags = (fin > 1) | (syn > 1) | (rst > 1) | (psh > 1) | (ack > 1)
    frames = equal_means & totals & (shortest >= 42)
    like_legacy = totals & ((counts_flags | equal_means | seconds) ^ True)
    # V4's subflows equal its totals only in a flow that pauses for over a second.
    only_legacy = (fwd_window == -1) | (bwd_window == -1) | (doubled & (gap <= 1e6))
    return (
        seconds,
        frames & (duration > 0),
        frames & (duration <= 0),
        like_legacy & only_legacy,
        like_legacy & doubled & (only_legacy ^ True),
        doubled & (counts_flags | (totals ^ True)),
        equal_means & (totals ^ True),
    )


class MeterTest:
    """Weighs the evidence in rows whose columns are `features`."""

    def __init__(self, features: Sequence[str]) -> None:
        self._columns = np.array([features.index(name) for name in _EVIDENCE])

    def _counts(self, values: NDArray[np.float32]) -> Sequence[int]:
        if len(values) == 1:  # Plain floats are ten times faster than arrays of one.
            return _tests(values[0].take(self._columns).tolist())
        with np.errstate(all="ignore"):
            return [int(np.count_nonzero(hits)) for hits in _tests(values.T[self._columns])]

    def rate_scale(self, values: NDArray[np.float32]) -> float | None:
        """The packet rate times the duration, for each packet. It shows the meter's units."""
        duration, rate, fwd, bwd = values.T[self._columns[:4]]
        with np.errstate(all="ignore"):
            scales = rate * duration / (fwd + bwd)
        scales = scales[np.isfinite(scales) & (scales > 0)]
        return float(f"{np.median(scales):.2g}") if len(scales) else None

    def foreign_scale(self, values: NDArray[np.float32]) -> float | None:
        """The rate scale, unless it is a known meter's: 1 for seconds, or up to a million."""
        scale = self.rate_scale(values)
        return None if scale is None or 0.9 < scale < 1.1 or 3e5 < scale < 1.1e6 else scale

    def identify(self, values: NDArray[np.float32]) -> str:
        if self.foreign_scale(values):
            return "unknown"
        votes: Counter[str] = Counter()
        for candidates, count in zip(_CANDIDATES, self._counts(values), strict=True):
            votes.update(dict.fromkeys(candidates, count))
        meter = max(_DIALECTS, key=lambda name: votes[name])
        return meter if votes[meter] else "unknown"

    def possible(self, values: NDArray[np.float32]) -> list[str]:
        """The dialects that the rows do not rule out."""
        return [meter for meter in _DIALECTS if not self.contradicts(values, meter)]

    def contradicts(self, values: NDArray[np.float32], meter: str) -> bool:
        """Whether most of the rows that show their meter show another one."""
        if meter not in _DIALECTS:
            return False
        counts = zip(_CANDIDATES, self._counts(values), strict=True)
        return sum(-count if meter in candidates else count for candidates, count in counts) > 0


def meter_of(source: str) -> str:
    """A key of `METERS` for any real source."""
    return "table" if source.startswith("table-") else source


def source_name(source: str) -> str:
    """A source in plain words."""
    return METERS.get(source) or f"{METERS['table']} ({source})"


def wrong_meter(found: str, expected: str) -> WrongMeter:
    return WrongMeter(
        f"These flows come from {METERS[found]}, but the model was trained on "
        f"{METERS[expected]}. The two measure different things. Train on this meter's flows: "
        "flowsieve train FLOWS --out MODEL"
    )

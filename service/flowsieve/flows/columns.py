"""What each known column means, and how the meters and published datasets spell it."""

import csv
import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from importlib.resources import files


@dataclass(frozen=True)
class Column:
    name: str
    role: str
    unit: str
    title: str
    spellings: str


_TABLE = files(__package__).joinpath("columns.csv").read_text(encoding="utf-8")
COLUMNS = {row["name"]: Column(**row) for row in csv.DictReader(_TABLE.splitlines())}


def _with_role(role: str) -> tuple[str, ...]:
    return tuple(name for name, column in COLUMNS.items() if column.role == role)


#: The 76 measurements that every CICFlowMeter writes.
FEATURES = _with_role("feature")
#: Measurements that only the Engelen fork adds.
EXTRAS = _with_role("extra")
#: Who and when. They are carried beside the features, for incidents and output files.
IDENTITY = _with_role("identity")

#: An absent TCP window is -1 in some meters and 0 in others.
WINDOWS = ("init_fwd_win_byts", "init_bwd_win_byts")
#: Undefined for a flow of no duration: Infinity or NaN, which dataframes then save as blanks.
RATES = ("flow_byts_s", "flow_pkts_s", "fwd_pkts_s", "bwd_pkts_s")
#: Undefined for a flow of one packet.
GAPS = ("flow_iat_mean", "flow_iat_std", "flow_iat_max", "flow_iat_min")

#: Columns that name the attack where the label column only says 0 or 1.
FAMILY_COLUMNS = ("attackcat", "attacktype", "attackclass", "detailedlabel", "attack", "type")

# What other tables call the identifying columns. These count only where no spelling in the table
# of columns is present, since some are measurements elsewhere.
_USUAL_NAMES = {
    "src_ip": "sourceaddress sourceipv4address sourceipv6address ipv6srcaddr srcipaddr src4addr "
    "srcaddress clientip ipsrc sip src sa source",
    "dst_ip": "destinationaddress destinationipv4address destinationipv6address ipv6dstaddr "
    "dstipaddr dst4addr dstaddress serverip ipdst dip dst dest da destination",
    "src_port": "sourcetransportport clientport portsrc srcpt spt sp",
    "dst_port": "destinationtransportport serverport portdst dstpt dpt dp",
    "protocol": "proto protocolidentifier ipproto ipprotocol networktransport pr",
    "timestamp": "flowstartmilliseconds flowstartmicroseconds flowstartseconds flowstart "
    "flowstarttime timeflowstartns timeflowstart timestart timestampstart datefirstseen firstseen "
    "eventstart start first",
}
_VAGUE_NAMES = {"source", "destination", "sa", "da", "sp", "dp", "pr", "start", "first"}

_LOGGED_WORDS = {flag: f"{flag.upper()} flag" for flag in ("syn", "ack", "fin", "rst")}
_LOGGED_WORDS |= {"tos": "type of service", "conn": "connection", "app": "application"}
_LOGGED_WORDS |= {"proto": "protocol", "icmp": "ICMP"}
_LOGGED_UNITS = {"duration": "s", "bytes": "bytes", "size": "bytes", "packets": "packets"}

_NSL_KDD = """
    duration protocol_type service flag src_bytes dst_bytes land wrong_fragment urgent hot
    num_failed_logins logged_in num_compromised root_shell su_attempted num_root
    num_file_creations num_shells num_access_files num_outbound_cmds is_host_login is_guest_login
    count srv_count serror_rate srv_serror_rate rerror_rate srv_rerror_rate same_srv_rate
    diff_srv_rate srv_diff_host_rate dst_host_count dst_host_srv_count dst_host_same_srv_rate
    dst_host_diff_srv_rate dst_host_same_src_port_rate dst_host_srv_diff_host_rate
    dst_host_serror_rate dst_host_srv_serror_rate dst_host_rerror_rate dst_host_srv_rerror_rate
    label difficulty
"""
#: NSL-KDD is published without a header line.
NSL_KDD = tuple(_NSL_KDD.split())


@lru_cache(maxsize=4096)
def fold(name: str) -> str:
    return re.sub(r"[\W_]+", "", name.casefold().replace("%", "percent"))


_SPELLINGS = {
    fold(spelling): column.name
    for column in COLUMNS.values()
    for spelling in (column.name, *column.spellings.split("|"))
    if spelling
}


@lru_cache(maxsize=4096)
def canonical(name: str) -> str:
    """The one name for a column, whatever its spelling, case, padding or punctuation."""
    folded = fold(name)
    return _SPELLINGS.get(folded, folded)


def identity_places(header: Sequence[str]) -> dict[str, int]:
    """Where each identifying column is."""
    first = {canonical(name): place for place, name in reversed(list(enumerate(header)))}
    names = {field: (field, *_USUAL_NAMES.get(field, "").split()) for field in IDENTITY}
    found = {field: next((one for one in names[field] if one in first), None) for field in names}
    # Alone, a column such as "source" or "first" may mean anything.
    if found["src_ip"] is None or found["dst_ip"] is None:
        found = {field: name for field, name in found.items() if name not in _VAGUE_NAMES}
    return {field: first[name] for field, name in found.items() if name is not None}


def describe_logged(feature: str) -> tuple[str, str]:
    """The plain name and unit of a measurement of Zeek's, or of another log's."""
    ends = {"src": "Client", "dst": "Server"}
    words = [ends.get(word) or _LOGGED_WORDS.get(word, word) for word in feature.split("_")]
    title = " ".join(words)
    return title[0].upper() + title[1:], _LOGGED_UNITS.get(feature.rpartition("_")[2], "")

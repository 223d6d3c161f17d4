"""Join one-way records into flows, and tell each flow's client from its server."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np
import polars as pl
from numpy.typing import NDArray

from flowsieve.flows import Flows, Schema
from flowsieve.flows.addresses import parse_address
from flowsieve.flows.batch import SKIPPED, Cells, as_series
from flowsieve.flows.protocols import TCP
from flowsieve.sources.formats.records import Mask, Numbers
from flowsieve.sources.log import Pairing

Rows = NDArray[np.intp]
#: A client and a server.
Hosts = tuple[str, str]
_WELL_KNOWN, _EPHEMERAL = 1_024, 32_768
# Two hosts may each use a few of the other's services, which says nothing of the next one.
_PORTS_AHEAD = 5


def paired(flows: Flows, schema: Schema, pairing: Pairing) -> Flows:
    """A record whose other direction is not in the batch becomes a flow by itself."""
    return _joined(flows, schema, pairing, _partners(flows, schema, pairing), set())


def paired_across(batches: Iterable[Flows], schema: Schema, pairing: Pairing) -> Iterator[Flows]:
    """A file's batches. A record that has no partner waits for the next one."""
    held: list[Flows] = []
    callers: set[Hosts] = set()
    for batch in batches:
        flows = Flows.concat([*held, replace(batch, records=None)])
        partners = _partners(flows, schema, pairing)
        waits = _one_way(flows, schema) & (partners < 0)
        waits[: len(flows) - len(batch)] = False
        held = [flows.take(np.flatnonzero(waits))] if waits.any() else []
        if not waits.all() or not len(flows):
            yield replace(_joined(flows, schema, pairing, partners, callers, waits), records=None)
    for flows in held:
        yield replace(paired(flows, schema, pairing), records=None)


def _one_way(flows: Flows, schema: Schema) -> Mask:
    one_way: Mask = np.isnan(flows.values[:, schema.features.index("dst_packets")])
    one_way[list(flows.errors)] = False
    return one_way


def _numbers(flows: Flows, name: str) -> Numbers:
    cells = flows.identity[name]
    return cells.to_numpy() if isinstance(cells, pl.Series) else np.asarray(cells, np.float64)


def _partners(flows: Flows, schema: Schema, pairing: Pairing) -> Rows:
    """Each record's other direction, or -1."""
    partners = np.full(len(flows), -1)
    rows = np.flatnonzero(_one_way(flows, schema))
    if len(rows) < 2:
        return partners
    hosts = pl.concat([flows.text(name).gather(rows) for name in ("src_ip", "dst_ip")])
    ports = np.concatenate([_numbers(flows, name)[rows] for name in ("src_port", "dst_port")])
    src, dst = np.split(hosts.rank("dense").to_numpy() * 65_536.0 + ports, 2)
    start = np.nan_to_num(_numbers(flows, "timestamp")[rows])
    key = ["low", "high", "protocol"]
    records = pl.DataFrame(
        {
            "row": rows,
            "low": np.minimum(src, dst),
            "high": np.maximum(src, dst),
            "protocol": _numbers(flows, "protocol")[rows],
            "forward": src < dst,
            "start": start,
            "end": start + flows.values[rows, schema.features.index("duration")],
        }
    ).sort(*key, "start", "row")
    # The same addresses and ports may be used again later, so only records that overlap pair up.
    other_key = pl.any_horizontal(pl.col(name).ne_missing(pl.col(name).shift()) for name in key)
    group = records.select(other_key.cum_sum()).to_series().to_numpy()
    start, end = records["start"].to_numpy(), records["end"].to_numpy()
    # Setting the groups apart in time lets one running maximum serve them all.
    apart = group * (np.ptp([start, end]) + 2 * pairing.gap)
    reach = np.maximum.accumulate(end + apart)
    burst = np.cumsum(np.append(True, (start + apart)[1:] > reach[:-1] + pairing.gap))
    forward, row = records["forward"].to_numpy(), records["row"].to_numpy()
    (ones, one_turns), (others, other_turns) = (
        (row[side], _turns(burst[side], len(rows))) for side in (forward, ~forward)
    )
    _, one, other = np.intersect1d(one_turns, other_turns, assume_unique=True, return_indices=True)
    partners[ones[one]], partners[others[other]] = others[other], ones[one]
    return partners


def _turns(bursts: Rows, most: int) -> Rows:
    """Numbers that are equal for the nth record of a burst in each direction."""
    return bursts * most + np.arange(len(bursts)) - bursts.searchsorted(bursts)


def _joined(
    flows: Flows,
    schema: Schema,
    pairing: Pairing,
    partners: Rows,
    callers: set[Hosts],
    waits: Mask | None = None,
) -> Flows:
    one_way = _one_way(flows, schema)
    if not one_way.any():
        return flows
    first = (partners < 0) | (partners > np.arange(len(flows)))
    rows = np.flatnonzero(first if waits is None else first & ~waits)
    others, one_way = partners[rows], one_way[rows]
    joined, lone = flows.take(rows), others < 0
    own, other = joined.values, np.where(lone[:, None], 0, flows.values[others])
    starts = _numbers(flows, "timestamp")
    start, other_start = starts[rows], starts[np.where(lone, rows, others)]
    sides = one_way * _sides(joined, other, lone, other_start - start, schema, pairing)
    turned = _is_reply(joined, sides, lone, callers)

    values, at = own.copy(), schema.features.index
    for name in schema.numeric:
        if name.startswith("src_"):
            src, dst = at(name), at(f"dst_{name[4:]}")
            values[:, src] = np.where(turned, other[:, src], own[:, src])
            replied = np.where(turned, own[:, src], other[:, src])
            values[:, dst] = np.where(one_way, replied, own[:, dst])
        elif name == "duration":
            later = np.nan_to_num(other_start - start)
            last = np.maximum(own[:, at(name)], later + other[:, at(name)])
            values[:, at(name)] = last - np.minimum(later, 0)
        elif not name.startswith("dst_"):
            values[:, at(name)] = np.maximum(own[:, at(name)], other[:, at(name)])
    identity = joined.identity | {"timestamp": np.fmin(start, other_start)}
    if turned.any():
        for src_name, dst_name in (("src_ip", "dst_ip"), ("src_port", "dst_port")):
            src_cells, dst_cells = identity[src_name], identity[dst_name]
            identity[src_name] = _where(turned, dst_cells, src_cells)
            identity[dst_name] = _where(turned, src_cells, dst_cells)
    labels = joined.labels
    if flows.labels is not None and labels is not None:  # The client's record has the last word.
        labels = flows.labels.gather(np.where(turned & ~lone, others, rows))

    places = np.full(len(flows) + 1, SKIPPED)
    places[others], places[rows], places[-1] = np.arange(len(rows)), np.arange(len(rows)), SKIPPED
    errors = {int(places[row]): reason for row, reason in flows.errors.items()}
    records = places[:-1] if flows.records is None else places[flows.records]
    return Flows(values, errors, identity, labels, records)


def _sides(
    flows: Flows, other: Numbers, lone: Mask, later: Numbers, schema: Schema, pairing: Pairing
) -> Numbers:
    """1 for a server's record, -1 for a client's, or 0. The first clue that says any decides."""
    both, at = np.stack([flows.values, other]), schema.features.index
    syn, ack, rst = (both[..., at(f"src_{flag}")] > 0 for flag in ("syn", "ack", "rst"))
    opens = syn & ~ack
    if "rejected" in schema.features:  # A stateful firewall lets replies through.
        opens |= both[..., at("rejected")] > 0
    src, dst = _numbers(flows, "src_port"), _numbers(flows, "dst_port")
    tcp = _numbers(flows, "protocol") == TCP
    # In the middle of a TCP connection, either end may happen to speak first.
    timed = (pairing.client == "starts first") & np.where(tcp, syn[0] & syn[1], True)
    by_ports = [(src < edge) * 1 - (dst < edge) for edge in (_WELL_KNOWN, _EPHEMERAL)]
    clues = [
        -1 * (~lone & (pairing.client == "is listed first")),
        opens[1] * 1 - opens[0],
        -np.sign(np.nan_to_num(later)) * (timed & tcp),
        by_ports[0],
        -np.sign(np.nan_to_num(later)) * timed,
        # Scanners and peers send UDP from any port, so a lone datagram shows too little.
        by_ports[1] * (tcp | ~lone),
        lone & ack[0] & (syn[0] | rst[0]) & (flows.values[:, at("src_packets")] < 2),
    ]
    return np.select([clue != 0 for clue in clues], clues, 0)


def _is_reply(flows: Flows, sides: Numbers, lone: Mask, callers: set[Hosts]) -> Mask:
    """Where no clue decides, a pair goes the way of its hosts' others, or else by its ports."""
    src, dst = _numbers(flows, "src_port"), _numbers(flows, "dst_port")
    if np.count_nonzero(sides) >= _PORTS_AHEAD:
        _note_callers(flows, sides, callers)
    undecided = (sides == 0) & ~lone
    turned: Mask = (sides > 0) | (undecided & (dst > src))
    if callers and (rows := np.flatnonzero(undecided)).size:
        senders, receivers = (flows.text(name).gather(rows) for name in ("src_ip", "dst_ip"))
        turned[rows] = [
            (receiver, sender) in callers or (by_port and (sender, receiver) not in callers)
            for sender, receiver, by_port in zip(senders, receivers, turned[rows], strict=True)
        ]
    tcp = _numbers(flows, "protocol") == TCP
    if (doubtful := np.flatnonzero(turned & lone & ~tcp)).size:
        hosts = flows.take(doubtful).identity["dst_ip"]
        turned[doubtful] = [not _is_group(str(host).strip()) for host in hosts]
    return turned


def _note_callers(flows: Flows, sides: Numbers, callers: set[Hosts]) -> None:
    """Adds each host that clearly used more of another's ports than that one did of its."""
    ends = pl.DataFrame(
        {"src": flows.text("src_ip"), "dst": flows.text("dst_ip")}
        | {name: _numbers(flows, name) for name in ("src_port", "dst_port")}
    )
    asked = ends.filter(sides < 0).select(client="src", server="dst", port="dst_port")
    answered = ends.filter(sides > 0).select(client="dst", server="src", port="src_port")
    used = pl.concat([asked, answered]).unique().group_by("client", "server").len()
    ports = {(client, server): count for client, server, count in used.iter_rows()}
    for (client, server), count in ports.items():
        if count >= _PORTS_AHEAD + ports.get((server, client), 0):
            callers.add((client, server))
            callers.discard((server, client))


def _is_group(address: str) -> bool:
    """Nothing is sent from a multicast or broadcast address, so it cannot be a client."""
    parsed = parse_address(address)
    return address.endswith(".255") or (parsed is not None and parsed.is_multicast)


def _where(chosen: Mask, one: Cells, other: Cells) -> Cells:
    if isinstance(one, np.ndarray):
        return np.where(chosen, one, other)
    if isinstance(one, list) and isinstance(other, list):
        return [a if first else b for first, a, b in zip(chosen, one, other, strict=True)]
    return as_series(one).zip_with(pl.Series(chosen), as_series(other))

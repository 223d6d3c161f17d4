"""Real meters' logs, against counts taken from them by other means."""

import gzip
import json
import subprocess
from datetime import datetime

import polars as pl
import pytest

import flowsieve
from flowsieve.flows.addresses import parse_address
from flowsieve.flows.table import START
from tests.support import program, shared


def lines(path):
    return (gzip.open if path.suffix == ".gz" else open)(path, "rt").read().splitlines()


def zeek_records(path):
    names = None
    for line in lines(path):
        if line.startswith("#fields"):
            names = line.split("\t")[1:]
        elif line.startswith("{"):
            record = {k.replace("id_", "id."): v for k, v in json.loads(line).items()}
            yield from [record] * ("conn_state" in record)
        elif not line.startswith("#"):
            yield dict(zip(names, line.split("\t"), strict=True))


def seconds(stamp):
    return datetime.fromisoformat(stamp).timestamp() if "T" in str(stamp) else float(stamp)


def test_every_zeek_log():
    folders = (shared("logs", "zeek"), shared("logs", "days"))
    paths = [path for folder in folders for path in folder.iterdir() if path.suffix != ".csv"]
    assert len(paths) >= 17
    for path in paths:
        records = [r for one in sorted(path.rglob("*.gz")) or [path] for r in zeek_records(one)]
        flows = flowsieve.read(path)
        assert set(flows["source"]) == {"zeek"}
        assert flows.select("src_ip", "dst_ip", "dst_port", "dst_packets").rows() == [
            (r["id.orig_h"], r["id.resp_h"], int(r["id.resp_p"]), int(r["resp_pkts"]))
            for r in records
        ], path.name
        times = pl.Series([seconds(record["ts"]) for record in records])
        assert (flows.select(START).to_series() - times).abs().max() < 2e-6, path.name


def test_suricatas_flows_among_its_other_events():
    path = shared("logs", "suricata", "eve.json.gz")
    events = [json.loads(line) for line in lines(path)]
    events = [one for one in events if one["event_type"] == "flow"]
    assert len(events) == 3_512
    assert flowsieve.read(path).select("src_ip", "start", "dst_bytes").rows() == [
        (
            str(parse_address(one["src_ip"])),
            datetime.fromisoformat(one["flow"]["start"]),
            one["flow"]["bytes_toclient"],
        )
        for one in events
    ]


@pytest.mark.parametrize("name", ["comma.binetflow.gz", "tabs.binetflow.gz"])
def test_argus(name):
    rows = [line.replace("\t", ",").split(",") for line in lines(shared("logs", "argus", name))[1:]]
    rows = [row for row in rows if row[2] not in ("man", "arp", "llc")]
    flows = flowsieve.read(shared("logs", "argus", name))
    start = pl.col("start").dt.strftime("%Y/%m/%d %H:%M:%S%.6f")
    assert flows.select(start, "src_ip", "dst_ip", "src_bytes").rows() == [
        (row[0], row[3], row[6], int(row[13])) for row in rows
    ]
    assert flows.select("protocol", "dst_port").null_count().row(0) == (0, 0)


def test_vpc_loses_no_packet_and_finds_the_clients():
    path = shared("logs", "aws", "vpc-v2.log")
    rows = [line.split() for line in lines(path)[1:]]
    flows = flowsieve.read(path)
    assert (flows["src_packets"] + flows["dst_packets"]).sum() == sum(int(row[8]) for row in rows)
    assert flows.select(START.min()).item() == min(int(row[10]) for row in rows)
    # The instance is a client of everything, and all that came uninvited was rejected.
    inbound = flows.filter(pl.col("src_ip") != "172.31.17.14")
    assert inbound.height == sum(row[12] == "REJECT" for row in rows)
    assert flows.height == inbound.height + (len(rows) - inbound.height) // 2


def test_nfcapds_files_lose_no_packet_and_agree_with_nfdumps_own_forms():
    folder = shared("logs", "nfdump")
    for path in (folder / "rotated", folder / "nfcapd.sample"):
        command = [program("nfdump"), "-R" if path.is_dir() else "-r", path, "-I"]
        said = subprocess.run(command, capture_output=True, text=True).stdout.splitlines()
        totals, flows = dict(line.split(": ") for line in said), flowsieve.read(path)
        assert (flows["src_packets"] + flows["dst_packets"]).sum() == int(totals["Packets"])
        assert int(flows.select(START.min()).item()) == int(totals["First"])
        assert flows.height < 0.7 * int(totals["Flows"])
    names = ("src_ip", "dst_ip", "src_port", "dst_port", "src_bytes", "dst_bytes", "answered")
    for form in ("sample.csv.gz", "sample.json.gz"):
        assert flowsieve.read(folder / form)[names].sort(names).equals(flows[names].sort(names))


def conversations(name):
    flows = flowsieve.read(shared("logs", "one-capture", name))
    totals = flows.group_by("src_ip", "src_port", "dst_ip", "dst_port", "protocol").agg(
        pl.col("src_packets", "dst_packets").sum(), START.min()
    )
    return {row[:5]: row[5:] for row in totals.rows()}


def either_way(found):
    return {
        (frozenset([key[:2], key[2:4]]), key[4]): sorted(value[:2]) for key, value in found.items()
    }


def test_the_meters_of_one_capture_agree():
    program("nfdump")
    argus = conversations("argus.binetflow")
    assert len(argus) == 129
    # NetFlow 5 has no IPv6. NetFlow 9 gives times from the exporter's uptime, in whole seconds.
    ipv4 = {key: value for key, value in argus.items() if ":" not in key[0]}
    for name, expected in {
        **dict.fromkeys(("nfdump.csv", "nfdump.json", "softflowd-v9.nfcapd"), argus),
        **{"softflowd-v10.nfcapd": argus, "softflowd-v5.nfcapd": ipv4},
    }.items():
        found = conversations(name)
        assert found.keys() == expected.keys(), name
        for key, value in found.items():
            assert value == pytest.approx(expected[key], abs=0.999), (name, key)
    suricata = conversations("suricata-flow.json")
    assert conversations("suricata-netflow.json") == suricata
    # Suricata takes whoever speaks first for the client of a connection that was already open.
    assert either_way(suricata) == either_way(argus)
    assert all(key[4] == 6 and key[1] in (80, 443) for key in suricata.keys() - argus.keys())

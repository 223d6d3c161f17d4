"""Zeek, Suricata, NetFlow, AWS and Argus give the connections that they were written from."""

import csv
import gzip
import io
import json

import numpy as np
import polars as pl
import pytest

import flowsieve
from flowsieve.agent.batches import Lines
from flowsieve.agent.replay import file_batches
from flowsieve.errors import FlowsieveError, MissingProgram, UnreadableFlows, WrongColumns
from flowsieve.flows import Flows, Schema
from flowsieve.flows.table import START
from flowsieve.inputs import batches
from flowsieve.lifecycle.training_set import load_training_set
from flowsieve.sources.decoder import Decoder
from flowsieve.sources.formats import files, records
from flowsieve.sources.formats.files import read_flows
from flowsieve.sources.formats.objects import ObjectReader
from flowsieve.sources.logs import LOGS
from flowsieve.sources.registry import flow_table
from tests.sources import logs
from tests.sources.logs import CONNECTIONS, FORMS, Connection
from tests.support import ROOT

SHOWN = ("src_ip", "src_port", "dst_ip", "dst_port", "protocol", "duration")
SHOWN += ("src_packets", "src_bytes", "dst_packets", "dst_bytes", "answered", "midstream")


def expected(connections=CONNECTIONS):
    return [
        (*one[:5], one.protocol, *one.counts, one.kind in ("whole", "udp"), False)
        for one in connections
    ]


def found(decoded):
    tables = [flow_table(one._replace(flows=one.flows.accepted())) for one in decoded]
    return pl.concat(tables).sort("start").select(START, *SHOWN).rows()


@pytest.fixture
def saved(tmp_path):
    def saved(content, name="flows"):
        (path := tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return saved


@pytest.mark.parametrize("few_rows", [0, 100], ids=["columns", "lists"])
@pytest.mark.parametrize("form", FORMS)
def test_a_file_and_a_request_give_the_connections(form, few_rows, saved, caplog, monkeypatch):
    monkeypatch.setattr(records, "_FEW_ROWS", few_rows)
    source, kind, write, skipped = FORMS[form]
    text = write(CONNECTIONS).encode()
    posted = Decoder().decode(text, kind, "sensor")
    assert (posted.source, posted.flows.errors, posted.flows.skipped) == (source, {}, skipped)
    assert found([posted]) == expected()
    for content in (gzip.compress(text), b"\xef\xbb\xbf" + text.replace(b"\n", b"\r\n")):
        assert found(Decoder().decode_file(saved(content))) == expected()
    assert caplog.text.count(f"skipped {skipped} records") == (2 if skipped else 0)


@pytest.mark.parametrize("form", FORMS)
def test_flows_read_back_from_every_form_that_flowsieve_keeps(form, saved):
    source, kind, write, _ = FORMS[form]
    path, models = saved(write(CONNECTIONS)), {name: log.fixed for name, log in LOGS.items()}
    first = Decoder(models).decode(path.read_bytes(), kind)
    objects = json.dumps(first.flows.objects(first.schema)).encode()
    sent = [Decoder().decode(one.body, one.kind) for one in file_batches(path, rows=2)]
    for decoded in (
        [Decoder().decode(objects, "json")],
        [Decoder(models).decode(objects, "json")],
        list(batches(flowsieve.read(path), Decoder())),
        sent,
    ):
        assert {one.source for one in decoded} == {source}
        assert found(decoded) == expected()
    np.testing.assert_array_equal(
        ObjectReader(first.schema).read_json(objects).values, first.flows.values
    )


def test_a_sensor_may_change_from_one_log_to_another():
    decoder = Decoder({"zeek": LOGS["zeek"].fixed})
    for source, kind, write, _ in FORMS.values():
        assert decoder.decode(write(CONNECTIONS).encode(), kind, "sensor").source == source


@pytest.mark.parametrize("form", ["zeek", "vpc", "argus", "nfdump csv"])
@pytest.mark.parametrize("separator", ",;")
def test_a_log_that_a_spreadsheet_saved_again(form, separator, saved):
    text = FORMS[form][2](CONNECTIONS)
    rows = [line.split({"zeek": "\t", "vpc": " "}.get(form, ",")) for line in text.splitlines()]
    width, out = max(map(len, rows)), io.StringIO()
    marks = str.maketrans(",.", ".,") if separator == ";" else {}
    for row in rows:
        row = [f"{int(c):,}".translate(marks) if c in ("1234", "56789") else c for c in row]
        row = [c.translate(marks) if c.endswith((".0", ".000", ".000000")) else c for c in row]
        csv.writer(out, delimiter=separator).writerow(row + [""] * (width - len(row)))
    assert found(Decoder().decode_file(saved(out.getvalue()))) == expected()


@pytest.mark.parametrize("form", ["nfdump csv", "nfdump json", "eve netflow", "vpc"])
def test_directions_meet_across_the_pieces_of_a_file(form, saved, monkeypatch):
    monkeypatch.setattr(files, "_BLOCK_CHARS", 700)
    many = [one._replace(start=one.start + 2_000 * n) for n in range(9) for one in CONNECTIONS]
    decoded = list(Decoder().decode_file(saved(FORMS[form][2](many))))
    assert len(decoded) > 5
    assert found(decoded) == expected(many)


@pytest.mark.parametrize(
    ("records", "client"),
    [
        ("0,TCP,a,50000,b,40000,...A..S.", "b"),
        ("0,TCP,a,8080,b,40000,...AP...", "b"),
        ("0,UDP,a,53,b,40000,........", "b"),
        ("0,UDP,a,5060,b,40000,........", "a"),
        ("0,UDP,a,137,239.255.255.250,1900,........", "a"),
        ("2,TCP,a,50000,b,20,...AP.SF 1,TCP,b,20,a,50000,...AP.SF", "b"),
        ("1,TCP,a,443,b,50000,...AP... 2,TCP,b,50000,a,443,...A....", "b"),
        ("2,ICMP,a,0,b,0.0,........ 1,ICMP,b,0,a,8.0,........", "b"),
    ],
)
def test_the_client_is_told_from_the_server(records, client):
    rows = "".join(f"{logs.START}.{record},0,1,60\n" for record in records.split())
    decoded = Decoder().decode(f"ts,pr,sa,sp,da,dp,flg,td,ipkt,ibyt\n{rows}".encode(), "csv")
    assert flow_table(decoded)["src_ip"].to_list() == [client]


def test_each_record_knows_its_flow_and_a_bad_one_is_rejected_alone():
    events = [logs.ALERT, *(e for c in CONNECTIONS[:2] for e in logs.eve_events(c, ["netflow"]))]
    events[3]["netflow"]["bytes"] = "many"
    body = logs.lines(events) + '{"cut": \n'
    flows = Decoder().decode(body.encode(), "ndjson").flows
    assert flows.records.tolist() == [-1, 0, 0, 1, 2, 3]
    assert list(flows.errors) == [1, 3]
    assert "not a number: 'many'" in flows.errors[1]


def test_vpc_logs_as_parquet_and_as_cloudwatch_lines(saved):
    table = pl.read_csv(logs.vpc(CONNECTIONS).encode(), separator=" ", null_values="-")
    table.rename(lambda name: name.replace("-", "_")).write_parquet(packed := io.BytesIO())
    assert found(Decoder().decode_file(saved(packed.getvalue()))) == expected()
    line = (
        f"2 123 eni-0a 192.0.2.1 10.0.0.2 80 40000 6 1 44 {logs.START} {logs.START + 9} REJECT OK"
    )
    assert found([Decoder().decode(line.encode(), "csv")])[0][1:5] == (
        *("192.0.2.1", 80, "10.0.0.2", 40_000),
    )
    with pytest.raises(WrongColumns, match="lacks bytes"):
        Decoder().decode(table.drop("bytes").write_csv().encode(), "csv")


def test_zeeks_labelled_form_and_its_wild_payload_counts(saved):
    header = logs.ZEEK_HEADER.replace("resp_ip_bytes\n", "resp_ip_bytes   label   detailed-label\n")
    first, second = logs.zeek_lines(CONNECTIONS[:2]).splitlines()
    first = first.replace("\t874\t", "\t4000000000\t")
    path = saved(f"{header}{first}   Malicious   C&C\n{second}   Benign   -\n")
    data = load_training_set([path])
    assert (data.attack_names, len(data.benign)) == (["C C"], 1)
    assert data.schema.named(data.attacks.values[0])["src_payload_bytes"] == 1_234


@pytest.mark.parametrize("form", FORMS)
def test_a_model_gets_the_documented_measurements_and_no_address(form, saved):
    schema = load_training_set([saved(FORMS[form][2](CONNECTIONS))]).schema
    assert schema == LOGS[FORMS[form][0]].fixed
    documented = (ROOT / "docs/flows.md").read_text()
    assert [name for name in schema.features if f"`{name}`" not in documented] == []


def test_a_released_model_of_a_logs_own_columns_still_reads_them():
    model = Schema("table", ("Dur", "SrcBytes", "TotBytes"))
    decoded = Decoder({model.source: model}).decode(logs.argus(CONNECTIONS).encode(), "csv")
    assert decoded.source == model.source
    assert decoded.flows.values[1].tolist() == [2, 1_234, 58_023]


def test_another_sources_model_names_both(saved, demo_model):
    for text in (logs.zeek(CONNECTIONS), logs.zeek_json(CONNECTIONS)):
        with pytest.raises(WrongColumns, match=r"from Zeek.*Python cicflowmeter"):
            list(read_flows(saved(text), demo_model.schema))
        with pytest.raises(WrongColumns, match=r"from Zeek.*Argus"):
            list(read_flows(saved(text), LOGS["argus"].fixed))


DNS_LOG = "#fields\tts\tuid\tid.orig_h\tid.orig_p\tid.resp_h\tid.resp_p\trtt\n"
DNS_LOG += f"{logs.START}\tC1\t10.0.0.1\t5\t10.0.0.2\t53\t0.1\n"


@pytest.mark.parametrize(
    ("text", "advice"), [(DNS_LOG, "give conn.log"), (logs.eve([]), "suricata.yaml")]
)
def test_a_log_with_no_flows_says_what_to_give(text, advice, saved):
    with pytest.raises(UnreadableFlows, match=advice):
        list(Decoder().decode_file(saved(text)))


def test_zeekctls_folders_give_each_connection_once(saved, tmp_path, caplog):
    hour = "logs/2025-03-05/{}.13:00:00-14:00:00.log.gz"
    saved(gzip.compress(logs.zeek(CONNECTIONS[:4]).encode()), hour.format("conn"))
    saved(gzip.compress(logs.zeek(CONNECTIONS[:1]).encode()), hour.format("conn_long"))
    saved(gzip.compress(DNS_LOG.encode()), hour.format("dns"))
    saved(logs.zeek(CONNECTIONS[4:]), "spool/conn.log")
    saved(DNS_LOG, "spool/dns.log")
    saved("#fields\tts\tmem\tpackets\n1\t2\t3\n", "spool/stats.log")
    (tmp_path / "logs/current").symlink_to(tmp_path / "spool")
    assert found(batches(tmp_path / "logs", Decoder())) == expected()
    assert "skipped 2 of Zeek's logs" in caplog.text and "stats.log" in caplog.text


def test_a_missing_nfdump_is_named_even_for_a_folder(saved, tmp_path, monkeypatch):
    saved(b"\x0c\xa5\x02\x00" + bytes(99), "nfcapd.202503051340")
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(MissingProgram, match="apt install nfdump"):
        flowsieve.read(tmp_path)


@pytest.mark.parametrize("size", [23, 10**6])
def test_zeek_text_cut_anywhere_with_a_new_header_in_the_middle(size):
    wider = logs.zeek(CONNECTIONS[3:]).replace("#fields\t", "#fields\t_node\t")
    wider = "".join(l if l[0] == "#" else f"w1\t{l}" for l in wider.splitlines(True))  # noqa: E741
    text, lines = (logs.zeek(CONNECTIONS[:3]) + wider).encode(), Lines()
    cut = [one for at in range(0, len(text), size) for one in lines.feed(text[at : at + size])]
    assert found([Decoder().decode(one.body, one.kind) for one in cut]) == expected()
    assert [place for one in cut for place in one.places] == [9, 10, 11, 21, 22, 23]


@pytest.mark.parametrize("form", FORMS)
def test_damage_gives_flows_or_a_message_and_never_a_crash(form):
    _, kind, write, _ = FORMS[form]
    text, random = write(CONNECTIONS).encode(), np.random.default_rng(0)
    odd = [
        b"",
        b"-",
        b'"',
        b"-5",
        b"1e99",
        b"[1]",
        b"{}",
        b"null",
        b"nan",
        b"\xff",
        b"\n",
        b"9" * 30,
    ]
    for _ in range(60):
        at, length = random.integers(len(text)), random.integers(12)
        body = text[:at] + odd[random.integers(len(odd))] + text[at + length :]
        try:
            decoded = Decoder().decode(body, kind)
        except FlowsieveError as error:
            assert len(str(error)) > 20
        else:
            assert flow_table(decoded).height == len(decoded.flows)
            assert np.isnan(decoded.flows.values[list(decoded.flows.errors)]).all()


def test_one_json_record_needs_no_dataframe(monkeypatch):
    decoder, one = Decoder(), [Connection(logs.START, "10.0.0.1", 5, "10.0.0.2", 80)]
    bodies = {"zeek": logs.zeek_json(one), "eve": logs.lines(logs.eve_events(one[0]))}
    first = [decoder.decode(body.encode(), "json", name) for name, body in bodies.items()]
    for kind in (pl.Series, pl.DataFrame):
        monkeypatch.delattr(kind, "__init__")
    again = [decoder.decode(body.encode(), "json", name) for name, body in bodies.items()]
    monkeypatch.undo()
    assert found(again) == found(first) == expected(one) * 2
    assert len(Flows.concat([again[0].flows] * 3).endpoints().drop_nulls()) == 3


def test_long_runs_of_json_lines_read_as_short_ones_do(monkeypatch):
    many = [one._replace(start=one.start + 2_000 * n) for n in range(50) for one in CONNECTIONS]
    plain, decoder = logs.zeek_json(many), Decoder()
    odd = {
        "a new spelling": plain.replace('"orig_ip_bytes": 999', '"orig.ip.bytes": 999'),
        "a number as text": plain.replace('"resp_pkts": 40', '"resp_pkts": "40"'),
    }
    for text in (plain, *odd.values(), plain):
        assert found([decoder.decode(text.encode(), "ndjson", "sensor")]) == expected(many)
    cut = decoder.decode(plain.encode()[:-9], "ndjson", "sensor")
    assert list(cut.flows.errors) == [len(many) - 1]
    decoder = Decoder()
    decoder.decode(plain.encode(), "ndjson", "sensor")
    monkeypatch.delattr(ObjectReader, "_read_log")
    assert found([decoder.decode(plain.encode(), "ndjson", "sensor")]) == expected(many)


def test_logs_with_few_fields_never_pass_for_unanswered():
    rows = "".join(f"{logs.START},a,b,tcp,{state}\n" for state in ("SF", "REJ", "S0"))
    decoded = Decoder().decode(f"ts,id.orig_h,id.resp_h,proto,conn_state\n{rows}".encode(), "csv")
    assert flow_table(decoded)["answered"].to_list() == [True, False, False]
    with pytest.raises(WrongColumns, match="ra -u"):
        Decoder().decode(b"StartTime,SrcAddr,DstAddr,TotPkts,TotBytes\n02:19:33,a,b,2,9\n", "csv")


@pytest.mark.parametrize(
    ("text", "error", "echo"),
    [
        ("ts,id.orig_h,id.orig_p,id.resp_h,proto,conn_state\n5,a,{},b,icmp,OTH\n", 3, 8),
        ("sa,da,dp,pr,ipkt,ibyt\na,b,{},ICMP,1,56\n", 769, 2_048),
        ("sa,da,dp,pr,ipkt,ibyt\na,b,{},1,1,56\n", "11.0", "8.0"),
        ("Proto,SrcAddr,Sport,DstAddr,TotPkts,SrcBytes\nicmp,a,{},b,1,56\n", "0x0103", "0x0008"),
    ],
)
def test_an_icmp_error_is_no_attempt_to_connect(text, error, echo):
    tables = (flow_table(Decoder().decode(text.format(n).encode(), "csv")) for n in (error, echo))
    assert [table["midstream"].item() for table in tables] == [True, False]


def test_records_far_apart_in_time_are_not_paired():
    probe, later = (logs.Connection(logs.START + n, "a", 50_000, "b", 80) for n in (0, 900))
    both = [probe._replace(kind="silent"), later]
    assert found([Decoder().decode(logs.nfdump_csv(both).encode(), "csv")]) == expected(both)


def default_vpc(connections):
    return "".join(
        f"2 123 eni-0a {src} {dst} {src_port} {dst_port} 6 {packets} {size} {one.start:.0f} "
        f"{one.start:.0f} ACCEPT OK\n"
        for one in connections
        for src, src_port, dst, dst_port, packets, size, _ in one.halves()
    )


@pytest.mark.parametrize("block", [4_000, 10**6], ids=["in pieces", "whole"])
@pytest.mark.parametrize("step", [0, 37], ids=["one source port", "many"])
def test_with_no_flags_a_scans_victim_is_never_its_client(step, block, saved, monkeypatch):
    monkeypatch.setattr(files, "_BLOCK_CHARS", block)
    probes = [
        Connection(
            logs.START + n, "10.0.0.9", 44_423 + step * n, "10.0.0.2", 1 + 325 * n, "refused"
        )
        for n in range(200)
    ]
    flows = flowsieve.read(saved(default_vpc(probes)))
    assert sorted(flows.select("src_ip", "dst_port").rows()) == [(p.client, p.port) for p in probes]


def test_a_few_services_used_one_way_do_not_turn_those_used_the_other(saved):
    out = [Connection(logs.START, "10.0.0.1", 50_000 + n, "10.0.0.2", 22) for n in range(20)]
    back = [Connection(logs.START, "10.0.0.2", 51_000 + n, "10.0.0.1", 33_060) for n in range(20)]
    assert set(flowsieve.read(saved(default_vpc(out + back)))["dst_port"]) == {22, 33_060}

"""Which source a batch is taken for, and what the flow table then holds."""

import ipaddress
from datetime import UTC, datetime

import polars as pl
import pytest

from flowsieve.errors import WrongColumns
from flowsieve.flows import Schema
from flowsieve.flows.addresses import Membership, canonical_addresses
from flowsieve.flows.columns import EXTRAS, FEATURES
from flowsieve.flows.table import FLOW_TABLE
from flowsieve.sources.decoder import Decoder
from flowsieve.sources.registry import flow_table
from tests.sources.test_meters import OUTPUTS, cic
from tests.support import shared

#: A flow of no packets, which any CICFlowMeter could have written.
BLAND = f"{','.join(FEATURES)}\n{'0,' * 75}0\n".encode()


def output(name):
    return shared("meters", "output", name).read_bytes()


@pytest.mark.parametrize("known", [{}, {"legacy": cic("legacy"), "python": cic("python")}])
def test_one_sensor_may_send_every_meter_in_turn(known):
    decoder = Decoder(known)
    for name, meter in OUTPUTS.items():
        decoded = decoder.decode(output(name), "csv", "sensor")
        assert (decoded.source, decoded.flows.errors) == (meter, {}), name
        assert (EXTRAS[0] in decoded.schema.features) == (meter == "engelen")


@pytest.mark.parametrize("name", OUTPUTS)
def test_every_meter_gives_the_same_flow_table_for_the_same_connection(name):
    def web_request(name):
        (decoded,) = Decoder().decode_file(shared("meters", "output", name))
        table = flow_table(decoded, "edge", "branch")
        assert table.schema == FLOW_TABLE
        return table.filter(src_port=40_001).sort("start", "duration").row(-1, named=True)

    flow, reference = web_request(name), web_request("java-engelen.csv")
    assert (flow["site"], flow["sensor"], flow["source"]) == ("branch", "edge", OUTPUTS[name])
    # The older meters end it at the first FIN.
    assert flow["duration"] == pytest.approx(reference["duration"], rel=0.25)
    assert None not in flow.values()
    assert flow["answered"] and not flow["midstream"]
    assert flow["dst_ip"] == reference["dst_ip"]


def test_rows_that_hide_their_dialect_take_their_sensors_or_else_a_models():
    decoder = Decoder({"python": cic("python")}, {"elsewhere": "v4"}.get)
    decoder.decode(output("java-2018-04.csv"), "csv", "java")
    sources = [decoder.decode(BLAND, "csv", one).source for one in ("java", "elsewhere", "new")]
    assert sources == ["legacy", "v4", "python"]
    assert Decoder().decode(BLAND, "csv", "new").source == "unknown"


def test_a_models_own_source_is_refused_when_it_lacks_columns_and_another_is_not():
    table = Schema("table", ("a", "b", "c", "d"))
    engelen = Schema("engelen", FEATURES + EXTRAS)
    decoder = Decoder({table.source: table, "engelen": engelen})
    fewer = pl.read_csv(output("java-engelen.csv"), infer_schema=False).drop("Fwd RST Flags")
    for body, lacks in ((b"src_ip,a,b,c\nx,1,2,3\n", ": d"), (fewer.write_csv().encode(), "rst")):
        with pytest.raises(WrongColumns, match=f"lack columns.*{lacks}"):
            decoder.decode(body, "csv", "sensor")
    assert decoder.decode(b"d,c,b,a,e\n1,2,3,4,5\n", "csv").source == table.source
    assert decoder.decode(b"src_ip,x,y\nx,1,2\n", "csv").source not in (table.source, "engelen")
    assert decoder.decode(output("java-v4-master.csv"), "csv").source == "v4"


def test_what_a_source_lacks_or_gets_plainly_wrong_is_null():
    body = b"saddr,stime,dur,spkts,sbytes\n10.0.0.1,1700000000.5,-3,2,1e30\n"
    flow = flow_table(Decoder().decode(body, "csv")).row(0, named=True)
    assert flow["start"] == datetime(2023, 11, 14, 22, 13, 20, 500_000, UTC)
    assert (flow["src_ip"], flow["src_packets"]) == ("10.0.0.1", 2)
    assert {flow[name] for name in ("duration", "src_bytes", "dst_ip", "answered")} == {None}


def test_an_address_has_one_form():
    forms = {
        "2001:0DB8:0000:0000:0000:0000:0000:0001": "2001:db8::1", "[2001:db8::1]": "2001:db8::1",
        "::ffff:10.0.0.1": "10.0.0.1", " 010.000.000.001": "10.0.0.1", "167772161": "10.0.0.1",
        "10.0.0.1": "10.0.0.1", "Laptop-007": "Laptop-007", "10.0.0.256": "10.0.0.256", " ": None,
    }  # fmt: skip
    addresses = canonical_addresses(pl.Series(list(forms)))
    assert addresses.to_list() == list(forms.values())
    for network, count in (("10.0.0.0/31", 4), ("2001:db8::/32", 2), ("10.0.0.2/31", 0)):
        assert Membership(addresses).within([ipaddress.ip_network(network)]).sum() == count

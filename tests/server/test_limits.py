import gzip
import io
import socket

import polars as pl
import pytest
import schemathesis
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from flowsieve.limits import MAX_BODY_BYTES, MAX_COLUMNS, MAX_EXPLAINED_ROWS, MAX_ROWS
from flowsieve.server.bodies import BUDGET_BYTES
from tests.server.calls import score
from tests.sources.variants import VARIANTS
from tests.support import eventually

CSV, ARROW = "text/csv", "application/vnd.apache.arrow.stream"


def packed_arrow(rows, columns):
    buffer = io.BytesIO()
    frame = pl.DataFrame({f"c{n}": pl.zeros(rows, eager=True) for n in range(columns)})
    frame.write_ipc_stream(buffer, compression="zstd")
    return buffer.getvalue()


def begin_request(server, length, sent):
    """A sender that announces `length` bytes, sends some, and stalls."""
    sender = socket.create_connection(("127.0.0.1", server.port))
    head = f"POST /score HTTP/1.1\r\nHost: localhost\r\nContent-Length: {length}\r\n\r\n"
    sender.sendall(head.encode() + b" " * sent)
    return sender


@pytest.mark.parametrize(
    ("make", "headers"),
    [
        (lambda: gzip.compress(b" " * (MAX_BODY_BYTES + 1), 1), {"Content-Encoding": "gzip"}),
        (lambda: b"[" + b"{}," * MAX_ROWS + b"{}]", {}),
        (lambda: b"[" + b"0," * 2_000_000 + b"0]", {}),
        (lambda: b"{}\n" * (MAX_ROWS + 2), {"Content-Type": "application/x-ndjson"}),
        (lambda: ",".join(f"c{n}" for n in range(MAX_COLUMNS + 1)), {"Content-Type": CSV}),
        (lambda: b"a,b\n" + b"1" * 6_000_000, {"Content-Type": CSV}),
        (lambda: VARIANTS["clean"][0] + b"x\n" * 2_000_000, {"Content-Type": CSV}),
        (lambda: packed_arrow(MAX_ROWS + 1, 1), {"Content-Type": ARROW}),
        (lambda: packed_arrow(MAX_ROWS, 101), {"Content-Type": ARROW}),
    ],
    ids=[
        "gzip",
        "rows",
        "values",
        "lines",
        "columns",
        "line",
        "tiny lines",
        "arrow rows",
        "arrow cells",
    ],
)
def test_input_past_a_limit_gets_413(shared_server, make, headers):
    response = shared_server.http.post("/score", content=make(), headers=headers)
    assert response.status_code == 413, response.text


def test_a_body_announced_as_too_large_is_refused_before_it_is_sent(shared_server):
    with begin_request(shared_server, MAX_BODY_BYTES + 1, 0) as sender:
        assert sender.recv(100).startswith(b"HTTP/1.1 413")


def test_too_many_flows_to_explain_are_refused_and_not_counted(shared_server, demo_flows):
    before = shared_server.metric("flowsieve_flows_scored_total")
    flows = demo_flows.head(MAX_EXPLAINED_ROWS + 1).write_csv()
    response = shared_server.http.post(
        "/score?explain=true", content=flows, headers={"Content-Type": CSV}
    )
    assert response.status_code == 413
    assert shared_server.metric("flowsieve_flows_scored_total") == before


@pytest.mark.parametrize("path", ["/score", "/verdicts", "/verdicts/import", "/suppressions"])
def test_deep_nesting_is_refused(shared_server, path):
    content = b'{"a":' * 9_000 + b"1" + b"}" * 9_000
    response = shared_server.http.post(
        path, content=content, headers={"Content-Type": "application/json"}
    )
    assert response.status_code in (400, 413, 422)


def test_stalled_senders_hold_up_neither_probes_nor_small_requests(shared_server, demo_flows):
    def large():
        body = demo_flows.write_csv()
        return shared_server.http.post("/score", content=body, headers={"Content-Type": CSV})

    half = BUDGET_BYTES // 2 - 1_000
    senders = [begin_request(shared_server, half + 9, half) for _ in range(2)]
    senders += [begin_request(shared_server, 1_000, 10) for _ in range(50)]
    assert eventually(lambda: large().headers.get("Retry-After")) == "1"
    assert shared_server.http.get("/healthz").status_code == 200
    assert len(score(shared_server, demo_flows.head(5))["scores"]) == 5
    for sender in senders:
        sender.close()
    eventually(lambda: large().status_code == 200)


def test_schemathesis_finds_no_server_error(server, demo_flows):
    score(server, demo_flows)
    schema = schemathesis.openapi.from_url(f"{server.url}/openapi.json")
    operations = [result.ok() for result in schema.get_all_operations()]
    assert len(operations) > 20
    for operation in operations:
        modes = schemathesis.GenerationMode
        cases = st.one_of([operation.as_strategy(generation_mode=mode) for mode in modes])

        @settings(
            max_examples=15,
            derandomize=True,
            deadline=None,
            database=None,
            suppress_health_check=list(HealthCheck),
        )
        @given(cases)
        def check(case):
            case.call_and_validate(checks=[schemathesis.checks.not_a_server_error])

        check()
    assert "Traceback" not in server.log.read_text()

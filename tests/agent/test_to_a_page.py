"""From each kind of meter, through `watch` and a real service, to a page."""

import random
import subprocess
import time
from datetime import UTC, datetime

import polars as pl
import pytest

from flowsieve import demo
from tests.agent.sample import logged, watch
from tests.agent.test_logs import Zeekctl
from tests.deploy.stack import compose
from tests.sources import logs
from tests.sources.frames import ethernet, pcap, tcp
from tests.support import Process, Server, eventually, free_port, program, run


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("service"), "--model", demo.MODEL) as server:
        yield server


def pages(server, host):
    found = server.http.get("/incidents").json()["incidents"]
    return [one for one in found if one["severity"] == "high" and one["src_ip"] == host]


def sensor(server, name):
    found = server.http.get("/status").json()["sensors"]
    return next((one for one in found if one["name"] == name), {})


def capture_of_a_scan(scanner, start):
    frames = []
    for n in range(400):
        time, port = start + n / 100, 2_000 + n
        frames.append((time, ethernet(tcp(scanner, "10.0.0.2", 45_000, port, 0x02))))
        frames.append((time + 0.001, ethernet(tcp("10.0.0.2", scanner, port, 45_000, 0x14))))
    return pcap(frames)


def test_softflowd_through_the_compose_files_nfcapd(service, tmp_path):
    files = ("-f", "docker-compose.yml", "-f", "docker-compose.netflow.yml")
    with pytest.raises(ValueError, match="FLOWSIEVE_NETFLOW_ADDRESS"):
        compose(*files)
    collector = compose(*files, FLOWSIEVE_NETFLOW_ADDRESS="192.0.2.10")["services"]["nfcapd"]
    assert [(one["host_ip"], one["protocol"]) for one in collector["ports"]] == [
        ("192.0.2.10", "udp")
    ]
    assert list(collector["networks"]) == ["netflow"] and collector["cap_drop"] == ["ALL"]

    program("nfcapd")
    (folder := tmp_path / "netflow").mkdir()
    port, exporters = free_port(), {"10.0.1.5": "5", "10.0.1.9": "9", "10.0.1.10": "10"}
    entry = [part.replace("$$", "$").replace("-t 60", "-t 2") for part in collector["entrypoint"]]
    nfcapd = Process([*entry, folder, "-b", "127.0.0.1", "-p", port], tmp_path / "nfcapd.log")
    with nfcapd, watch(folder, service.url, tmp_path, "--sensor", "routers"):
        eventually(lambda: "Startup" in nfcapd.log.read_text())
        for scanner, version in exporters.items():
            (capture := tmp_path / "scan.pcap").write_bytes(
                capture_of_a_scan(scanner, int(time.time()) - 30)
            )
            command = [
                program("softflowd"),
                "-d",
                "-a",
                "-A",
                "milli",
                "-r",
                capture,
                "-v",
                version,
            ]
            command += ["-n", f"127.0.0.1:{port}", "-c", "none"]
            subprocess.run(command, check=True, capture_output=True, timeout=30)
        for scanner in exporters:
            (page,) = eventually(lambda scanner=scanner: pages(service, scanner))
            assert (page["kind"], page["dst_ip"]) == ("scan", "10.0.0.2")
        # Stopped gently, so that the helper which it forks ends too.
        nfcapd.stop()
    assert pages(service, "10.0.0.2") == []
    assert 1_200 <= eventually(lambda: sensor(service, "routers"))["flows"] <= 1_203


def test_a_zeek_log_that_is_written_and_rotated(service, tmp_path):
    # No one file holds enough of the scan to page.
    zeek, scan = Zeekctl(tmp_path), logs.scan(time.time() - 40, 240, "10.0.2.66")
    zeek.write(scan[:40])
    with watch(zeek.path, service.url, tmp_path, "--sensor", "zeek") as watcher:
        eventually(lambda: sensor(service, "zeek").get("flows") == 40)
        assert pages(service, "10.0.2.66") == []
        for start in range(40, 240, 40):
            zeek.archive(zeek.rotate())
            zeek.write(scan[start : start + 40])
            if start == 120:
                assert watcher.stop() == 0
        watcher.start()
        eventually(lambda: sensor(service, "zeek")["flows"] >= 240)
        (page,) = eventually(lambda: pages(service, "10.0.2.66"))
    shown = sensor(service, "zeek")
    assert (page["kind"], shown["flows"]) == ("scan", 240)
    assert 35 < shown["delay"] < 120 and abs(shown["clock_error"]) < 5


def test_a_shipper_posts_eve_as_it_is_and_gets_an_answer_for_each_record(service):
    def post(text):
        headers = {"Content-Type": "application/x-ndjson"}
        return service.http.post("/score?sensor=eve", content=text, headers=headers).json()

    assert post(logs.eve([]))["skipped"] == 1
    text = logs.eve(logs.scan(time.time() + 3_600, 400, "10.0.3.66"), ["netflow"]) + "{\n"
    reply = post(text)
    assert (len(reply["scores"]), reply["skipped"]) == (802, 1)
    assert [one["row"] for one in reply["rejected"]] == [801]
    assert eventually(lambda: sensor(service, "eve").get("flows")) == 400
    assert sensor(service, "eve")["clock_error"] == pytest.approx(3_600, abs=60)


def test_times_that_could_be_read_two_ways_stop_a_sender_until_it_is_told(
    service, demo_flows, tmp_path
):
    flows = demo_flows.head(20).with_columns(timestamp=pl.lit("3/5/2024 6:00"))
    flows.write_csv(path := tmp_path / "flows.csv")
    send = ("send", path, "--to", service.url, "--sensor", "excel")
    refused = run(*send)
    assert (refused.returncode, "--time-format month-first" in refused.stderr) == (1, True)
    assert run(*send, "--time-format", "month-first", "--time-zone", "-05:00").returncode == 0
    meant = datetime(2024, 3, 5, 11, tzinfo=UTC).timestamp()
    eventually(lambda: [flow["timestamp"] for flow in logged(service)].count(meant) == 20)


@pytest.mark.parametrize(
    ("stamps", "kept"), [(["3/5/2024 6:00"] * 6, 0), (["noon", "1700000000"], 1)]
)
def test_a_plain_post_with_unreadable_times_is_scored_and_told(service, demo_flows, stamps, kept):
    def post(name, times):
        body = demo_flows.head(len(times)).with_columns(timestamp=pl.Series(times)).write_csv()
        headers = {"Content-Type": "text/csv", "X-Flowsieve-Sensor": name}
        return service.http.post("/score", content=body, headers=headers).json()

    reply = post(f"plain-{kept}", stamps)
    assert "time_format" in reply["notice"] and stamps[0] in reply["notice"]
    assert reply["scores"] == post(f"later-{kept}", ["1700000000"] * len(stamps))["scores"]
    eventually(lambda: sensor(service, f"later-{kept}"))
    assert sensor(service, f"plain-{kept}").get("flows", 0) == kept


def ordinary(start, count, draw):
    return [
        logs.Connection(
            start + n, f"10.0.4.{draw.randrange(40)}", draw.randrange(40_000, 60_000),
            *draw.choice([("10.0.0.2", 53, "udp"), (f"192.0.2.{n % 20}", 443, "whole")]),
            draw.uniform(0.1, 9), draw.randrange(500, 3_000), draw.randrange(3_000, 90_000),
        )
        for n in range(count)
    ]  # fmt: skip


def test_a_zeek_model_from_learning_mode_to_a_detection(tmp_path, sample):
    draw, now = random.Random(0), time.time()

    def uploads(host, start):
        return [
            logs.Connection(
                start + n, host, 50_000 + n, "198.51.100.7", 22, "whole", 0.01, sent, 2_500
            )
            for n, sent in enumerate(draw.sample(range(8_900, 9_000), 8))
        ]

    with Server(tmp_path, "--model", demo.MODEL) as server:

        def post(text, name, query=""):
            url, headers = f"/score?sensor={name}{query}", {"Content-Type": "text/csv"}
            return server.http.post(url, content=text, headers=headers).raise_for_status().json()

        meter = post(sample.csv(0, 50), "meter")
        learning = post(logs.zeek(ordinary(now - 2_000, 1_500, draw)), "zeek")
        assert (learning["model"], "Zeek" in learning["notice"]) == (None, True)
        eventually(lambda: sensor(server, "zeek").get("flows") == 1_500)
        trained = run(
            "train", "--from", server.url, "--source", "zeek", "--install", "--out", tmp_path / "m"
        )
        assert trained.returncode == 0, trained.stderr
        assert sum(post(logs.zeek(ordinary(now - 400, 200, draw)), "zeek")["is_anomaly"]) < 5

        flows = [logs.zeek_record(one) for one in uploads("10.0.4.1", now - 100)]
        verdict = {"verdict": "attack", "name": "Key theft", "flows": flows}
        server.http.post("/verdicts", json=verdict).raise_for_status()
        later = post(logs.zeek(uploads("10.0.4.2", now - 50)), "zeek", "&explain=true")
        assert later["model"] not in (None, meter["model"]) and all(later["is_anomaly"])
        assert later["details"][0]["match"] == "Key theft"
        assert "Client bytes" in {one["title"] for d in later["details"] for one in d["features"]}
        assert eventually(lambda: pages(server, "10.0.4.2"))[0]["name"] == "Key theft"
        again = post(sample.csv(0, 50), "meter")
        assert (again["model"], again["scores"]) == (meter["model"], meter["scores"])

import os
import re
import subprocess
import sys

import pytest
import redis

from flowsieve.demo import FLOWS, MODEL
from flowsieve.store.streams import STREAM
from tests.deploy.stack import Stack, compose
from tests.support import FLOWSIEVE, ROOT, SENSOR_ACL, Process, eventually, run


@pytest.fixture(scope="module")
def demo():
    return compose()


@pytest.fixture(scope="module")
def live():
    return compose(FLOWSIEVE_MODE="live")


def init(folder, *options, **settings):
    command = [sys.executable, ROOT / "deploy/init.py", folder, *options]
    return subprocess.run(command, env=os.environ | settings, capture_output=True, text=True)


def secrets_in(folder):
    return {path.name: path.read_text() for path in folder.iterdir() if path.name != "mode"}


def test_ports_are_on_loopback_and_redis_is_reached_only_by_the_service(demo):
    services = demo["services"]
    published = {
        name: [port["host_ip"] for port in one["ports"]]
        for name, one in services.items()
        if "ports" in one
    }
    names = ("flowsieve", "grafana", "prometheus", "alertmanager")
    assert published == {name: ["127.0.0.1"] for name in names}
    assert list(services["redis"]["networks"]) == ["store"]
    assert demo["networks"]["store"]["internal"]
    on_store = {name for name, one in services.items() if "store" in one.get("networks", ())}
    assert on_store == {"redis", "flowsieve"}


def test_every_service_is_confined_and_built_or_pinned(demo):
    targets = re.findall(r"^FROM .* AS (\S+)", (ROOT / "Dockerfile").read_text(), re.M)
    for name, service in demo["services"].items():
        assert service["read_only"] and service["cap_drop"] == ["ALL"], name
        if "build" in service:
            assert service["build"]["target"] in targets
        else:
            assert re.search(r":v?\d+\.\d+\.\d+", service["image"])
        for mount in service["volumes"]:
            if mount["type"] == "bind":
                assert mount["read_only"] and (ROOT / mount["source"]).exists()


def test_one_setting_turns_the_demo_off_and_shares_nothing_with_it(demo, live):
    assert (demo["services"]["feed"]["scale"], live["services"]["feed"]["scale"]) == (1, 0)
    for kind in ("volumes", "networks"):
        first, second = ({one["name"] for one in mode[kind].values()} for mode in (demo, live))
        assert first and first.isdisjoint(second)


def test_a_mistyped_mode_is_refused():
    with pytest.raises(ValueError, match="lvie"):
        compose(FLOWSIEVE_MODE="lvie")


def test_one_set_of_volumes_cannot_serve_both_modes(tmp_path):
    assert init(tmp_path, FLOWSIEVE_MODE="live").returncode == 0
    refused = init(tmp_path, FLOWSIEVE_MODE="demo")
    assert refused.returncode == 1
    assert "hold live state" in refused.stderr
    assert not (tmp_path / "flowsieve/flowsieve_model").exists()


def test_the_gpu_override_changes_the_image_and_reserves_a_gpu():
    project = compose("-f", "docker-compose.yml", "-f", "docker-compose.gpu.yml")
    service = project["services"]["flowsieve"]
    assert (service["build"]["target"], service["environment"]["FLOWSIEVE_DEVICE"]) == (
        "gpu",
        "cuda",
    )
    assert service["deploy"]["resources"]["reservations"]["devices"][0]["driver"] == "nvidia"


def test_the_example_lists_every_setting():
    files = "".join(path.read_text() for path in ROOT.glob("docker-compose*.yml"))
    used = set(re.findall(r"\$\{(\w+)", files))
    assert set(re.findall(r"^#(\w+)=", (ROOT / ".env.example").read_text(), re.M)) == used


def test_each_service_can_read_only_the_secrets_that_it_needs(tmp_path):
    with Stack(tmp_path) as stack:
        stack.run("init")
        secrets, readable = secrets_in(stack.volume("init-secrets")), {}
        for name, service in stack.project["services"].items():
            volumes = [one["source"] for one in service["volumes"] if one["type"] == "volume"]
            text = "".join(p.read_text() for v in volumes for p in stack.volume(v).iterdir())
            readable[name] = {key for key, secret in secrets.items() if secret in text}
        shown = [secrets[name] for name in ("analyst", "sensor", "grafana", "redis-sensor")]
        assert stack.shown() == shown
    assert readable == {
        "init": set(secrets),
        "flowsieve": {"analyst", "sensor", "metrics", "redis"},
        "redis": set(),
        "prometheus": {"metrics"},
        "alertmanager": set(),
        "grafana": {"grafana", "grafana-key"},
        "feed": {"sensor"},
        "train": {"analyst"},
        "cli": {"analyst"},
    }
    for key, value in stack.project["services"]["grafana"]["environment"].items():
        if key.endswith("__FILE"):
            assert (stack.volume("grafana-secrets") / value.rpartition("/")[2]).exists()


def test_secrets_are_random_and_kept_until_one_is_renewed(tmp_path):
    for folder in ("one", "other"):
        init(tmp_path / folder)
    first = secrets_in(tmp_path / "one/init")
    assert len({*first.values(), *secrets_in(tmp_path / "other/init").values()}) == 2 * len(first)
    output = init(tmp_path / "one", "--renew", "sensor")
    later = secrets_in(tmp_path / "one/init")
    assert {name for name in first if first[name] != later[name]} == {"sensor"}
    assert (tmp_path / "one/flowsieve/flowsieve_sensor_token").read_text() == later["sensor"]
    assert not any(secret in output.stdout + output.stderr for secret in later.values())


@pytest.mark.parametrize("url", ["pager.example/s3cret", "https://pager.example:s3cret/"])
def test_a_bad_webhook_is_refused_without_being_printed(tmp_path, url):
    done = init(tmp_path, FLOWSIEVE_WEBHOOK_URL=url)
    assert done.returncode == 1
    assert "FLOWSIEVE_WEBHOOK_URL must be" in done.stderr
    assert "s3cret" not in done.stderr


def test_redis_gives_each_user_only_its_rights_and_survives_a_kill(tmp_path):
    with Stack(tmp_path, FLOWSIEVE_MODE="live") as stack:
        stack.run("init")
        stack.up("redis")
        keys = secrets_in(stack.volume("init-secrets"))

        def user(name=None, password=None):
            login = f"{name}:{password}@" if name else ""
            return redis.Redis.from_url(f"redis://{login}127.0.0.1:{stack.ports['redis']}")

        service, sensor = user("flowsieve", keys["redis"]), user("sensor", keys["redis-sensor"])
        service.pipeline().set("flowsieve:kept", "yes").incr("flowsieve:writes").execute()
        sensor.xadd(STREAM, {"flows": ""})
        for refused in (
            lambda: user().get("flowsieve:kept"),
            lambda: user("default", "anything").get("flowsieve:kept"),
            lambda: user("probe", "anything").get("flowsieve:kept"),
            lambda: sensor.xrange(STREAM),
            lambda: sensor.xadd("flowsieve:other", {"flows": ""}),
            service.flushall,
        ):
            with pytest.raises((redis.AuthenticationError, redis.exceptions.NoPermissionError)):
                refused()

        stack.running["redis"].kill()
        stack.up("redis")
        assert user("flowsieve", keys["redis"]).get("flowsieve:kept") == b"yes"
        rights = SENSOR_ACL.partition("PASSWORD")[2]
        assert f"{rights}\n" in (stack.volume("redis-secrets") / "users.acl").read_text()


def test_those_rights_are_enough_for_a_sensor_and_a_worker(tmp_path):
    with Stack(tmp_path, FLOWSIEVE_MODE="live") as stack:
        stack.run("init")
        stack.up("redis")
        keys, host = secrets_in(stack.volume("init-secrets")), f"127.0.0.1:{stack.ports['redis']}"
        sent = run("send", FLOWS, "--to", f"redis://sensor:{keys['redis-sensor']}@{host}")
        assert sent.returncode == 0, sent.stderr
        url = f"redis://flowsieve:{keys['redis']}@{host}"
        client = redis.Redis.from_url(url)
        assert client.xlen(STREAM)
        command = [FLOWSIEVE, "worker", "--model", MODEL, "--redis", url, "--data", tmp_path]
        with Process(command, tmp_path / "worker.log"):
            eventually(lambda: client.xlen(STREAM) == 0)
            # An entry is finished once its totals are stored, and the detections follow.
            eventually(lambda: client.hlen("flowsieve:incidents"))
        assert client.hlen("flowsieve:incidents")

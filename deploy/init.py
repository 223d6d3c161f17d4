"""Generate a deployment's secrets once, and write a folder for each service with those it needs.

It imports nothing but the standard library in live mode, so any Python 3.11 can run it.
"""

import argparse
import hashlib
import json
import os
import secrets
import sys
from pathlib import Path
from urllib.parse import urlsplit

#: Secrets that can be replaced later. Grafana reads its two only when it first starts.
RENEWABLE = ("analyst", "sensor", "metrics", "redis", "redis-sensor")
NAMES = (*RENEWABLE, "grafana", "grafana-key")

_ROUTING = Path(__file__).parent / "alertmanager"


def write(path: Path, text: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.partial")
    with partial.open("w") as file:
        file.write(text)
        file.flush()
        os.fsync(file.fileno())
    # Each service runs as a user of its own. What limits it is which folder it is given.
    partial.chmod(0o644)
    partial.replace(path)


def kept(path: Path, new: str) -> str:
    """What the file holds, which the first time is `new`."""
    if not path.exists():
        write(path, new)
    return path.read_text()


def url_setting(name: str, default: str = "") -> str:
    url = os.environ.get(name, "").strip()
    if not url:
        return default
    try:
        parts = urlsplit(url)
        if parts.scheme in ("http", "https") and parts.hostname and parts.port != 0:
            return url
    except ValueError:
        pass
    # The value is not quoted, since a webhook's address is often its password.
    sys.exit(f"Error: {name} must be an address such as https://host.example.net/path.")


def routing(mode: str) -> str:
    # The demo has a file of its own, so that no setting or edit can let it reach a real pager.
    if mode == "demo":
        return (_ROUTING / "demo.yml").read_text()
    text = (_ROUTING / "alertmanager.yml").read_text()
    pages = url_setting("FLOWSIEVE_WEBHOOK_URL")
    warnings = url_setting("FLOWSIEVE_WARNING_WEBHOOK_URL", pages)
    for name, url in (("WEBHOOK_URL", pages), ("WARNING_WEBHOOK_URL", warnings)):
        if url:
            text = text.replace(f"[] # FLOWSIEVE_{name}", json.dumps([{"url": url}]))
    if not pages:
        print("FLOWSIEVE_WEBHOOK_URL is not set, so no webhook is paged.", file=sys.stderr)
    return text


def redis_users(keys: dict[str, str]) -> str:
    service, sensor = (
        hashlib.sha256(keys[name].encode()).hexdigest() for name in ("redis", "redis-sensor")
    )
    return (
        # Nobody can log in as default. But Redis replays the transactions in its append-only
        # file with that user's rights, and without them it would come back from a restart empty.
        "user default off resetpass resetchannels ~* +@all\n"
        "user probe on nopass resetchannels -@all +ping\n"
        f"user flowsieve on #{service} resetchannels ~flowsieve:* +@all -@dangerous\n"
        f"user sensor on #{sensor} resetchannels ~flowsieve:flows -@all +xadd +xlen\n"
    )


def files(mode: str, keys: dict[str, str]) -> dict[str, str]:
    console = url_setting("FLOWSIEVE_CONSOLE_URL", "http://localhost:8000").rstrip("/")
    targets = [{"targets": ["flowsieve:8000"], "labels": {"console": console}}]
    common = {
        "flowsieve/flowsieve_analyst_token": keys["analyst"],
        "flowsieve/flowsieve_sensor_token": keys["sensor"],
        "flowsieve/flowsieve_metrics_token": keys["metrics"],
        "flowsieve/flowsieve_redis": f"redis://flowsieve:{keys['redis']}@redis:6379/0",
        "redis/users.acl": redis_users(keys),
        "prometheus/metrics_token": keys["metrics"],
        "prometheus/targets.json": json.dumps(targets),
        "alertmanager/alertmanager.yml": routing(mode),
        "grafana/admin_password": keys["grafana"],
        "grafana/secret_key": keys["grafana-key"],
        "analyst/flowsieve_analyst_token": keys["analyst"],
    }
    if mode == "live":
        return common
    from flowsieve.demo import MODEL

    return common | {
        "flowsieve/flowsieve_model": str(MODEL),
        "feed/flowsieve_sensor_token": keys["sensor"],
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--show", action="store_true", help="print what people and sensors need")
    parser.add_argument("--renew", choices=RENEWABLE, help="replace one secret")
    options = parser.parse_args()
    mode, own = os.environ.get("FLOWSIEVE_MODE") or "live", options.folder / "init"
    if mode not in ("demo", "live"):
        sys.exit(f"Error: FLOWSIEVE_MODE is {mode!r}. Set it to demo or live.")
    # The modes have different volumes, unless someone has given both the same project name.
    if (first := kept(own / "mode", mode)) != mode:
        sys.exit(
            f"Error: these volumes hold {first} state, and FLOWSIEVE_MODE is {mode}. "
            "Give each mode its own project name (-p or COMPOSE_PROJECT_NAME), or set none."
        )
    if options.renew:
        (own / options.renew).unlink(missing_ok=True)
    keys = {name: kept(own / name, secrets.token_hex(24)) for name in NAMES}
    if options.show:
        print(f"Analyst token (the console's password)  {keys['analyst']}")
        print(f"Sensor token                            {keys['sensor']}")
        print(f"Grafana's password (user admin)         {keys['grafana']}")
        print(f"Redis password (user sensor)            {keys['redis-sensor']}")
        return
    for name, text in files(mode, keys).items():
        write(options.folder / name, text)
    print(f"Ready for {mode} mode. For the passwords: docker compose run --rm init --show")


if __name__ == "__main__":
    main()

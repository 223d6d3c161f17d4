"""Run docker-compose.yml's services as local processes, with no container engine.

Commands, environments and configuration files are the real ones. Mount points become folders,
host names become loopback ports, and the waits in `HURRIED` are shortened.
"""

import json
import os
import re
import shutil
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import httpx

from tests.support import ROOT, Process, free_port, program

PORTS = {"flowsieve": 8000, "redis": 6379, "prometheus": 9090, "alertmanager": 9093}
HURRIED = re.compile(r"\b(scrape_interval|evaluation_interval|group_wait|group_interval): \w+")


def compose(*options, **settings):
    """The project as Compose resolves it, whatever this checkout's .env holds."""
    command = [program("docker-compose"), "--env-file", os.devnull, "--profile", "*", *options]
    done = subprocess.run(
        [*command, "config", "--format", "json"],
        cwd=ROOT,
        env={"PATH": os.environ["PATH"], **settings},
        capture_output=True,
        text=True,
    )
    if done.returncode:
        raise ValueError(done.stderr)
    return json.loads(done.stdout)


class Container(Process):
    def __init__(self, command, log, env, ready):
        super().__init__(command, log, env)
        self.ready = ready


class Stack(ExitStack):
    def __init__(self, folder, **settings):
        super().__init__()
        self.folder, self.running = Path(folder), {}
        self.ports = {name: free_port() for name in PORTS}
        self.project = compose(FLOWSIEVE_PORT=str(self.ports["flowsieve"]), **settings)
        self.http = self.enter_context(httpx.Client(timeout=60, trust_env=False))

    def url(self, name):
        return f"http://127.0.0.1:{self.ports[name]}"

    def volume(self, name):
        path = self.folder / self.project["volumes"][name]["name"]
        path.mkdir(parents=True, exist_ok=True)
        return path

    def _mount(self, name):
        """A folder that holds only what the service mounts, and a way to point text at it."""
        root, mounts = self.folder / "containers" / name, self.project["services"][name]["volumes"]
        shutil.rmtree(root, ignore_errors=True)
        tops = "|".join({"/secrets" if name == "init" else mount["target"] for mount in mounts})

        def local(text):
            text = re.sub(rf"(?<![\w/])({tops}|/deploy)(?=/|$)", rf"{root}\1", text, flags=re.M)
            for host, port in PORTS.items():
                text = text.replace(f"{host}:{port}", f"127.0.0.1:{self.ports[host]}")
            text = re.sub(r"(port|-p) 6379", rf"\1 {self.ports['redis']}", text)
            return HURRIED.sub(r"\1: 1s", text.replace("0.0.0.0", "127.0.0.1"))

        for mount in mounts:
            target = root / mount["target"].lstrip("/")
            target.parent.mkdir(parents=True, exist_ok=True)
            source = mount["source"] if mount["type"] == "bind" else self.volume(mount["source"])
            if not mount.get("read_only"):
                target.symlink_to(source)
                continue
            shutil.copytree(source, target)
            for path in target.iterdir() if name != "init" else ():
                path.write_text(local(path.read_text()))
        return root, local

    def _image(self, name):
        """The image's own entry point, with loopback in place of the container's network."""
        if name == "redis":
            program("redis-server")
            return []
        if name in ("prometheus", "alertmanager"):
            binary = program(name, f"prometheus-{name}")
            return [binary, f"--web.listen-address=127.0.0.1:{self.ports[name]}"]
        return ["flowsieve"]

    def _command(self, name, arguments=()):
        service, (root, local) = self.project["services"][name], self._mount(name)
        entry = [local(part) for part in service.get("entrypoint") or []] or self._image(name)
        command = [*entry, *map(local, arguments or service.get("command") or [])]
        (root / "tmp").mkdir()
        path = [str(Path(sys.executable).parent), str(ROOT / "deploy"), os.environ["PATH"]]
        env = {"PATH": os.pathsep.join(path), "TMPDIR": str(root / "tmp")}
        env |= {key: local(value) for key, value in service.get("environment", {}).items()}
        if name == "flowsieve":
            env |= {"FLOWSIEVE_PORT": str(self.ports[name]), "FLOWSIEVE_DATA": str(root / "data")}
        return command, env, local

    def run(self, name, *arguments):
        """docker compose run NAME ARGUMENTS"""
        command, env, _ = self._command(name, [str(one) for one in arguments])
        done = subprocess.run(
            command, env=os.environ | env, capture_output=True, text=True, timeout=300
        )
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    def up(self, *names):
        for name in names:
            command, env, local = self._command(name)
            check = health_check(name, self.project["services"][name])

            def ready(name=name, check=check, env=env, local=local):
                if check is not None:
                    probe = [local(part) for part in check]
                    done = subprocess.run(probe, env=os.environ | env, capture_output=True)
                    return done.returncode == 0
                return name == "feed" or self.http.get(f"{self.url(name)}/-/ready").is_success

            self.running[name] = Container(command, self.folder / f"{name}.log", env, ready)
            # Registered first, so that one which never gets ready is ended too.
            self.push(self.running[name]).start()

    def shown(self):
        """The analyst token, the sensor token, Grafana's password and the sensors' Redis one."""
        return [line.split()[-1] for line in self.run("init", "--show").splitlines()]

    def query(self, expression):
        reply = self.http.get(
            f"{self.url('prometheus')}/api/v1/query", params={"query": expression}
        )
        assert reply.is_success, reply.text
        return reply.json()["data"]["result"]


def health_check(name, service):
    if name == "flowsieve":
        line = re.search(r"^HEALTHCHECK .* CMD (.*)", (ROOT / "Dockerfile").read_text(), re.M)
        return json.loads(line[1])
    if test := service.get("healthcheck", {}).get("test"):
        return ["sh", "-c", test[1]]
    return None

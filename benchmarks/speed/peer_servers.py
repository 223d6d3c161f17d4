"""Install each peer in an environment of its own, and start it on loopback."""

import json
import subprocess
from pathlib import Path

import httpx

from tests.support import Process, free_port

PACKAGES = {
    "fastapi": ["fastapi", "uvicorn"],
    "bentoml": ["bentoml", "onnxruntime"],
    "mlserver": ["mlserver", "onnxruntime"],
}
_CODE = Path(__file__).parent / "peers"


class Peer(Process):
    def __init__(self, name: str, work: Path, model: Path) -> None:
        self.port, programs = free_port(), work / name / "bin"
        if not (programs / "python").exists():
            subprocess.run(["uv", "venv", "-q", "--python", "3.11", work / name], check=True)
            install = ["uv", "pip", "install", "-q", "--no-config", "--python", programs / "python"]
            subprocess.run([*install, *PACKAGES[name]], check=True)
        ask = f"import importlib.metadata as m; print(m.version('{name}'))"
        self.version = subprocess.check_output([programs / "python", "-c", ask], text=True).strip()
        address = ["--host", "127.0.0.1", "--port", self.port]
        plain = ["--loop", "asyncio", "--http", "h11", "--no-access-log"]
        self._ready, command = {
            "fastapi": ("/docs", ["uvicorn", "ordinary:app", *address, *plain]),
            "bentoml": ("/readyz", ["bentoml", "serve", "bento:Scorer", *address]),
            "mlserver": ("/v2/models/flows/ready", ["mlserver", "start", work / "repository"]),
        }[name]
        if name == "mlserver":
            self._configure_mlserver(work / "repository")
        environment = {
            "BENCHMARK_MODEL": str(model),
            "PYTHONPATH": str(_CODE),
            "PYTHONDONTWRITEBYTECODE": "1",
            "BENTOML_DO_NOT_TRACK": "True",
            "BENTOML_HOME": str(work / "bentoml-home"),
            "ORT_DISABLE_TELEMETRY": "1",
            "OPENBLAS_NUM_THREADS": "1",
        }
        super().__init__([programs / command[0], *command[1:]], work / f"{name}.log", environment)

    def _configure_mlserver(self, folder: Path) -> None:
        folder.mkdir(exist_ok=True)
        ports = {"http_port": self.port, "grpc_port": free_port(), "metrics_port": free_port()}
        # Its docs advise worker processes for throughput, but in-process costs the least CPU.
        settings = {"host": "127.0.0.1", "debug": False, "parallel_workers": 0, **ports}
        settings |= {"metrics_dir": str(folder / "metrics"), "environments_dir": str(folder / "e")}
        (folder / "settings.json").write_text(json.dumps(settings))
        model = {"name": "flows", "implementation": "tensor.Scorer"}
        (folder / "model-settings.json").write_text(json.dumps(model))

    def ready(self) -> bool:
        return httpx.get(f"http://127.0.0.1:{self.port}{self._ready}", trust_env=False).is_success

    def __exit__(self, *_: object) -> None:
        self.stop()  # A kill would leave BentoML's worker running.

"""Flowsieve: a streaming network intrusion detector. docs/python.md describes this API."""

import os
from importlib import import_module
from typing import TYPE_CHECKING, Any

# ONNX Runtime reports telemetry unless this is set before it is first imported.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"

if TYPE_CHECKING:
    from flowsieve.api import TrainedModel, load, train
    from flowsieve.errors import FlowsieveError
    from flowsieve.hunting import hunt
    from flowsieve.inputs import read

__all__ = ["FlowsieveError", "TrainedModel", "hunt", "load", "read", "train"]

# Each is imported when it is first used, so that commands start without numpy or polars. None may
# share its name with a module, since importing that module would replace it.
_MODULES = {
    "FlowsieveError": "errors",
    "TrainedModel": "api",
    "hunt": "hunting",
    "load": "api",
    "read": "inputs",
    "train": "api",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'flowsieve' has no attribute {name!r}")
    return getattr(import_module(f"flowsieve.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})

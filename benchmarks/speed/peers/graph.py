"""What the peers share. They run in their own environments, without Flowsieve installed."""

import json
import os
from collections.abc import Callable
from operator import attrgetter
from pathlib import Path
from typing import Any

MODEL = Path(os.environ["BENCHMARK_MODEL"])
FEATURES = json.loads((MODEL / "manifest.json").read_text())["model"]["schema"]["features"]
ENDPOINTS = {
    "src_ip": str, "dst_ip": str, "src_port": int, "dst_port": int, "protocol": int,
    "timestamp": str,
}  # fmt: skip
values_of = attrgetter(*FEATURES)


def flow_model() -> type:
    from pydantic import create_model

    fields = dict.fromkeys(FEATURES, float) | ENDPOINTS
    return create_model("Flow", **{name: (kind, ...) for name, kind in fields.items()})


def scorer() -> Callable[[Any], Any]:
    import numpy as np
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    session = onnxruntime.InferenceSession(MODEL / "model.onnx", options)
    return lambda rows: session.run(["fused"], {"features": np.asarray(rows, np.float32)})[0]

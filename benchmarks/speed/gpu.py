"""Which of the graph's nodes run where, and whether a GPU agrees with the CPU."""

import json
import tempfile
import timeit
from collections import Counter
from pathlib import Path

import numpy as np
import onnx
import onnxruntime

from benchmarks.tables import table
from flowsieve.errors import FlowsieveError
from flowsieve.model.bundle import Bundle
from flowsieve.model.model import Model


def report(folder: Path) -> None:
    bundle = Bundle.load(folder)
    try:
        cuda = Model(bundle, "cuda")
    except FlowsieveError as error:
        print(f"Unmeasured. {error}\n")
        _count_nodes(bundle)
        return
    cpu = Model(bundle, "cpu")
    flows = np.resize(bundle.references, (32_768, len(cuda.schema.features)))
    print(f"Largest difference in score: {np.abs(cpu.score(flows) - cuda.score(flows)).max():.2g}")

    def cost(model: Model, size: int) -> str:
        seconds = min(timeit.repeat(lambda: model.score(flows[:size]), number=1, repeat=9))
        return f"{seconds / size * 1e6:.2f}"

    rows = ([f"{n:,}", cost(cpu, n), cost(cuda, n)] for n in (1, 128, 2_048, 32_768))
    table("Speed", ["Flows", "CPU, µs a flow", "CUDA, µs a flow"], rows)
    _as_placed(bundle, flows[:1_000])


def _count_nodes(bundle: Bundle) -> None:
    kinds = Counter(node.op_type for node in onnx.load_from_string(bundle.graph).graph.node)
    trees = sum(count for kind, count in kinds.items() if kind.startswith("TreeEnsemble"))
    print(f"Here all {kinds.total()} nodes run on the CPU. The {trees} tree ensembles always do.")


def _as_placed(bundle: Bundle, flows: np.ndarray) -> None:
    with tempfile.TemporaryDirectory() as folder:
        options = onnxruntime.SessionOptions()
        options.enable_profiling, options.profile_file_prefix = True, f"{folder}/profile"
        providers = ["CUDAExecutionProvider", "CPUExecutionProvider"]
        session = onnxruntime.InferenceSession(bundle.graph, options, providers)
        session.run(None, {"features": flows})
        events = json.loads(Path(session.end_profiling()).read_text())
    nodes = (event["args"] for event in events if "provider" in event.get("args", {}))
    counts = sorted(Counter((node["provider"], node["op_name"]) for node in nodes).items())
    table("Where the nodes ran", ["Provider", "Node", "Count"], ([*key, n] for key, n in counts))

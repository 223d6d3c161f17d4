"""The ONNX Runtime session, on the CPU or on CUDA."""

import ctypes
import math
import sys
import timeit
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, Literal

import numpy as np
import onnxruntime

from flowsieve.errors import BadBundle, FlowsieveError
from flowsieve.flows import Matrix
from flowsieve.flows.likeness import alike_together

Device = Literal["auto", "cpu", "cuda"]

_CPU, _CUDA = "CPUExecutionProvider", "CUDAExecutionProvider"
# Small enough that a chunk's intermediate results stay in the processor's cache.
_CPU_CHUNK = 1_024
_CUDA_CHUNK = 16_384
_SORTED_FROM = 64


class Session:
    def __init__(self, graph: bytes, device: Device = "cpu") -> None:
        self._cpu = _open(graph, [_CPU])
        self._cuda: Any = None
        self.inputs = {given.name: given.shape[1:] for given in self._cpu.get_inputs()}
        self.outputs: list[str] = [output.name for output in self._cpu.get_outputs()]
        #: Batches of at least this many rows run on CUDA.
        self._cuda_from = 0.0
        if device == "cuda":
            self._cuda = _open_cuda(graph)
        elif device == "auto":
            with suppress(FlowsieveError):
                cuda = _open_cuda(graph)
                self._cuda_from = _crossover(self._cpu, cuda)
                self._cuda = cuda if math.isfinite(self._cuda_from) else None

    @property
    def device(self) -> str:
        return "cpu" if self._cuda is None else "cuda"

    def run(self, values: Matrix, outputs: Sequence[str]) -> list[Matrix]:
        on_cuda = self._cuda is not None and len(values) >= self._cuda_from
        session, chunk = (self._cuda, _CUDA_CHUNK) if on_cuda else (self._cpu, _CPU_CHUNK)
        if 0 < len(values) < _SORTED_FROM:
            results: list[Matrix] = session.run(outputs, {"features": values})
            return results
        if not len(values):  # Some kernels refuse an empty batch.
            blank = np.zeros((1, values.shape[1]), np.float32)
            return [result[:0] for result in self.run(blank, outputs)]
        # Trees cost mostly wrong branch guesses.
        order, results = alike_together(values), []
        for start in range(0, len(values), chunk):
            rows = order[start : start + chunk]
            parts = session.run(outputs, {"features": values.take(rows, axis=0)})
            results = results or [np.empty((len(values), *p.shape[1:]), p.dtype) for p in parts]
            for result, part in zip(results, parts, strict=True):
                result[rows] = part
        return results


def _crossover(cpu: Any, cuda: Any) -> float:
    """The smallest batch that this machine's GPU scores faster, or infinity."""

    def seconds(session: Any, rows: int) -> float:
        feed = {"features": np.ones((rows, session.get_inputs()[0].shape[1]), np.float32)}
        return min(timeit.repeat(lambda: session.run(["fused"], feed), number=1, repeat=3))

    faster = (rows for rows in (128, 1_024, 8_192) if seconds(cuda, rows) < seconds(cpu, rows))
    return next(faster, math.inf)


def _open(graph: bytes, providers: list[Any]) -> Any:
    options = onnxruntime.SessionOptions()
    # A second thread costs more CPU than it saves time. Scale with processes instead.
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    options.log_severity_level = 4
    try:
        return onnxruntime.InferenceSession(graph, options, providers, enable_fallback=False)
    except Exception as error:  # ONNX Runtime's errors share no narrower base class.
        raise BadBundle(f"ONNX Runtime cannot load the model's graph: {error}") from error


def _open_cuda(graph: bytes) -> Any:
    def unusable(reason: str) -> FlowsieveError:
        return FlowsieveError(f"CUDA cannot be used: {reason}. Use --device cpu to do without.")

    if _CUDA not in onnxruntime.get_available_providers():
        raise unusable("this platform's ONNX Runtime has no CUDA support")
    try:
        ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError:
        raise unusable("no NVIDIA driver was found") from None
    onnxruntime.preload_dlls()
    try:
        # TF32 rounds coarsely enough to move scores.
        session = _open(graph, [(_CUDA, {"use_tf32": 0}), _CPU])
    except BadBundle as error:
        raise unusable(str(error.__cause__)) from error
    # Without its libraries, ONNX Runtime still lists CUDA as available and quietly uses the CPU.
    if _CUDA not in session.get_providers():
        raise unusable("the CUDA 13 and cuDNN 9 libraries did not load; install the gpu extra")
    return session

"""The ONNX Runtime session, on the CPU or on CUDA."""

import ctypes
import logging
import sys
from collections.abc import Sequence
from typing import Any, Literal

import numpy as np
import onnxruntime

from flowsieve.errors import BadBundle, FlowsieveError
from flowsieve.flows import Matrix

Device = Literal["auto", "cpu", "cuda"]

_CPU, _CUDA = "CPUExecutionProvider", "CUDAExecutionProvider"
# Small enough that a chunk's intermediate results stay in the processor's cache.
_CPU_CHUNK = 512
_CUDA_CHUNK = 16_384

log = logging.getLogger(__name__)


class Session:
    def __init__(self, graph: bytes, device: Device = "cpu") -> None:
        self._cpu = _open(graph, [_CPU])
        self._cuda: Any = None
        self.inputs = {given.name: given.shape[1:] for given in self._cpu.get_inputs()}
        self.outputs: list[str] = [output.name for output in self._cpu.get_outputs()]
        #: Batches of at least this many rows run on CUDA.
        self._cuda_from = 0 if device == "cuda" else 2_048
        if device == "cpu":
            return
        try:
            self._cuda = _open_cuda(graph)
        except FlowsieveError as error:
            if device == "cuda":
                raise
            log.debug("Scoring on the CPU. %s", error)

    @property
    def device(self) -> str:
        return "cpu" if self._cuda is None else "cuda"

    def run(self, values: Matrix, outputs: Sequence[str]) -> list[Matrix]:
        on_cuda = self._cuda is not None and len(values) >= self._cuda_from
        session, chunk = (self._cuda, _CUDA_CHUNK) if on_cuda else (self._cpu, _CPU_CHUNK)
        if 0 < len(values) <= chunk:
            results: list[Matrix] = session.run(outputs, {"features": values})
            return results
        if not len(values):  # Some kernels refuse an empty batch.
            blank = np.zeros((1, values.shape[1]), np.float32)
            return [result[:0] for result in self.run(blank, outputs)]
        parts = [
            session.run(outputs, {"features": values[start : start + chunk]})
            for start in range(0, len(values), chunk)
        ]
        return [np.concatenate(results) for results in zip(*parts, strict=True)]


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

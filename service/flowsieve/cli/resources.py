"""Keep a process to one core and to steady memory."""

import ctypes
import os
import sys

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_ARENA_MAX = -1, -3, -8


def use_one_core() -> None:
    """Call before importing NumPy or polars, whose idle threads spin. Scale with processes."""
    for name in ("OPENBLAS_NUM_THREADS", "POLARS_MAX_THREADS"):
        os.environ.setdefault(name, "1")
    # Each allocator would otherwise keep a pool of freed memory for every thread.
    os.environ.setdefault(
        "_RJEM_MALLOC_CONF", "narenas:1,tcache:false,dirty_decay_ms:250,muzzy_decay_ms:0"
    )
    os.environ.setdefault("NUMPY_MADVISE_HUGEPAGE", "0")
    if sys.platform == "linux":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_M_ARENA_MAX, 1)
        # Usual batches reuse their pages, since fresh ones are slow. Huge ones give theirs back.
        mallopt(_M_MMAP_THRESHOLD, 8 * 2**20)
        mallopt(_M_TRIM_THRESHOLD, 24 * 2**20)

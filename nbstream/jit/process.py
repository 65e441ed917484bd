"""Settings for a whole process whose threads take batches through kernels. A program that imports us keeps its own."""

import ctypes
import platform
import sys

import numpy as np

_TRIM_THRESHOLD, _MMAP_THRESHOLD, _ARENA_MAX = -1, -3, -8  # of glibc's mallopt


def tune_process() -> None:
    """Call before any thread starts."""
    # A batch needs the GIL back after each kernel, and by default would wait 5 ms each time.
    sys.setswitchinterval(0.001)
    # Each batch gets roomy buffers, touches little of them, and frees them.
    # In huge pages, the untouched parts would double the process's memory.
    np._core.multiarray._set_madvise_hugepage(False)  # type: ignore[attr-defined]
    # glibc would hand each buffer back to the system, and faulting it in again costs a tenth of a message's time.
    if platform.libc_ver()[0] == "glibc":
        for option, value in [(_TRIM_THRESHOLD, 64 * 2**20), (_MMAP_THRESHOLD, 32 * 2**20), (_ARENA_MAX, 1)]:
            ctypes.CDLL(None).mallopt(option, value)

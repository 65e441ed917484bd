"""Each batch gets roomy buffers, touches little of them, and frees them. Two defaults make that costly."""

import ctypes
import platform

import numpy as np

_TRIM_THRESHOLD, _MMAP_THRESHOLD, _ARENA_MAX = -1, -3, -8  # of glibc's mallopt


def reuse_buffers() -> None:
    """For a process of our own, before any thread starts."""
    # In huge pages, the untouched parts would double the process's memory.
    np._core.multiarray._set_madvise_hugepage(False)  # type: ignore[attr-defined]
    # glibc would hand each buffer back to the system, and faulting it in again costs a tenth of a message's time.
    if platform.libc_ver()[0] == "glibc":
        for option, value in [(_TRIM_THRESHOLD, 64 * 2**20), (_MMAP_THRESHOLD, 32 * 2**20), (_ARENA_MAX, 1)]:
            ctypes.CDLL(None).mallopt(option, value)

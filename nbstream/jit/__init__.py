"""How the hot loops are compiled.

Compiled code cannot allocate: its Python caller makes every array. It writes only through `jit.buffers`, which
checks, and it runs without the GIL. NUMBA_DISABLE_JIT=1 runs the same code as plain Python, for a debugger or fuzzer.
"""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numpy.typing import NDArray

from nbstream.jit.cache import KernelCache
from nbstream.jit.compiler import KernelCompiler, LargeKernelCompiler, declare_helper

Function = TypeVar("Function", bound=Callable[..., Any])

# Compiled code does integer arithmetic across widths that numpy's annotations would forbid.
Array = NDArray[Any]

# Without numba's runtime, handing an array to a function costs no reference counting.
_OPTIONS: dict[str, Any] = {"_nrt": False, "error_model": "numpy", "nogil": True, "no_cfunc_wrapper": True}


def kernel(function: Function) -> Function:
    """Compile a function that Python calls, keeping the machine code on disk where it can."""
    return _compile(function, _OPTIONS)


def brief_kernel(function: Function) -> Function:
    """A kernel that keeps the GIL: it is done sooner than it would get the GIL back."""
    return _compile(function, _OPTIONS | {"nogil": False})


def large_kernel(function: Function) -> Function:
    """A kernel that takes longer to compile than all the others, which a second process compiles meanwhile."""
    return _compile(function, _OPTIONS, LargeKernelCompiler)


def _compile(function: Function, options: dict[str, Any], compiler: type = KernelCompiler) -> Function:
    compiled: Any = numba.njit(pipeline_class=compiler, **options)(function)
    compiled._cache = KernelCache(function)
    return cast(Function, compiled)


def helper(function: Function) -> Function:
    """Let kernels call a function, with positional arguments. Python can still call it, uncompiled."""
    declare_helper(function)
    return function


def apart(function: Function) -> Function:
    """A helper that is never inlined, so that its loop has all the processor's registers to itself."""
    declare_helper(function, is_apart=True)
    return function


_MIX_1 = np.uint64(0xFF51AFD7ED558CCD)
_MIX_2 = np.uint64(0xC4CEB9FE1A85EC53)
_HALF = np.uint64(32)


@helper
def mix(value: np.uint64) -> np.uint64:
    """Spread every bit of a 64-bit value over all the others. Stored features depend on it."""
    value = (value ^ (value >> _HALF)) * _MIX_1
    value = (value ^ (value >> _HALF)) * _MIX_2
    return value ^ (value >> _HALF)

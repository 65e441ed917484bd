"""Copying, which the C library does best. Kernels call that; the Python here says what it does."""

from typing import Any

from numba import types
from numba.core import cgutils
from numba.extending import lower_builtin, type_callable

from nbstream.jit import Array
from nbstream.jit.views import is_contiguous, start_and_length


def move(data: Array, at: int, length: int, out: Array, to: int) -> None:
    """Unchecked, so only for `buffers.copy`."""
    out[to : to + length] = data[at : at + length]


@type_callable(move)
def _type_move(_: Any) -> Any:
    def signature(data: Any, at: Any, length: Any, out: Any, to: Any) -> Any:
        if is_contiguous(data) and is_contiguous(out) and data.dtype == out.dtype and out.mutable:
            return types.none(data, types.intp, types.intp, out, types.intp)
        return None

    return signature


@lower_builtin(move, types.Any, types.intp, types.intp, types.Any, types.intp)  # type: ignore[untyped-decorator]
def _call_memmove(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    data, at, length, out, to = arguments
    source = start_and_length(context, builder, signature.args[0], data)[0]
    target = start_and_length(context, builder, signature.args[3], out)[0]
    item_size = signature.args[0].dtype.bitwidth // 8
    cgutils.raw_memmove(builder, builder.gep(target, [to]), builder.gep(source, [at]), length, item_size)
    return context.get_dummy_value()

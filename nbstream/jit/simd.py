"""Read many bytes in one step, where a loop over each would end in a branch that the processor cannot foresee.

The Python here says what each function does; kernels get vector instructions. Those are slower in an array's last
`VECTOR_BYTES`, and never read past its end.
"""

import functools
import operator
import re
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import lower_builtin, type_callable

from nbstream.jit import Array
from nbstream.jit.instructions import BYTE, WORD, Code, Range, declare
from nbstream.jit.instructions import MARKED_BYTES as MARKED_BYTES
from nbstream.jit.instructions import VECTOR_BYTES as VECTOR_BYTES
from nbstream.jit.views import least

HASHED_BYTES, COUNTED_ITEMS = 16, 8
_SPACE, _CAPITALS = 32, (ord("A"), ord("Z"))

Reader = Callable[[Array, int, int], int]


def find(data: Array, at: int, end: int, byte: int) -> int:
    """The first index of a byte from `at` on, or `end`."""
    return next((index for index in range(at, end) if data[index] == byte), end)


def finder(wanted: bytes) -> Reader:
    """Make a function that gives the first index of any of these bytes in `data[at:end]`, or `end`.

    A space among them stands for control characters too.
    """
    return range_finder(*((0 if byte == _SPACE else byte, byte) for byte in wanted))


def range_finder(*ranges: Range) -> Reader:
    """The same, for the bytes in any of these ranges."""
    members = _members(ranges)

    def find_any(data: Array, at: int, end: int) -> int:
        return next((index for index in range(at, end) if data[index] in members), end)

    declare(find_any, lambda code, at, end: code.search(at, end, lambda at: code.is_in(code.load(at), ranges)))
    return find_any


def sequence_finder(*wanted: bytes) -> Reader:
    """The same, for where any of these short runs of bytes starts, in either case."""
    pattern, longest = re.compile(b"|".join(map(re.escape, wanted)), re.IGNORECASE), max(map(len, wanted))

    def find_sequence(data: Array, at: int, end: int) -> int:
        return found.start() if (found := pattern.search(data.data, at, end)) else end

    def generate(code: Code, start: Any, end: Any) -> Any:
        builder = code.builder

        def starts(at: Any) -> Any:
            vector, inside = code.load(at), code.bits_before(end, at)
            places = {byte: builder.and_(code.is_in(vector, _cases(byte)), inside) for byte in b"".join(wanted)}
            runs = ([builder.lshr(places[byte], WORD(index)) for index, byte in enumerate(run)] for run in wanted)
            bits = functools.reduce(builder.or_, (functools.reduce(builder.and_, run) for run in runs))
            return builder.and_(bits, WORD(2**step - 1))

        return code.search(start, end, starts, step := MARKED_BYTES - longest + 1)

    declare(find_sequence, generate)
    return find_sequence


def marker(*ranges: Range) -> Reader:
    """Make a function that gives a bit for each such byte among the first MARKED_BYTES of `data[at:end]`."""
    members = _members(ranges)

    def mark(data: Array, at: int, end: int) -> int:
        return sum(1 << index - at for index in range(at, min(end, at + MARKED_BYTES)) if data[index] in members)

    def generate(code: Code, at: Any, end: Any) -> Any:
        return code.builder.and_(code.is_in(code.load(at), ranges), code.bits_before(end, at))

    declare(mark, generate)
    return mark


def lowest_bit(bits: int) -> int:
    """Its position, or 64 if there is none."""
    return int(bits & -bits).bit_length() - 1 if bits else 64


def read_word(data: Array, at: int, end: int) -> int:
    """The first eight bytes of `data[at:end]`, or as many as it has, as a signed little-endian number."""
    return int.from_bytes(data[at : min(end, at + 8)].tobytes().ljust(8, b"\0"), "little", signed=True)


def hasher(base: int) -> Callable[[Array, int, int], np.uint64]:
    """Make a function that takes `data[at:end]`, in lower case, as the digits of a number, modulo 2**64.

    There may be up to HASHED_BYTES of them.
    """
    weights = [base**power % 2**64 for power in reversed(range(HASHED_BYTES))] + [0] * HASHED_BYTES

    def hash_digits(data: Array, at: int, end: int) -> np.uint64:
        digits = data[at:end].tobytes().lower()
        return np.uint64(sum(map(operator.mul, digits, weights[HASHED_BYTES - len(digits) :])) % 2**64)

    def generate(code: Code, at: Any, end: Any) -> Any:
        builder, narrow, wide = code.builder, ir.VectorType(BYTE, HASHED_BYTES), ir.VectorType(WORD, HASHED_BYTES)
        digits = code.load(at, narrow, HASHED_BYTES)
        are_capitals = builder.bitcast(code.is_in(digits, [_CAPITALS]), ir.VectorType(ir.IntType(1), HASHED_BYTES))
        digits = builder.select(are_capitals, builder.or_(digits, narrow(_SPACE)), digits)
        first_weight = builder.sub(WORD(HASHED_BYTES), builder.sub(end, at))
        products = builder.mul(builder.zext(digits, wide), code.load_constants(weights, first_weight, wide))
        return code.call(f"llvm.vector.reduce.add.v{HASHED_BYTES}i64", WORD, products)

    declare(hash_digits, generate, result=types.uint64)
    return hash_digits


def count_below(numbers: Array, at: np.uint64, limit: np.uint64) -> np.uint64:
    """How many of the COUNTED_ITEMS unsigned numbers from `at` on are less than the limit. All must be there."""
    return np.uint64(sum(numbers[int(at) + index] < limit for index in range(COUNTED_ITEMS)))


def prefetch(array: Array, index: np.uint64) -> None:
    """Start to load an element that will be needed soon. It reads nothing, so any index is safe."""


def _cases(byte: int) -> list[Range]:
    return [(form, form) for form in sorted({byte, *bytes([byte]).swapcase()})]


def _members(ranges: Iterable[Range]) -> set[int]:
    return {byte for first, last in ranges for byte in range(first, last + 1)}


def _find(code: Code, at: Any, end: Any, byte: Any) -> Any:
    builder, wanted = code.builder, code.repeated(code.builder.trunc(byte, BYTE), VECTOR_BYTES)
    return code.search(at, end, lambda at: builder.bitcast(builder.icmp_unsigned("==", code.load(at), wanted), WORD))


def _read_word(code: Code, at: Any, end: Any) -> Any:
    builder, word = code.builder, code.load(at, WORD, 8)
    length = least(builder, builder.sub(end, at), WORD(8))
    mask = builder.lshr(WORD(-1), builder.sub(WORD(64), builder.mul(length, WORD(8))))
    return code.unless_empty(length, builder.and_(word, mask))


def _count_below(code: Code, at: Any, limit: Any) -> Any:
    builder, numbers = code.builder, code.load_whole(at, ir.VectorType(WORD, COUNTED_ITEMS))
    are_below = builder.icmp_unsigned("<", numbers, code.repeated(limit, COUNTED_ITEMS))
    return builder.ctpop(builder.zext(builder.bitcast(are_below, ir.IntType(COUNTED_ITEMS)), WORD))


def _prefetch(code: Code, index: Any) -> Any:
    flags = map(cgutils.int32_t, (0, 3, 1))  # to read, into every cache, as data
    code.call("llvm.prefetch.p0", ir.VoidType(), code.address(index, BYTE), *flags)
    return WORD(0)


declare(find, _find)
declare(read_word, _read_word)
declare(count_below, _count_below, types.uint64, types.uint64)
declare(prefetch, _prefetch, types.uint64, types.uint64)
type_callable(lowest_bit)(lambda _: lambda bits: types.int64(types.int64))
lower_builtin(lowest_bit, types.int64)(lambda _, builder, __, bits: builder.cttz(*bits, cgutils.false_bit))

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
from nbstream.jit.views import is_contiguous, least, start_and_length

VECTOR_BYTES = 64
MARKED_BYTES = VECTOR_BYTES - 1  # a bit for each still makes a positive number
HASHED_BYTES, COUNTED_ITEMS = 16, 8
_SPACE, _CAPITALS = 32, (ord("A"), ord("Z"))
_BYTE, _WORD = ir.IntType(8), ir.IntType(64)
_VECTOR = ir.VectorType(_BYTE, VECTOR_BYTES)

Reader = Callable[[Array, int, int], int]
Range = tuple[int, int]  # of bytes, with both its ends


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

    _declare(find_any, lambda code, at, end: code.search(at, end, lambda at: code.is_in(code.load(at), ranges)))
    return find_any


def sequence_finder(*wanted: bytes) -> Reader:
    """The same, for where any of these short runs of bytes starts, in either case."""
    pattern, longest = re.compile(b"|".join(map(re.escape, wanted)), re.IGNORECASE), max(map(len, wanted))

    def find_sequence(data: Array, at: int, end: int) -> int:
        return found.start() if (found := pattern.search(data.data, at, end)) else end

    def generate(code: "_Code", start: Any, end: Any) -> Any:
        builder = code.builder

        def starts(at: Any) -> Any:
            vector, inside = code.load(at), code.bits_before(end, at)
            places = {byte: builder.and_(code.is_in(vector, _cases(byte)), inside) for byte in b"".join(wanted)}
            runs = ([builder.lshr(places[byte], _WORD(index)) for index, byte in enumerate(run)] for run in wanted)
            bits = functools.reduce(builder.or_, (functools.reduce(builder.and_, run) for run in runs))
            return builder.and_(bits, _WORD(2**step - 1))

        return code.search(start, end, starts, step := MARKED_BYTES - longest + 1)

    _declare(find_sequence, generate)
    return find_sequence


def marker(*ranges: Range) -> Reader:
    """Make a function that gives a bit for each such byte among the first MARKED_BYTES of `data[at:end]`."""
    members = _members(ranges)

    def mark(data: Array, at: int, end: int) -> int:
        return sum(1 << index - at for index in range(at, min(end, at + MARKED_BYTES)) if data[index] in members)

    def generate(code: "_Code", at: Any, end: Any) -> Any:
        return code.builder.and_(code.is_in(code.load(at), ranges), code.bits_before(end, at))

    _declare(mark, generate)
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

    def generate(code: "_Code", at: Any, end: Any) -> Any:
        builder, narrow, wide = code.builder, ir.VectorType(_BYTE, HASHED_BYTES), ir.VectorType(_WORD, HASHED_BYTES)
        digits = code.load(at, narrow, HASHED_BYTES)
        are_capitals = builder.bitcast(code.is_in(digits, [_CAPITALS]), ir.VectorType(ir.IntType(1), HASHED_BYTES))
        digits = builder.select(are_capitals, builder.or_(digits, narrow(_SPACE)), digits)
        first_weight = builder.sub(_WORD(HASHED_BYTES), builder.sub(end, at))
        products = builder.mul(builder.zext(digits, wide), code.load_constants(weights, first_weight, wide))
        return code.call(f"llvm.vector.reduce.add.v{HASHED_BYTES}i64", _WORD, products)

    _declare(hash_digits, generate, result=types.uint64)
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


class _Code:
    """Writes the instructions that read one array."""

    def __init__(self, context: Any, builder: Any, kind: Any, array: Any) -> None:
        self._context, self.builder = context, builder
        self._start, self._length = start_and_length(context, builder, kind, array)

    def load(self, at: Any, kind: Any = _VECTOR, size: int = VECTOR_BYTES) -> Any:
        """Near the array's end it loads a copy, filled up with zeros."""
        builder = self.builder
        if self._context.enable_boundscheck:  # only the start can be wrong
            cgutils.do_boundscheck(self._context, builder, least(builder, at, _WORD(0)), _WORD(1))
        if not hasattr(builder, "copy_of_end"):
            with builder.goto_entry_block():
                builder.copy_of_end = builder.alloca(_BYTE, VECTOR_BYTES)
        address, left, before = self.address(at, _BYTE), builder.sub(self._length, at), builder.block
        with builder.if_then(builder.icmp_signed("<", left, _WORD(size)), likely=False):
            builder.store(_VECTOR(0), builder.bitcast(builder.copy_of_end, _VECTOR.as_pointer()), align=1)
            cgutils.raw_memcpy(builder, builder.copy_of_end, address, self.unless_empty(left, left), 1)
            copied = builder.block
        source = builder.phi(address.type)
        source.add_incoming(address, before)
        source.add_incoming(builder.copy_of_end, copied)
        return builder.load(builder.bitcast(source, kind.as_pointer()), align=1, typ=kind)

    def load_whole(self, at: Any, kind: Any) -> Any:
        if self._context.enable_boundscheck:
            cgutils.do_boundscheck(
                self._context, self.builder, self.builder.add(at, _WORD(kind.count - 1)), self._length
            )
        return self.builder.load(self.address(at, kind), align=1, typ=kind)

    def address(self, at: Any, kind: Any) -> Any:
        return self.builder.bitcast(self.builder.gep(self._start, [at]), kind.as_pointer())

    def bits_before(self, end: Any, at: Any) -> Any:
        length = least(self.builder, self.builder.sub(end, at), _WORD(MARKED_BYTES))
        return self.unless_empty(length, self.builder.not_(self.builder.shl(_WORD(-1), length)))

    def load_constants(self, numbers: list[int], at: Any, kind: Any) -> Any:
        table = cgutils.global_constant(self.builder, "constants", ir.ArrayType(_WORD, len(numbers))(numbers))
        address = self.builder.bitcast(self.builder.gep(table, [_WORD(0), at]), kind.as_pointer())
        return self.builder.load(address, align=8, typ=kind)

    def call(self, name: str, result: Any, *arguments: Any) -> Any:
        kind = ir.FunctionType(result, [argument.type for argument in arguments])
        return self.builder.call(cgutils.get_or_insert_function(self.builder.module, kind, name), arguments)

    def is_in(self, vector: Any, ranges: Iterable[Range]) -> Any:
        builder, kind = self.builder, vector.type
        inside = (builder.icmp_unsigned("<=", builder.sub(vector, kind(low)), kind(high - low)) for low, high in ranges)
        return builder.bitcast(functools.reduce(builder.or_, inside), ir.IntType(kind.count))

    def repeated(self, value: Any, count: int) -> Any:
        kind, index = ir.VectorType(value.type, count), cgutils.int32_t
        first = self.builder.insert_element(kind(ir.Undefined), value, index(0))
        return self.builder.shuffle_vector(first, kind(ir.Undefined), ir.VectorType(index, count)(None))

    def unless_empty(self, length: Any, value: Any) -> Any:
        return self.builder.select(self.builder.icmp_signed(">", length, _WORD(0)), value, _WORD(0))

    def search(self, start: Any, end: Any, test: Callable[[Any], Any], step: int = VECTOR_BYTES) -> Any:
        builder = self.builder
        entry, turn, load, done = builder.block, *(builder.append_basic_block() for _ in range(3))
        builder.branch(turn)
        builder.position_at_end(turn)
        at = builder.phi(_WORD)
        builder.cbranch(builder.icmp_signed("<", at, end), load, done)

        builder.position_at_end(load)
        bits = test(at)
        found, following = builder.add(at, builder.cttz(bits, cgutils.false_bit)), builder.add(at, _WORD(step))
        loaded = builder.block
        builder.cbranch(builder.icmp_signed("==", bits, _WORD(0)), turn, done)
        at.add_incoming(start, entry)
        at.add_incoming(following, loaded)

        builder.position_at_end(done)
        index = builder.phi(_WORD)
        index.add_incoming(end, turn)
        index.add_incoming(found, loaded)
        return least(builder, index, end)


def _find(code: _Code, at: Any, end: Any, byte: Any) -> Any:
    builder, wanted = code.builder, code.repeated(code.builder.trunc(byte, _BYTE), VECTOR_BYTES)
    return code.search(at, end, lambda at: builder.bitcast(builder.icmp_unsigned("==", code.load(at), wanted), _WORD))


def _read_word(code: _Code, at: Any, end: Any) -> Any:
    builder, word = code.builder, code.load(at, _WORD, 8)
    length = least(builder, builder.sub(end, at), _WORD(8))
    mask = builder.lshr(_WORD(-1), builder.sub(_WORD(64), builder.mul(length, _WORD(8))))
    return code.unless_empty(length, builder.and_(word, mask))


def _count_below(code: _Code, at: Any, limit: Any) -> Any:
    builder, numbers = code.builder, code.load_whole(at, ir.VectorType(_WORD, COUNTED_ITEMS))
    are_below = builder.icmp_unsigned("<", numbers, code.repeated(limit, COUNTED_ITEMS))
    return builder.ctpop(builder.zext(builder.bitcast(are_below, ir.IntType(COUNTED_ITEMS)), _WORD))


def _prefetch(code: _Code, index: Any) -> Any:
    flags = map(cgutils.int32_t, (0, 3, 1))  # to read, into every cache, as data
    code.call("llvm.prefetch.p0", ir.VoidType(), code.address(index, _BYTE), *flags)
    return _WORD(0)


def _declare(
    function: Callable[..., Any],
    generate: Callable[..., Any],
    item: Any = types.uint8,
    number: Any = types.int64,
    result: Any = None,
) -> None:
    """The function takes an array of `item`, and then numbers; it returns one."""
    numbers = [number] * (function.__code__.co_argcount - 1)

    @functools.wraps(function, assigned=())  # numba reads the parameters
    def signature(array: Any, *_: Any) -> Any:
        return (result or number)(array, *numbers) if is_contiguous(array) and array.dtype == item else None

    @lower_builtin(function, types.Any, *numbers)  # type: ignore[untyped-decorator]
    def lowering(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return generate(_Code(context, builder, signature.args[0], arguments[0]), *arguments[1:])

    type_callable(function)(lambda _: signature)


_declare(find, _find)
_declare(read_word, _read_word)
_declare(count_below, _count_below, types.uint64, types.uint64)
_declare(prefetch, _prefetch, types.uint64, types.uint64)
type_callable(lowest_bit)(lambda _: lambda bits: types.int64(types.int64))
lower_builtin(lowest_bit, types.int64)(lambda _, builder, __, bits: builder.cttz(*bits, cgutils.false_bit))

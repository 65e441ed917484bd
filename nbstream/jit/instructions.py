"""How the functions of `simd` are written as LLVM's instructions, which it then fits to any processor."""

import functools
from collections.abc import Callable, Iterable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import lower_builtin, type_callable

from nbstream.jit.views import is_contiguous, least, start_and_length

VECTOR_BYTES = 64
MARKED_BYTES = VECTOR_BYTES - 1  # a bit for each still makes a positive number
BYTE, WORD = ir.IntType(8), ir.IntType(64)
VECTOR = ir.VectorType(BYTE, VECTOR_BYTES)

Range = tuple[int, int]  # of bytes, with both its ends


class Code:
    """Writes the instructions that read one array."""

    def __init__(self, context: Any, builder: Any, kind: Any, array: Any) -> None:
        self._context, self.builder = context, builder
        self._start, self._length = start_and_length(context, builder, kind, array)

    def load(self, at: Any, kind: Any = VECTOR, size: int = VECTOR_BYTES) -> Any:
        """Near the array's end it loads a copy, filled up with zeros."""
        builder = self.builder
        if self._context.enable_boundscheck:  # only the start can be wrong
            cgutils.do_boundscheck(self._context, builder, least(builder, at, WORD(0)), WORD(1))
        if not hasattr(builder, "copy_of_end"):
            with builder.goto_entry_block():
                builder.copy_of_end = builder.alloca(BYTE, VECTOR_BYTES)
        address, left, before = self.address(at, BYTE), builder.sub(self._length, at), builder.block
        with builder.if_then(builder.icmp_signed("<", left, WORD(size)), likely=False):
            builder.store(VECTOR(0), builder.bitcast(builder.copy_of_end, VECTOR.as_pointer()), align=1)
            cgutils.raw_memcpy(builder, builder.copy_of_end, address, self.unless_empty(left, left), 1)
            copied = builder.block
        source = builder.phi(address.type)
        source.add_incoming(address, before)
        source.add_incoming(builder.copy_of_end, copied)
        return builder.load(builder.bitcast(source, kind.as_pointer()), align=1, typ=kind)

    def load_whole(self, at: Any, kind: Any) -> Any:
        if self._context.enable_boundscheck:
            cgutils.do_boundscheck(
                self._context, self.builder, self.builder.add(at, WORD(kind.count - 1)), self._length
            )
        return self.builder.load(self.address(at, kind), align=1, typ=kind)

    def address(self, at: Any, kind: Any) -> Any:
        return self.builder.bitcast(self.builder.gep(self._start, [at]), kind.as_pointer())

    def bits_before(self, end: Any, at: Any) -> Any:
        length = least(self.builder, self.builder.sub(end, at), WORD(MARKED_BYTES))
        return self.unless_empty(length, self.builder.not_(self.builder.shl(WORD(-1), length)))

    def load_constants(self, numbers: list[int], at: Any, kind: Any) -> Any:
        table = cgutils.global_constant(self.builder, "constants", ir.ArrayType(WORD, len(numbers))(numbers))
        address = self.builder.bitcast(self.builder.gep(table, [WORD(0), at]), kind.as_pointer())
        return self.builder.load(address, align=8, typ=kind)

    def call(self, name: str, result: Any, *arguments: Any) -> Any:
        kind = ir.FunctionType(result, [argument.type for argument in arguments])
        return self.builder.call(cgutils.get_or_insert_function(self.builder.module, kind, name), arguments)

    def is_in(self, vector: Any, ranges: Iterable[Range]) -> Any:
        """A bit for each byte."""
        builder, kind = self.builder, vector.type
        inside = (builder.icmp_unsigned("<=", builder.sub(vector, kind(low)), kind(high - low)) for low, high in ranges)
        return builder.bitcast(functools.reduce(builder.or_, inside), ir.IntType(kind.count))

    def repeated(self, value: Any, count: int) -> Any:
        kind, index = ir.VectorType(value.type, count), cgutils.int32_t
        first = self.builder.insert_element(kind(ir.Undefined), value, index(0))
        return self.builder.shuffle_vector(first, kind(ir.Undefined), ir.VectorType(index, count)(None))

    def unless_empty(self, length: Any, value: Any) -> Any:
        return self.builder.select(self.builder.icmp_signed(">", length, WORD(0)), value, WORD(0))

    def search(self, start: Any, end: Any, test: Callable[[Any], Any], step: int = VECTOR_BYTES) -> Any:
        """The first index whose bit is set, or `end`. `test` gives the bits from an index on."""
        builder = self.builder
        entry, turn, load, done = builder.block, *(builder.append_basic_block() for _ in range(3))
        builder.branch(turn)
        builder.position_at_end(turn)
        at = builder.phi(WORD)
        builder.cbranch(builder.icmp_signed("<", at, end), load, done)

        builder.position_at_end(load)
        bits = test(at)
        found, following = builder.add(at, builder.cttz(bits, cgutils.false_bit)), builder.add(at, WORD(step))
        loaded = builder.block
        builder.cbranch(builder.icmp_signed("==", bits, WORD(0)), turn, done)
        at.add_incoming(start, entry)
        at.add_incoming(following, loaded)

        builder.position_at_end(done)
        index = builder.phi(WORD)
        index.add_incoming(end, turn)
        index.add_incoming(found, loaded)
        return least(builder, index, end)


def declare(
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
        return generate(Code(context, builder, signature.args[0], arguments[0]), *arguments[1:])

    type_callable(function)(lambda _: signature)

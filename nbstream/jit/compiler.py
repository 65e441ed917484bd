"""Compile a kernel and all its helpers as one program. It builds on numba's insides, hence the pinned version.

Left to itself, numba optimises each helper and makes machine code for it, and does so again in every function that
calls it, however indirectly. Here a helper is only translated, and its kernel optimises the whole once.
"""

import contextlib
import functools
import gc
import logging
from collections.abc import Callable, Iterator
from typing import Any

from llvmlite import binding
from numba import types
from numba.core import callconv, codegen, compiler, compiler_machinery, lowering, registry, typed_passes
from numba.core.typing import templates
from numba.extending import lower_builtin

from nbstream.jit.cache import KernelCache
from nbstream.jit.meanwhile import compiling_the_rest

# They serve closures, context managers, inlining by numba and the like, none of which a kernel has.
_IDLE_PASSES = frozenset(
    [
        "with_lifting",
        "inline_closure_likes",
        "make_function_op_code_to_jit_function",
        "inline_inlinables",
        "find_literally",
        "literal_unroll",
        "LiteralPropagation",
        "inline_overloads",
        "nopython_rewrites",
        "ir_legalization",  # it marks where each variable dies, for reference counting
    ]
)
_LONGEST_INLINED = 900  # instructions, before any is optimised away


def declare_helper(function: Callable[..., Any], is_apart: bool = False) -> None:
    class Typing(templates.AbstractTemplate):
        key = staticmethod(function)

        def generic(self, arguments: Any, keywords: Any) -> Any:
            return None if keywords else _translate(function, tuple(map(_widen, arguments)), is_apart).signature

    templates.infer_global(function, types.Function(Typing))

    @lower_builtin(function, types.VarArg(types.Any))  # type: ignore[untyped-decorator]
    def call(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        translated = _translate(function, signature.args, is_apart)
        context.add_linking_libs([translated.library, *translated.library.callees])
        return _call(context, builder, translated.fndesc, signature, arguments)


def _call(context: Any, builder: Any, callee: Any, signature: Any, arguments: Any) -> Any:
    """A kernel catches nothing, so an error needs no decoding: the caller passes it on as it is."""
    function = context.declare_function(builder.module, callee)
    with builder.goto_entry_block():
        result = builder.alloca(function.args[0].type.pointee)
    flattened = context.get_arg_packer(signature.args).as_arguments(builder, arguments)
    status = builder.call(function, [result, builder.function.args[1], *flattened])
    failed = [builder.icmp_signed("!=", status, code) for code in (callconv.RETCODE_OK, callconv.RETCODE_NONE)]
    with builder.if_then(builder.and_(*failed), likely=False):
        builder.ret(status)
    return context.get_returned_value(builder, signature.return_type, builder.load(result))


def _widen(kind: Any) -> Any:
    """Each other type of argument would be one more copy of the helper."""
    kind = types.unliteral(kind)
    return types.int64 if isinstance(kind, types.Integer) and kind != types.uint64 else kind


@functools.cache
def _translate(function: Callable[..., Any], arguments: tuple[Any, ...], is_apart: bool) -> Any:
    flags: Any = compiler.Flags()
    flags.no_compile = flags.no_cpython_wrapper = flags.no_cfunc_wrapper = True
    flags.nrt, flags.error_model = False, "numpy"
    typing, target = registry.cpu_target.typing_context, registry.cpu_target.target_context
    library = _HelperLibrary(target.codegen(), function.__qualname__)
    library.longest_inlined = 0 if is_apart else _LONGEST_INLINED
    return compiler.compile_extra(typing, target, function, arguments, None, flags, {}, library, _Compiler)


class _Library(codegen.JITCodeLibrary):
    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout  # and no more


class _HelperLibrary(_Library):
    longest_inlined: int

    @property
    def callees(self) -> list[Any]:
        """Direct or not, since each call adds the callee's own."""
        return list(dict.fromkeys(self._linking_libraries))

    def add_ir_module(self, module: Any) -> None:
        # A long helper gains little from being inlined, and would be optimised again inside each caller.
        for function in module.functions:
            if sum(len(block.instructions) for block in function.blocks) > self.longest_inlined:
                function.attributes.add("noinline")
        super().add_ir_module(module)

    def finalize(self) -> None:
        self._finalized = True

    def _get_module_for_linking(self) -> Any:
        return self._final_module


class _KernelLibrary(_Library):
    def _optimize_final_module(self) -> None:
        # What nobody else can call may be inlined, specialised and dropped freely.
        helpers = [each for each in self._linking_libraries if isinstance(each, _HelperLibrary)]
        for library in dict.fromkeys(helpers):
            for function in library.get_defined_functions():
                if function.linkage == binding.Linkage.external:
                    self.get_function(function.name).linkage = "internal"
        passes, builder = self._codegen._module_pass_manager()
        passes.run(self._final_module, builder)

    def _get_module_for_linking(self) -> Any:
        """No kernel calls another, so only the names are cached. Parsing the code cost each start 20 MB."""
        names = (each.name for each in self.get_defined_functions() if each.linkage == binding.Linkage.external)
        return binding.parse_assembly("\n".join(f'@"{name}" = global i8 0' for name in names))


class _Lower(lowering.Lower):
    """Leaves out numba's work for debuggers, reference counts, and operators on constants of other types."""

    def lower_binop(self, result_type: Any, expression: Any, operator: Any) -> Any:
        signature, operands = self.fndesc.calltypes[expression], (expression.lhs.name, expression.rhs.name)
        if not all(type(each) is types.Integer for each in signature.args):
            return super().lower_binop(result_type, expression, operator)
        values = [self._load_as(name, kind) for name, kind in zip(operands, signature.args, strict=True)]
        result = self.context.get_function(operator, signature)(self.builder, values)
        return self.context.cast(self.builder, result, signature.return_type, result_type)

    def _load_as(self, name: str, kind: Any) -> Any:
        return self.context.cast(self.builder, self.loadvar(name), self.typeof(name), kind)

    def alloca(self, name: str, kind: Any) -> Any:
        with self.builder.goto_entry_block():
            return self.builder.alloca(self.context.get_value_type(kind))

    def delvar(self, name: str) -> None:
        pass


@compiler_machinery.register_pass(mutates_CFG=True, analysis_only=False)
class _Lowering(typed_passes.NativeLowering):
    _name, lowering_class = "nbstream_lowering", _Lower


class _Compiler(compiler.CompilerBase):
    def define_pipelines(self) -> list[Any]:
        pipeline = compiler.DefaultPassBuilder.define_nopython_pipeline(self.state)
        pipeline.passes = [
            (_Lowering if step is typed_passes.NativeLowering else step, title)
            for step, title in pipeline.passes
            if step.name() not in _IDLE_PASSES
        ]
        pipeline.finalize()
        return [pipeline]


@functools.cache
def _announce() -> None:
    logging.getLogger("nbstream").info("compiling the kernels; only the first run after an install waits for this")


class KernelCompiler(_Compiler):
    def compile_extra(self, function: Callable[..., Any]) -> Any:
        _announce()
        self.state.library = _KernelLibrary(self.state.targetctx.codegen(), function.__qualname__)
        self.state.library.enable_object_caching()
        with _without_collecting(), _remembering_types(self.state.typingctx):
            return super().compile_extra(function)


class LargeKernelCompiler(KernelCompiler):
    def compile_extra(self, function: Callable[..., Any]) -> Any:
        with compiling_the_rest(KernelCache(function).cache_path):
            return super().compile_extra(function)


@contextlib.contextmanager
def _without_collecting() -> Iterator[None]:
    """The compiler makes millions of objects, and nearly all stay alive."""
    was_collecting = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_collecting:
            gc.enable()


@contextlib.contextmanager
def _remembering_types(typing: Any) -> Iterator[None]:
    """numba works out anew, for each `+` and `<`, what it does with two integers."""
    resolve = typing.resolve_function_type
    recall = functools.cache(lambda function, arguments: resolve(function, arguments, {}))

    def remembering(function: Any, arguments: Any, keywords: Any) -> Any:
        is_by_types = not keywords and all(isinstance(each, types.Type) for each in arguments)
        return recall(function, tuple(arguments)) if is_by_types else resolve(function, arguments, keywords)

    typing.resolve_function_type = remembering
    try:
        yield
    finally:
        typing.resolve_function_type = resolve

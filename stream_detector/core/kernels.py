"""Compiles hot loops with numba on first use, and caches them on disk until their source changes."""

import functools
import hashlib
import logging
import re
from collections.abc import Callable
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from llvmlite import binding
from numba.core import caching, codegen, compiler, event, runtime
from numba.core.compiler_lock import global_compiler_lock
from numba.extending import intrinsic

_Arrays = TypeVar("_Arrays")
_Function = TypeVar("_Function", bound=Callable[..., Any])

_PACKAGE = __name__.partition(".")[0]
_ROOT = Path(__file__).parents[2]
_IMPORT = re.compile(rf"^from ({_PACKAGE}[\w.]*) import (\([^)]*|.*)", re.MULTILINE)


def kernel(function: _Function) -> _Function:
    """Compile a function. There is no fast-math: it would let results depend on where a batch ends."""
    return _compiled(function, fastmath=False)


def inner_kernel(function: _Function) -> _Function:
    """Compile a function that only kernels call, and that allocates nothing. It becomes part of each that calls it."""
    options = {
        "no_cpython_wrapper": True,
        "no_cfunc_wrapper": True,
        "_nrt": False,
        "forceinline": True,
        "pipeline_class": _InnerCompiler,
    }
    dispatcher = numba.njit(error_model="numpy", **options)(function)
    # numba would compile it again for each constant that it is called with.
    typed = dispatcher.get_call_template
    dispatcher.get_call_template = lambda types, named: typed(list(map(numba.types.unliteral, types)), named)
    return cast(_Function, dispatcher)


def fitting_kernel(function: _Function) -> _Function:
    """Compile a function whose sums may be reordered to vectorise. Only for fits, which no batch's end can cut."""
    return _compiled(function, fastmath={"reassoc"})


def fused_kernel(function: _Function) -> _Function:
    """Compile a function that may multiply and add in one step. Only for loops that are the same for every record."""
    return _compiled(function, fastmath={"contract"})


def summing_kernel(function: _Function) -> _Function:
    """Compile a function that may do both. Only for sums within one record, whose order no batch's end can change."""
    return _compiled(function, fastmath={"reassoc", "contract"})


def _borrowed(_: Any, kind: Any) -> Any:
    """Give a kernel arrays, or tuples of them, with no owner. Whoever calls it must keep them alive.

    Each use of an owned array counts a reference atomically, which can cost more than a short kernel's work.
    """

    def without_owner(builder: Any, kind: Any, value: Any) -> Any:
        if isinstance(kind, numba.types.Array):
            return builder.insert_value(value, value.type.elements[0](None), 0)
        for index, member in enumerate(kind if isinstance(kind, numba.types.BaseTuple) else ()):
            value = builder.insert_value(
                value, without_owner(builder, member, builder.extract_value(value, index)), index
            )
        return value

    return kind(kind), lambda _, builder, __, values: without_owner(builder, kind, values[0])


borrowed: Callable[[_Arrays], _Arrays] = intrinsic(_borrowed)


def _compiled(function: _Function, fastmath: bool | set[str]) -> _Function:
    options = {"no_cfunc_wrapper": True, "forceinline": True, "pipeline_class": _OuterCompiler}
    dispatcher = numba.njit(nogil=True, error_model="numpy", fastmath=fastmath, **options)(function)
    if function.__closure__ is None:  # A closure is compiled into the kernel that calls it, and cached there.
        with suppress(RuntimeError):  # No folder can be written, so every run compiles.
            dispatcher._cache = _Cache(function)
            dispatcher.compile = functools.partial(dispatcher._cache.in_turn, dispatcher.compile)
    return cast(_Function, dispatcher)


class _InnerLibrary(codegen.JITCodeLibrary):  # type: ignore[misc]
    """Code that is kept only to be linked into its callers.

    numba would optimise it and make machine code of it, with all that it calls, and again at each level of calls.
    """

    _final_module: Any

    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._final_module.data_layout

    def _optimize_final_module(self) -> None:
        self._finalized = True
        self._get_module_for_linking()  # It is kept from here on.
        environments = (str(each) for each in self._final_module.global_variables if "NumbaEnv" in each.name)
        self._final_module, self._finalized = binding.parse_assembly("\n".join(environments)), False


class _InnerCompiler(compiler.Compiler):  # type: ignore[misc]
    def define_pipelines(self) -> Any:
        self.state.library = _InnerLibrary(self.state.targetctx.codegen(), self.state.func_id.func_qualname)
        return super().define_pipelines()


class _OuterLibrary(codegen.JITCodeLibrary):  # type: ignore[misc]
    """Spends no time on improving the code that unpacks a call from Python, or on functions that are only declared."""

    def add_ir_module(self, module: Any) -> None:
        for function in module.functions:
            if module.name == "wrapper" and function.name.startswith("_ZN7cpython"):
                function.attributes.add("noinline")
                function.attributes.add("optnone")
        super().add_ir_module(module)

    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._final_module.data_layout
        for function in module.functions:
            if module.name != "wrapper" and not function.is_declaration:
                passes, builder = self._codegen._function_pass_manager()
                passes.run(function, builder)


class _OuterCompiler(compiler.Compiler):  # type: ignore[misc]
    """Treats numba's own functions, such as its `np.empty` for each type, as it does inner kernels."""

    def compile_extra(self, function: Callable[..., Any]) -> Any:
        generator = self.state.targetctx.codegen()
        self.state.library = _OuterLibrary(generator, function.__qualname__)
        self.state.library.enable_object_caching()
        usual, generator._library_class = generator._library_class, _InnerLibrary
        try:
            return super().compile_extra(function)
        finally:
            generator._library_class = usual


class _Cache(caching.FunctionCache):  # type: ignore[misc]
    """numba's cache, made to notice a change in any module of ours that the kernel's module imports.

    numba looks at the kernel's own file alone, though it compiles in the kernels and constants of other files.
    """

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        stamp = _source_digest(Path(function.__code__.co_filename))
        self._cache_file = caching.IndexDataCacheFile(self.cache_path, self._impl.filename_base, stamp)
        # Only the version is compared before an index is unpickled, which fails if it names a class that is gone.
        self._cache_file._version = numba.__version__, stamp

    def in_turn(self, load_or_compile: Callable[[Any], Any], signature: Any) -> Any:
        """Wait for any other process that is compiling the kernel, and so load its work rather than repeat it."""
        with global_compiler_lock, ExitStack() as stack:
            with suppress(OSError, ImportError):  # The folder is gone, or it or the system has no such locks.
                import fcntl

                lock = stack.enter_context(Path(self.cache_path, f"{self._impl.filename_base}.lock").open("a"))
                fcntl.flock(lock, fcntl.LOCK_EX)
            return load_or_compile(signature)

    def save_overload(self, signature: Any, result: Any) -> None:
        if not self._cache_file._load_index():  # The index is written first. If we end then, it must not name old code.
            for stale in Path(self.cache_path).glob(f"{self._impl.filename_base}.*.nbc"):
                stale.unlink(missing_ok=True)
        super().save_overload(signature, result)

    def load_overload(self, signature: Any, context: Any) -> Any:
        """Load machine code. numba would first import all that it compiles with, for a third of a second."""
        runtime.rtsys.initialize(context)
        with self._guard_against_spurious_io_errors():
            return self._load_overload(signature, context)


@functools.cache
def _source_digest(module: Path) -> bytes:
    """Hash a module, and every module of ours that it imports, directly or not."""
    found, waiting = {module}, [module]
    while waiting:
        waiting += (new := _imports(waiting.pop()) - found)
        found |= new
    return hashlib.sha256(b"".join(map(_source, sorted(found)))).digest()


@functools.cache
def _imports(module: Path) -> set[Path]:
    """Find our files that a module imports. The project writes every such import as `from package import name`."""
    stems = []
    for package, names in _IMPORT.findall(_source(module).decode()):
        folder = _ROOT.joinpath(*package.split("."))
        stems += [folder, folder / "__init__", *(folder / name for name in re.findall(r"\b[a-z]\w*", names))]
    return {file for stem in stems if (file := stem.with_suffix(".py")).is_file()}


@functools.cache
def _source(module: Path) -> bytes:
    return module.read_bytes()


class _CompilationNotice(event.Listener):  # type: ignore[misc]
    """Says once that kernels are being compiled, so that the wait is not taken for a hang."""

    said = False

    def on_start(self, started: Any) -> None:
        if not self.said and started.data["dispatcher"].py_func.__module__.startswith(_PACKAGE):
            self.said = True
            logging.getLogger(_PACKAGE).warning("Compiling for this machine. Later runs will start at once.")

    def on_end(self, _: Any) -> None:
        pass


event.register("numba:compile", _CompilationNotice())

"""How kernels are written: as methods of named tuples that hold preallocated arrays.

A `@kernel` method can be called from Python and from other kernels alike, so a role composes its
parts by nesting tuples and numba picks each part's code by its type. Kernels never allocate. That
lets reference counting be turned off, which would otherwise cost more than a learning step.
Such a tuple needs at least one field, and a class name that no other one has.
"""

import itertools
import os
import secrets
from collections.abc import Callable
from functools import partial, wraps
from typing import Any, cast

import numba
from llvmlite import ir
from numba.core import cgutils
from numba.core.bytecode import FunctionIdentity
from numba.extending import intrinsic, is_jitted, overload_method, register_jitable

from .arrays import Array
from .kernel_cache import KernelCache
from .operating_system import refuse_windows

_OPTIONS = {"_nrt": False, "error_model": "numpy"}
_METHOD_ARGUMENTS: dict[str, int] = {}
_UNTESTED_NUMBA = (
    f"numba {numba.__version__} does not number its symbols with FunctionIdentity._unique_ids, so "
    "cached kernels could give wrong results: install the numba that Tutelage requires"
)


def _number_symbols_at_random() -> None:
    """numba numbers its symbols from 1 in every process.

    Cached code that two processes compiled for different record layouts could so share a symbol,
    and the wrong one would run.
    """
    first = secrets.randbits(48) + 2**48
    FunctionIdentity._unique_ids = itertools.count(first)
    if getattr(FunctionIdentity.from_function(lambda: None), "unique_id", None) != first:
        raise ImportError(_UNTESTED_NUMBA)


refuse_windows()
if not hasattr(FunctionIdentity, "_unique_ids"):
    raise ImportError(_UNTESTED_NUMBA)
_number_symbols_at_random()
os.register_at_fork(after_in_child=_number_symbols_at_random)


def kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile a function or a named tuple's method on first use, and cache it on disk."""
    compiled = numba.njit(nogil=True, **_OPTIONS)(function)
    compiled._cache = KernelCache(function)
    if "." in function.__qualname__:
        _allow_method(function)
    return cast(Function, compiled)


def inline[Function: Callable[..., Any]](function: Function) -> Function:
    """Let kernels call a function. Called from Python, it runs as Python."""
    return cast(Function, register_jitable(forceinline=True, **_OPTIONS)(function))


def bind[Role](role: Role) -> Role:
    """The same role, for Python code that calls it at every tick, always with the same types.

    numba works out the types of a call's arguments each time, which takes longer than a tick of
    fifty lanes. Here it does so once.
    """
    return cast(Role, _Bound(role))


class _Bound:
    def __init__(self, role: object) -> None:
        self._role = role

    def __getattr__(self, name: str) -> Any:
        found = getattr(self._role, name)
        method: Any = getattr(found, "__func__", None)

        def first_call(*arguments: object) -> Any:
            types = tuple(map(numba.typeof, (self._role, *arguments)))
            setattr(self, name, partial(method.compile(types), self._role))
            return getattr(self, name)(*arguments)

        setattr(self, name, first_call if is_jitted(method) else found)
        return getattr(self, name)


@inline
def copy(source: Array, target: Array) -> None:
    """Slice assignment for kernels, since numba's own allocates."""
    for i in range(len(source)):
        target[i] = source[i]


@intrinsic  # type: ignore[untyped-decorator]
def prefetch(_: Any, array: Any, row: Any, column: Any) -> Any:
    """In a kernel, `prefetch(array, row, column)` starts that element on its way to the cache."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        view = context.make_array(array)(context, builder, arguments[0])
        place = [context.cast(builder, arguments[i], signature.args[i], numba.intp) for i in (1, 2)]
        address = cgutils.get_item_pointer(context, builder, array, view, place)
        flags = [cgutils.int32_t(flag) for flag in (1, 3, 1)]  # to write, to keep, data
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, *[cgutils.int32_t] * 3])
        hint = builder.module.declare_intrinsic("llvm.prefetch", [cgutils.voidptr_t], kind)
        builder.call(hint, [builder.bitcast(address, cgutils.voidptr_t), *flags])

    return numba.void(array, row, column), emit


def _allow_method(method: Callable[..., Any]) -> None:
    """Let compiled code call methods of this name on any named tuple that has one."""
    name, arguments = method.__name__, method.__code__.co_argcount
    if name in _METHOD_ARGUMENTS:
        if _METHOD_ARGUMENTS[name] != arguments:
            raise TypeError(f"all kernel methods called {name!r} must take as many arguments")
        return
    _METHOD_ARGUMENTS[name] = arguments

    @wraps(method)
    def find(self: Any, *_: Any) -> Any:
        return getattr(getattr(self.instance_class, name, None), "py_func", None)

    options = {"forceinline": True, **_OPTIONS}
    overload_method(numba.types.BaseNamedTuple, name, strict=False, jit_options=options)(find)

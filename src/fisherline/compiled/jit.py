"""`kernel` and `device`: compiled functions whose Numba signatures come from their annotations.

A kernel is called from Python. It releases the GIL, is cached on disk, and has one signature for
each kind of data (dense or sparse, float32 or float64), whatever the memory order or writability.
A device function is called from kernels only, and is compiled into them.
"""

import contextlib
import functools
import inspect
import os
import pickle
import zlib
from collections.abc import Callable
from types import FunctionType
from typing import Annotated, Any, ParamSpec, TypeAlias, TypeVar

import numba
from numba import types
from numba.core.compiler_lock import global_compiler_lock
from numba.extending import overload

from fisherline import __version__
from fisherline.arrays import Array, Csr

P = ParamSpec("P")
R = TypeVar("R")

# No "nnan" or "ninf": bad input is found from the sums that it spoils.
_OPTIONS = {"fastmath": {"reassoc", "contract", "nsz"}, "error_model": "numpy"}


def _read(dtype: Any, ndim: int = 1, layout: str = "C") -> Any:
    return types.Array(dtype, ndim, layout, readonly=True)


Data: TypeAlias = Annotated[Any, "data"]
# A named tuple, whose class selects the code that is compiled.
Variant: TypeAlias = Annotated[Any, "variant"]
Floats: TypeAlias = Annotated[Array, _read(types.float64)]
Floats2: TypeAlias = Annotated[Array, _read(types.float64, 2)]
Floats3: TypeAlias = Annotated[Array, _read(types.float64, 3)]
Singles: TypeAlias = Annotated[Array, _read(types.float32)]
Singles2: TypeAlias = Annotated[Array, _read(types.float32, 2)]
Bytes: TypeAlias = Annotated[Array, _read(types.uint8)]
Codes: TypeAlias = Annotated[Array, _read(types.int32)]
Codes2: TypeAlias = Annotated[Array, _read(types.int32, 2)]
Positions: TypeAlias = Annotated[Array, _read(types.int64)]
Words2: TypeAlias = Annotated[Array, _read(types.uint32, 2)]
Out: TypeAlias = Annotated[Array, types.float64[::1]]
Out2: TypeAlias = Annotated[Array, types.float64[:, ::1]]
Out3: TypeAlias = Annotated[Array, types.float64[:, :, ::1]]
OutSingles: TypeAlias = Annotated[Array, types.float32[::1]]
OutSingles2: TypeAlias = Annotated[Array, types.float32[:, ::1]]
OutBytes: TypeAlias = Annotated[Array, types.uint8[::1]]
OutCodes: TypeAlias = Annotated[Array, types.int32[::1]]
OutCodes2: TypeAlias = Annotated[Array, types.int32[:, ::1]]
OutPositions: TypeAlias = Annotated[Array, types.int64[::1]]

_SCALARS = {int: types.int64, float: types.float64, bool: types.boolean}

if hasattr(os, "register_at_fork"):
    # A child forked while another thread compiles would wait for that thread for ever.
    _release = global_compiler_lock.release
    os.register_at_fork(before=global_compiler_lock.acquire, after_in_parent=_release, after_in_child=_release)


def device(function: Callable[P, R]) -> Callable[P, R]:
    return numba.njit(no_cpython_wrapper=True, no_cfunc_wrapper=True, **_OPTIONS)(function)


def inline(function: Callable[P, R]) -> Callable[P, R]:
    """A device function that is always inlined, so that loops around it vectorise."""
    return numba.njit(no_cpython_wrapper=True, no_cfunc_wrapper=True, forceinline=True, **_OPTIONS)(function)


def kernel(function: Callable[P, R]) -> Callable[P, R]:
    """Compile on the first call. A `Data` argument must come first, and a `Variant` first or next."""
    hints = [parameter.annotation for parameter in inspect.signature(function).parameters.values()]
    takes_data = hints[0] is Data
    takes_variant = Variant in hints
    fixed = tuple(_SCALARS.get(hint) or hint.__metadata__[0] for hint in hints[takes_data + takes_variant :])

    @functools.cache
    def compiled(sparse: bool, dtype: Any, variant: Any) -> Callable[..., R]:
        signature = fixed
        if takes_variant:
            fields = [_SCALARS[hint] for hint in variant.__annotations__.values()]
            signature = (types.BaseTuple.from_types(fields, variant), *signature)
        if takes_data:
            signature = (_data_type(sparse, dtype), *signature)
        return _compile(function, signature)

    @functools.wraps(function)
    def call(*args: Any) -> R:
        variant: Any = type(args[takes_data]) if takes_variant else None
        if not takes_data:
            return compiled(False, None, variant)(*args)
        X = args[0]
        if isinstance(X, Csr):
            return compiled(True, X.values.dtype, variant)(tuple(X), *args[1:])
        return compiled(False, X.dtype, variant)(*args)

    return call  # type: ignore[return-value]


def nestable(call: Callable[P, R]) -> Callable[P, R]:
    """Let other kernels call this one too. On a short input, each call from Python costs more than its work."""
    overload(call, _OPTIONS | {"no_cfunc_wrapper": True}, strict=False)(lambda *_: inspect.unwrap(call))
    return call


def _compile(function: Callable[..., R], signature: tuple) -> Callable[..., R]:
    # Numba names cache files after the function. Processes that save two signatures under one name can swap their
    # code, and an upgrade that changes only a device function would leave the old code in use.
    twin = FunctionType(function.__code__, function.__globals__, closure=function.__closure__)
    twin.__qualname__ = f"{function.__qualname__}_{zlib.crc32(f'{__version__} {signature}'.encode()):08x}"
    jit = numba.njit(nogil=True, no_cfunc_wrapper=True, **_OPTIONS)
    dispatcher = jit(twin)
    try:
        dispatcher.enable_caching()
        dispatcher.compile(signature)
    except (RuntimeError, OSError, EOFError, pickle.UnpicklingError):
        # No folder is writable, the disk is full, or a cache file is damaged. Code that only failed to be saved stays.
        if not dispatcher.signatures:
            with contextlib.suppress(OSError):
                dispatcher.recompile()  # empties the cache, so that the next process fills it anew
            dispatcher = jit(twin)
            dispatcher.compile(signature)
    dispatcher.disable_compile()
    return dispatcher


def _data_type(sparse: bool, dtype: Any) -> Any:
    real = numba.from_dtype(dtype)
    if sparse:
        return types.Tuple((_read(real), _read(types.uint32), _read(types.uint64), types.int64))
    return _read(real, 2, "A")

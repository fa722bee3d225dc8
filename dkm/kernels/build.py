"""Turning Python functions into kernels.

Each kernel has one signature, read from its annotations. The first use of any compiles all that are imported.
"""

import tempfile
import threading
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, TypeVar, cast, get_origin, get_type_hints

import numba
import numpy as np
from numba.core import types
from numba.core.compiler_lock import global_compiler_lock

from dkm.kernels.cache import PROCESSOR, Cache, config
from dkm.kernels.pipeline import Pipeline

F = TypeVar("F", bound=Callable[..., Any])

Doubles = Annotated[np.ndarray, types.float64[::1]]
Doubles2 = Annotated[np.ndarray, types.float64[:, ::1]]
Floats = Annotated[np.ndarray, types.float32[::1]]
Floats2 = Annotated[np.ndarray, types.float32[:, ::1]]
Bytes = Annotated[np.ndarray, types.uint8[::1]]
Bytes2 = Annotated[np.ndarray, types.uint8[:, ::1]]
Shorts = Annotated[np.ndarray, types.int16[::1]]
Shorts2 = Annotated[np.ndarray, types.int16[:, ::1]]
Ints = Annotated[np.ndarray, types.int32[::1]]
Ints2 = Annotated[np.ndarray, types.int32[:, ::1]]
Ints3 = Annotated[np.ndarray, types.int32[:, :, ::1]]
Longs = Annotated[np.ndarray, types.int64[::1]]
Longs2 = Annotated[np.ndarray, types.int64[:, ::1]]
ReadDoubles = Annotated[np.ndarray, types.Array(types.float64, 1, "C", readonly=True)]
ReadBytes = Annotated[np.ndarray, types.Array(types.uint8, 1, "C", readonly=True)]
ReadBytes2 = Annotated[np.ndarray, types.Array(types.uint8, 2, "C", readonly=True)]

FEATURES = frozenset(name[1:] for name in PROCESSOR[2].split(",") if name.startswith("+"))

on_compile: Callable[[], None] = lambda: None  # noqa: E731

# Kernels allocate nothing, so they need no reference counts, which would cost an atomic write a call.
_OPTIONS: dict[str, Any] = {
    "_nrt": False,
    "nogil": True,
    "error_model": "numpy",
    "no_cfunc_wrapper": True,
    "pipeline_class": Pipeline,
}
_STEP_OPTIONS: dict[str, Any] = _OPTIONS | {"no_cpython_wrapper": True}
_SCALARS = {int: types.int64, float: types.float64, bool: types.boolean}
_functions: list[Callable[..., Any]] = []
_loading = threading.Lock()


def inline(function: F) -> F:
    """A step of a kernel. Python cannot call it."""
    return cast(F, numba.njit(forceinline=True, **_STEP_OPTIONS)(function))


def apart(function: F) -> F:
    """A long step that stays a call, so that its loops have the registers to themselves."""
    return cast(F, numba.njit(**_STEP_OPTIONS)(function))


def kernel(function: F) -> F:
    """A compiled loop that Python calls. It releases the GIL."""
    _functions.append(function)
    compiled = None

    def call(*args: Any) -> Any:
        nonlocal compiled
        if compiled is None:
            with _loading:
                compiled = compiled or _load(function)
        return compiled(*args)

    return cast(F, call)


def _numba_type(annotation: Any) -> types.Type:
    if get_origin(annotation) is Annotated:
        return annotation.__metadata__[0]
    if annotation in _SCALARS:
        return _SCALARS[annotation]
    return types.BaseTuple.from_types(_argument_types(annotation), annotation)


def _argument_types(annotated: Any) -> tuple[types.Type, ...]:
    hints = get_type_hints(annotated, include_extras=True)
    return tuple(_numba_type(hint) for name, hint in hints.items() if name != "return")


def _compile(function: Callable[..., Any], folder: Path | None) -> Any:
    users_folder, config.CACHE_DIR = config.CACHE_DIR, str(folder)
    try:
        compiled = numba.njit(cache=folder is not None, **_OPTIONS)(function)
    finally:
        config.CACHE_DIR = users_folder
    signature = _argument_types(function)
    with global_compiler_lock:
        # `compile` would look in the cache too, but first import all that compiling needs, even SciPy.
        if folder and (cached := compiled._cache._load_overload(signature, compiled.targetctx)):
            compiled.add_overload(cached)
        else:
            compiled.compile(signature)
    compiled.disable_compile()
    return compiled


def cache() -> Cache:
    return Cache(_functions, _compile)


def _load(function: Callable[..., Any]) -> Any:
    folder = (kept := cache()).folder
    try:
        if not kept.holds(function):
            kept.fill(on_compile)
        tempfile.TemporaryFile(dir=folder).close()  # numba would look elsewhere, and find stale code
        return _compile(function, folder)
    except (OSError, NotImplementedError) as error:
        warnings.warn(
            f"compiling on every run, as {folder.parent} cannot hold a cache ({type(error).__name__}); "
            "set DKM_CACHE_DIR to a folder that can",
            stacklevel=1,
        )
        return _compile(function, None)

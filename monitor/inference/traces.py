"""Keeps traced functions on disk. JAX's own cache saves only the compile, and tracing takes a fifth as long."""
# mypy: allow-untyped-calls

import hashlib
import pickle
import threading
from collections.abc import Callable
from dataclasses import replace
from functools import cache, lru_cache, wraps
from importlib import import_module
from importlib.metadata import version
from pathlib import Path
from types import FunctionType
from typing import Any, TypeVar, cast

import jax
import numpy as np
from jax._src import compilation_cache

from monitor.inference.compiled import DiskCache

Function = TypeVar("Function", bound=Callable[..., Any])

OUR_PACKAGES = "monitor", "rater_monitor_plugins"
LIBRARIES = "jax", "blackjax", "numpy"


def kept_jit(static: int = 0, compiler_options: dict[str, Any] | None = None) -> Callable[[Function], Function]:
    """Do as `jax.jit` does, for a function that is called with arrays and whose first `static` arguments are static.

    A trace is kept only if all its code is the product's own, since only then can it be known not to have changed.
    The result cannot be mapped or differentiated.
    """

    def decorate(function: Function) -> Function:
        @lru_cache(maxsize=1024)
        def jitted(fixed: tuple[Any, ...], structure: Any, shapes: Any, is_double: bool) -> Any:
            def flat(*leaves: Any) -> Any:
                return function(*fixed, *structure.unflatten(leaves))

            flat.__name__ = function.__name__

            def build() -> Any:
                name = _name(function, *fixed)
                call = _kept(repr((name, structure, shapes, is_double)), flat, shapes) if name else flat
                return jax.jit(call, compiler_options=compiler_options)

            return _BuiltOnce(build)

        @wraps(function)
        def call(*arguments: Any) -> Any:
            leaves, structure = jax.tree.flatten(arguments[static:])
            leaves = [leaf if hasattr(leaf, "dtype") else np.asarray(leaf) for leaf in leaves]
            shapes = tuple((leaf.shape, jax.dtypes.canonicalize_dtype(leaf.dtype)) for leaf in leaves)
            return jitted(arguments[:static], structure, shapes, jax.enable_x64.value)(*leaves)

        return cast("Function", call)

    return decorate


class _BuiltOnce:
    """A function that is built at its first call. Other threads wait for that call, and do not compile it again."""

    def __init__(self, build: Callable[[], Any]) -> None:
        self._build, self._lock = build, threading.Lock()
        self._function: Any = None

    def __call__(self, *arguments: Any) -> Any:
        with self._lock:
            if self._function is None:
                function = self._build()
                result, self._function = function(*arguments), function
                return result
        return self._function(*arguments)


def _kept(name: str, function: Callable[..., Any], shapes: Any) -> Callable[..., Any]:
    if (store := _store()) is None:
        return function
    key = "trace-" + hashlib.sha256(f"{_version()} {jax.default_backend()} {name}".encode()).hexdigest()
    if (entry := store.get(key)) is None:
        arrays = [jax.ShapeDtypeStruct(*each) for each in shapes]
        entry = pickle.dumps(replace(jax.export.export(jax.jit(function))(*arrays), _get_vjp=None))
        store.put(key, entry)
    return pickle.loads(entry).call  # type: ignore[no-any-return]


def _name(*parts: Any) -> str | None:
    """Return what tells these functions and values from all others in any process, or None if nothing can."""
    names = []
    for part in parts:
        module = getattr(part, "__module__", "monitor")  # a number has none
        if isinstance(part, tuple):
            name = (inner := _name(*part)) and f"{type(part).__name__}({inner})"
        else:
            name = part.__qualname__ if isinstance(part, FunctionType) else repr(part)
        if not name or "<" in name or module.partition(".")[0] not in OUR_PACKAGES:
            return None
        names.append(f"{module}.{name}")
    return " ".join(names)


@cache
def _store() -> DiskCache | None:
    """Return the product's own cache. A folder that the user has chosen for JAX's is left to JAX."""
    folder = jax.config.jax_compilation_cache_dir  # type: ignore[attr-defined]
    found = compilation_cache.get_file_cache(folder) if folder else None
    return found[0] if found and isinstance(found[0], DiskCache) else None


@cache
def _version() -> str:
    folders = [Path(import_module(name).__path__[0]) for name in OUR_PACKAGES]
    sources = b"".join(file.read_bytes() for folder in folders for file in sorted(folder.rglob("*.py")))
    return repr((hashlib.sha256(sources).hexdigest(), [version(name) for name in LIBRARIES]))

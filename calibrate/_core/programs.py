"""JAX functions, compiled in float64 and kept in the cache. JAX's own settings are left alone.

JAX's own cache is one for the whole process, and is looked in only after tracing, which takes
longer than a small fit's sampling does.
"""

import os
import pickle
import threading
import warnings
from collections.abc import Callable
from contextlib import AbstractContextManager, suppress
from functools import cache, lru_cache
from importlib import metadata
from typing import Any, TypeVar, cast

import jax
from jax import export
from jax.experimental import serialize_executable, xla_metadata
from llvmlite import binding

from calibrate._core import process
from calibrate._core.files import cache_folder, code_version, digest, read_checked, write_checked

Function = TypeVar("Function", bound=Callable[..., Any])

_MOST_KEPT_BYTES = 1e9
# An export refuses outside routines that may change between releases. Our entries are for one.
_ANY_ROUTINE = [export.DisabledSafetyCheck.custom_call("ALL")]
_UNSERIALISABLE = ValueError, TypeError, RuntimeError, pickle.PicklingError


def float64() -> AbstractContextManager[Any]:
    """Within it, JAX works in double precision on this thread."""
    scope: AbstractContextManager[Any] = jax.enable_x64(True)
    return scope


def on_device(tree: Any) -> Any:
    """Arrays that many calls will take, copied once."""
    with float64():
        return jax.device_put(tree)


class Program:
    """As `jax.jit` of a function of arrays and trees of them, but for calls from Python only.

    `key` must cover all that the function reads, apart from its arguments and this package's own
    code. With one, a later process neither traces the function nor calls it.
    """

    def __init__(self, function: Callable[..., Any], key: str | None = None) -> None:
        self._function, self._key = function, key
        self._loaded: dict[Any, Any] = {}
        self._lock = threading.Lock()

    def __call__(self, *arguments: Any) -> Any:
        with float64():
            leaves, tree = jax.tree.flatten(arguments)
            signature = tree, *map(jax.typeof, leaves)
            if signature not in self._loaded:
                with self._lock:
                    if signature not in self._loaded:
                        self._loaded[signature] = self._load(repr(signature), arguments)
            return self._loaded[signature](*arguments)

    def __reduce__(self) -> tuple[Any, ...]:
        return Program, (self._function, self._key)

    def _load(self, signature: str, arguments: tuple[Any, ...]) -> Any:
        shortcut = self._key and digest(self._key, signature, code_version(), _machine())
        name = shortcut and _read(shortcut)
        if name and (found := _executable(name.decode())):
            return found
        jitted, options = jax.jit(self._function), process.compiler_options()
        try:
            # An export's text holds the large constants, which newer JAX otherwise leaves out.
            exported = export.export(jitted, disabled_checks=_ANY_ROUTINE)(*arguments)
        except NotImplementedError:
            # It calls back into this process's own Python.
            return jitted.lower(*arguments).compile(options)
        lowered = jax.jit(exported.call).lower(*arguments)
        # The text numbers the arguments, and the trees say which is which.
        entry = digest(lowered.as_text(), signature, repr(lowered.out_tree), _machine())
        found = _executable(entry)
        if found is None:
            found = lowered.compile(options)
            if _loops_are_fast():
                with suppress(*_UNSERIALISABLE):
                    _keep(entry, pickle.dumps(serialize_executable.serialize(found)))
        if shortcut:
            _keep(shortcut, entry.encode())
        return found


def as_one_kernel(function: Function) -> Function:
    """Asks XLA to compile a long loop of small arrays whole, where it would not do so unasked.

    From JAX 0.12 it interprets any loop of more than 64 array operations, at a third of the speed.
    """
    if jax.__version_info__ < (0, 12, 2):
        return function
    marks = {"xla_cpu_small_call": "true", "inlineable": "false"}
    return cast(Function, xla_metadata.xla_metadata_call(function, **marks))  # type: ignore[attr-defined, unused-ignore]


def _executable(name: str) -> Any:
    content = _read(name)
    return content and _loaded(content)


@lru_cache(maxsize=16)
def _loaded(content: bytes) -> Any:
    """Linking a sampler takes half a second, and a running process needs the same ones again."""
    _load_lapack()
    code, inputs, outputs = pickle.loads(content)
    return serialize_executable.deserialize_and_load(
        code, inputs, outputs, execution_devices=jax.devices()[:1]
    )


@cache
def _load_lapack() -> None:
    """JAX loads LAPACK as it traces a call to it, and a kept program is not traced."""
    jax.jit(jax.lax.linalg.cholesky).lower(jax.ShapeDtypeStruct((1, 1), "float32"))


def _read(name: str) -> bytes | None:
    path = cache_folder() / "programs" / name
    with suppress(OSError):
        os.utime(path)
    return read_checked(path)


def _keep(name: str, content: bytes) -> None:
    """Makes room by deleting the entries that have gone longest without use."""
    folder, size = cache_folder() / "programs", 0
    write_checked(folder / name, content)
    with suppress(OSError):
        for path in sorted(folder.iterdir(), key=lambda each: -each.stat().st_mtime):
            size += path.stat().st_size
            if size > _MOST_KEPT_BYTES:
                path.unlink()


@cache
def _machine() -> str:
    """All that machine code depends on, apart from its source."""
    processor = binding.get_host_cpu_name(), binding.get_host_cpu_features().flatten()
    libraries = map(metadata.version, ("jax", "jaxlib"))
    device = jax.devices()[0].device_kind, str(jax.device_count())
    options = os.environ.get("XLA_FLAGS", ""), repr(process.compiler_options())
    return digest(*processor, *libraries, *device, *options)


@cache
def _loops_are_fast() -> bool:
    """Whether XLA has our flag. Code that was compiled without it must not outlive the process."""
    loop = jax.jit(lambda x: jax.lax.fori_loop(0, 9, lambda _, y: y * y[::-1], x))
    compiled = loop.lower(jax.ShapeDtypeStruct((512,), "float32")).compile()
    fast = "xla_cpu_small_call" in (compiled.as_text() or "")
    if not fast and jax.default_backend() == "cpu":
        # This is about the caller's Python and not their study, so it is no notice.
        advice = "This will be slow, as JAX was used first; import calibrate before that."
        warnings.warn(advice, RuntimeWarning, stacklevel=1)
    return fast

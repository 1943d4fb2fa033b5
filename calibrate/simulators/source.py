"""A user's Python file, held as text, so that it travels to workers and leaves no bytecode."""

from __future__ import annotations

import ast
import builtins
import inspect
import sys
import traceback
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from importlib.util import decode_source
from pathlib import Path
from types import ModuleType
from typing import Any

from calibrate._core.errors import InputError, unknown
from calibrate._core.files import digest
from calibrate.settings import limits


@dataclass(frozen=True)
class Source:
    """A file and the modules beside it that it imports, as (module name, text), itself first."""

    path: Path
    texts: tuple[tuple[str, str], ...]

    @property
    def paths(self) -> list[Path]:
        return [self.path.with_name(f"{name}.py") for name, _ in self.texts]

    def function(self, name: str) -> Callable[..., Any]:
        module = _executed(self)
        found = vars(module).get(name)
        if callable(found):
            return found  # type: ignore[no-any-return]
        if found is not None:
            raise InputError(f'{self.path.name}: "{name}" is not a function; name one that is')
        own = [
            key
            for key, value in vars(module).items()
            if callable(value) and getattr(value, "__module__", None) == module.__name__
        ]
        if not own:
            raise InputError(f"{self.path.name} defines no function; write the model as one")
        if not name:
            raise InputError(
                f'{self.path.name}: name the function too, as in "{self.path.name}:{own[-1]}"'
            )
        raise unknown("function", name, own, self.path.name)


def read_bytes(path: Path) -> bytes:
    """A model file's content. A file that is too large or unreadable is refused."""
    try:
        if path.stat().st_size > limits.FILE_BYTES:
            raise InputError(f"{path}: too large for a model; check the file's name")
        return path.read_bytes()
    except OSError as error:
        raise InputError(
            f"{path}: cannot read the model ({error.strerror}); "
            "give its path from the study file's folder"
        ) from None


def read_source(path: Path) -> Source:
    """Reads and parses a file and the modules beside it that it imports, but runs nothing."""
    texts: dict[str, str] = {}
    waiting = [path]
    while waiting:
        file = waiting.pop(0)
        if file.stem in texts:
            continue
        content = read_bytes(file)
        try:
            texts[file.stem] = decode_source(content)
            tree = ast.parse(texts[file.stem], file.name)
        except SyntaxError as error:
            line = f", line {error.lineno}" if error.lineno else ""
            raise InputError(f"{file.name}{line}: {error.msg}; mend the syntax") from None
        except ValueError as error:
            raise InputError(f"{file.name}: not Python text ({error}); save it as UTF-8") from None
        beside = (path.with_name(f"{name}.py") for name in _imported(tree))
        # A model in `random.py` that imports `random` means the library.
        waiting += [each for each in beside if each != path and each.is_file()]
    return Source(path.absolute(), tuple(texts.items()))


def describe_error(error: BaseException, files: Mapping[str, str], place: str) -> str:
    """The exception, at the last line that it passed in `files`, which maps paths to names."""
    for frame, line in traceback.walk_tb(error.__traceback__):
        if frame.f_code.co_filename in files:
            place = f"{files[frame.f_code.co_filename]}, line {line}"
    message = next(iter(str(error).strip().splitlines()), "")[:200].rstrip(".")
    return f"{place}: {type(error).__name__}{': ' if message else ''}{message}"


def definition(function: Callable[..., Any]) -> tuple[str, int] | None:
    """The file and line at which a function was written."""
    function = inspect.unwrap(getattr(function, "func", function))
    code = getattr(function, "__code__", None)
    return (code.co_filename, code.co_firstlineno) if code else None


def _imported(tree: ast.AST) -> Iterator[str]:
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name.partition(".")[0] for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
            yield node.module.partition(".")[0]


def _executed(source: Source) -> ModuleType:
    """Two studies may each have a `helpers.py`, so neither goes by that name in `sys.modules`."""
    texts = dict(source.texts)
    prefix = f"_calibrate_{digest(str(source.path), *texts.values())[:12]}_"
    modules: dict[str, ModuleType] = {}

    def load(name: str) -> ModuleType:
        if name not in modules:
            module = modules[name] = sys.modules[prefix + name] = ModuleType(prefix + name)
            module.__file__ = str(source.path.with_name(f"{name}.py"))
            vars(module)["__builtins__"] = vars(builtins) | {"__import__": importing}
            exec(compile(texts[name], module.__file__, "exec", dont_inherit=True), vars(module))
        return modules[name]

    def importing(name: str, *arguments: Any, **named: Any) -> ModuleType:
        if name in texts and name != source.path.stem:
            return load(name)
        if name.partition(".")[0] == "jax":
            # Before the file makes its first array, or that would be in single precision.
            import calibrate._core.numerics  # noqa: F401
        return builtins.__import__(name, *arguments, **named)

    try:
        return load(source.path.stem)
    except (Exception, SystemExit) as error:
        files = {str(path): path.name for path in source.paths}
        remedy = (
            f"install it, or put it beside {source.path.name} as one .py file"
            if isinstance(error, ModuleNotFoundError)
            else "the file must import without an error"
        )
        raise InputError(f"{describe_error(error, files, source.path.name)}; {remedy}") from error
